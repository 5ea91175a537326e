"""Opens the ledger and the frame store of a state directory, and makes up for what either has lost.

Lost labels come from their copy in the frame store. Lost frames come from the learner, which keeps a sample. If both
files are missing, as in format 1, the learner gives the labels too.
"""

from __future__ import annotations

import itertools
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from edge_runtime.common.micros import LONG_AGO, NEVER, micros
from edge_runtime.store.damaged import set_database_aside
from edge_runtime.store.frames import FrameStore
from edge_runtime.store.frames.blocks import Block
from edge_runtime.store.ledger.entries import RECOVERED, LabelEntry, resolve
from edge_runtime.store.ledger.ledger import Ledger
from edge_runtime.store.ledger.lessons import Content, Lesson, lesson_of
from edge_runtime.store.migrations.frames import JOURNAL, read_journal
from edge_runtime.store.sqlite_file import DamagedFile
from edge_runtime.store.state import StateDir
from trainer.additions import whole
from trainer.interface import BORROWED, Frame, Frames, State
from trainer.layout import Layout
from trainer.memory.store import SavedMemory
from trainer.saving import rebuild

log = logging.getLogger(__name__)


class _Kept(NamedTuple):
    serial: int  # its number among all the learner's frames
    frame: Frame
    name: str | None


_Label = tuple[str | None, int, int]  # a class, and a span in microseconds


def open_ledger(state_dir: StateDir, history: int = sys.maxsize) -> Ledger:
    """For the holder of the directory's lock. It writes nothing yet. `history` is the size of that, in bytes."""
    journal = read_journal(state_dir.path / JOURNAL)
    with ExitStack() as on_failure:
        frames = FrameStore(state_dir.frames, history)
        on_failure.callback(frames.close)
        try:
            ledger = Ledger(state_dir.ledger, frames)
        except DamagedFile as error:
            where = set_database_aside(state_dir.ledger)
            log.warning("The ledger is damaged (%s)%s. A new one is made from the copies of its labels.", error, where)
            ledger = Ledger(None if state_dir.ledger.exists() else state_dir.ledger, frames)
        on_failure.pop_all()
    lacks_frames, lacks_labels = ledger.kept.oldest is None, not ledger.entries()
    learned, layout = _learners_frames(state_dir) if lacks_frames or lacks_labels else ([], Layout())
    own = [each for each in learned if each.frame.stamp >= BORROWED]
    if lacks_frames:
        frames.take_in(_as_blocks(own, layout))
    frames.take_in(journal.blocks)
    if lacks_labels and not ledger.lessons.every():
        _take_lessons(ledger, [each for each in learned if each.frame.stamp < BORROWED], layout)
    if lacks_labels and (copies := frames.copied_labels()):
        ledger.put_back(map(LabelEntry._make, copies.values()))
    elif lacks_labels:
        _enter(ledger, [*_labels_of(own), *journal.labels])
    if (state_dir.path / JOURNAL).exists():
        ledger.superseded.append(state_dir.path / JOURNAL)
    return ledger


def _enter(ledger: Ledger, labels: Sequence[_Label]) -> None:
    """Only their outcome counts, since the learner may have had some of the journal's already."""
    found = (LabelEntry(last, name, first, last, RECOVERED, id=n) for n, (name, first, last) in enumerate(labels))
    for first, last, entry in resolve(found, LONG_AGO, NEVER):
        if entry and entry.name is not None and (frames := ledger.kept.count(first, last)):
            ledger.add(entry._replace(first=first, last=last, instant=frames == 1))


def _learners_frames(state_dir: StateDir) -> tuple[list[_Kept], Layout]:
    """In the order in which it was given them, and their sensors."""
    saved = state_dir.load("learner", repair=False)
    if saved is None or "memory/kept/stamp" not in saved.arrays:
        return [], Layout()  # Only the OLD3S methods keep their frames.
    layout = Layout(rebuild(SavedMemory, State(saved.arrays, saved.meta["learner"]).part("memory")).sensors)
    # A frame may be in several stores, of which the later ones here know more.
    stores = (_frames_in(saved, store, layout) for store in ("spare", "recent", "kept"))
    frames = sorted({each.serial: each for each in itertools.chain(*stores)}.values(), key=lambda each: each.serial)
    return frames, layout.only(map(whole, layout.names))


def _as_blocks(kept: Sequence[_Kept], layout: Layout) -> Iterator[Block]:
    frames = {micros(each.frame.stamp): each.frame for each in kept}
    in_time = (frame for _, frame in sorted(frames.items()))
    for _, run in itertools.groupby(in_time, lambda x: ((*x.features,), *x[2:])):
        alike = list(run)
        features = {name: np.array([each.features[name] for each in alike]) for name in alike[0].features}
        stamps = np.array([each.stamp for each in alike])
        yield Block.unanswered(layout.sensors.values(), Frames(stamps, features, *alike[0][2:]))


def _labels_of(kept: Sequence[_Kept]) -> Iterator[_Label]:
    """One for each run of frames that came in a row and have the same class."""
    for (_, name), run in itertools.groupby(enumerate(kept), lambda pair: (pair[1].serial - pair[0], pair[1].name)):
        if name is not None:
            times = [micros(each.frame.stamp) for _, each in run]
            yield name, times[0], times[-1]


def _take_lessons(ledger: Ledger, frames: list[_Kept], layout: Layout) -> None:
    """Each frame gets its old stamp again, so that the lesson can still be withdrawn from the learner."""
    frames = sorted((each for each in frames if each.name), key=lambda each: each.frame.stamp)
    by_lesson = {number: list(own) for number, own in itertools.groupby(frames, lambda x: lesson_of(x.frame.stamp))}
    for number, own in sorted(by_lesson.items()):
        lesson = Lesson("another machine; recovered from the learner", (), 0.0, 0.0, id=number)
        rows = [int(each.frame.stamp - lesson.start) for each in own]
        values = np.full((rows[-1] + 1, layout.width), np.nan, np.float32)
        values[rows] = [layout.row(each.frame.features) for each in own]
        ends = {str(each.name): row + 1 for each, row in zip(own, rows, strict=True)}
        classes = tuple(zip(ends, np.diff([0, *ends.values()]).tolist(), strict=True))
        ledger.add_lesson(lesson._replace(classes=classes), Content(layout, values, np.zeros(0, np.uint64)).encoded())


def _frames_in(saved: State, store: str, layout: Layout) -> Iterator[_Kept]:
    arrays, learner = saved.arrays_of(f"memory/{store}"), saved.meta["learner"]
    names, roles = [*learner["memory"]["classes"], None], learner["parts"]["state"]["roles"]
    reported = arrays.get("real", layout.present(arrays["values"]))  # the other values were translated
    for row, values in enumerate(arrays["values"].astype(np.float32)):
        present = itertools.compress(layout.sensors, reported[row])
        features = {name: values[layout.slices[name]] for name in present if whole(name) == name}
        newcomers = frozenset(roles["newcomers"]).intersection(features)
        frame = Frame(float(arrays["stamp"][row]), features, roles["generation"], newcomers)
        yield _Kept(int(arrays["serial"][row]), frame, names[arrays["label"][row]])
