"""Opens a state directory's ledger. Where it has none, as in format 1, the learner's own frames make one."""

from __future__ import annotations

import itertools
import logging
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edge_runtime.common.micros import LONG_AGO, NEVER, micros
from edge_runtime.link import Declaration, Labelling
from edge_runtime.store.ledger.entries import RECOVERED, LabelEntry, resolve
from edge_runtime.store.ledger.journal import Journal
from edge_runtime.store.ledger.ledger import Ledger
from edge_runtime.store.ledger.lessons import Content, Lesson, lesson_of
from edge_runtime.store.ledger.origins import Origins
from edge_runtime.store.state import StateDir
from edge_runtime.store.state.directory import LEDGER_LOGS
from edge_runtime.store.state.runtime import RUNTIME
from edge_runtime.store.state.sqlite_file import DamagedFile
from trainer.additions import whole
from trainer.interface import BORROWED, Frame, State
from trainer.layout import Layout
from trainer.memory.store import SavedMemory
from trainer.saving import rebuild

log = logging.getLogger(__name__)


class _Kept(NamedTuple):
    serial: int  # its number among all the learner's frames
    frame: Frame
    name: str | None


def open_ledger(state_dir: StateDir, journal: Journal | None = None) -> Ledger:
    """For the holder of the directory's lock. The journal has the frames that came after the ledger's last write."""
    try:
        ledger = Ledger(state_dir.ledger)
    except DamagedFile as error:
        where = state_dir.set_aside(state_dir.ledger)
        for name in LEDGER_LOGS:
            if (state_dir.path / name).exists():
                state_dir.set_aside(state_dir.path / name)
        log.warning("The ledger is damaged (%s)%s. The learner's labels make a new one.", error, where)
        ledger = Ledger(None if state_dir.ledger.exists() else state_dir.ledger)
    is_new = ledger.oldest is None
    found = _take_from_learner(ledger, state_dir.load("learner", repair=False)) if is_new else []
    for message in (journal or Journal(state_dir.path, sys.maxsize)).messages():
        if isinstance(message, Declaration):
            ledger.declare(message)
        elif isinstance(message, Frame):
            ledger.add_frame(message)
        elif isinstance(message, Labelling) and is_new:
            first, last = micros(message.first), micros(message.last)
            found.append(LabelEntry(last, message.name, first, last, RECOVERED, id=len(found)))
    if is_new:
        _enter(ledger, found, state_dir.load(RUNTIME, repair=False))
    return ledger


def _enter(ledger: Ledger, found: list[LabelEntry], runtime: State | None) -> None:
    """First the entries that the runtime's state has a copy of, and then what the labels that were `found` add."""
    origins = Origins.parsed(runtime.meta["labels"].get("origins", ()) if runtime else ())
    if not ledger.entries():
        ledger.put_back(origins.entries)
    # Only their outcome counts, since the learner may have had some of the journal's already.
    for first, last, entry in resolve(found, LONG_AGO, NEVER):
        for run in ledger.runs(first, last) if entry else ():
            if entry and run.name != entry.name:
                for part in origins.attribute(entry._replace(first=run.first, last=run.last)):
                    if frames := ledger.count(part.first, part.last):
                        ledger.add(part._replace(instant=frames == 1))


def _take_from_learner(ledger: Ledger, saved: State | None) -> list[LabelEntry]:
    """Add its frames and lessons, and return its labels."""
    if saved is None or "memory/kept/stamp" not in saved.arrays:
        return []  # Only the OLD3S methods keep their frames.
    memory = saved.meta["learner"]["memory"]
    layout = Layout(rebuild(SavedMemory, State(saved.arrays, saved.meta["learner"]).part("memory")).sensors)
    sensors = tuple(sensor for name, sensor in layout.sensors.items() if whole(name) == name)
    ledger.declare(Declaration(tuple(memory["classes"]), sensors))
    # A frame may be in several stores, of which the later ones here know more.
    stores = (_frames_in(saved, store, layout) for store in ("spare", "recent", "kept"))
    frames = sorted({each.serial: each for each in itertools.chain(*stores)}.values(), key=lambda each: each.serial)
    if not ledger.lessons.every():
        _take_lessons(
            ledger, [each for each in frames if each.frame.stamp < BORROWED], layout.only(map(whole, layout.names))
        )
    frames = [each for each in frames if each.frame.stamp >= BORROWED]
    for each in frames:
        ledger.add_frame(each.frame, each.name)
    in_a_row = itertools.groupby(enumerate(frames), lambda pair: (pair[1].serial - pair[0], pair[1].name))
    labels: list[LabelEntry] = []
    for (_, name), run in in_a_row:
        if name is not None:
            times = [micros(each.frame.stamp) for _, each in run]
            labels.append(LabelEntry(times[-1], name, times[0], times[-1], RECOVERED, id=len(labels)))
    return labels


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
