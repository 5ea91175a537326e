"""Makes a lesson from another machine's labelled frames: which of them, and with which readings."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from edge_runtime.sensor_map.meanings import OPPOSITES_OF_A_FAULT, meanings
from edge_runtime.store.ledger.lessons import Content, Keys, Lesson
from edge_runtime.teaching.labelled import Labelled
from edge_runtime.teaching.matching import matched, may_stay
from sensor_adapters.errors import InputError
from sensor_adapters.logs.names.binding import listed
from trainer.channels import channels_of, running_totals
from trainer.interface import Floats
from trainer.layout import Bools, Layout

FEWEST_HEALTHY, MOST_HEALTHY = 10, 4096  # frames that a machine is matched on
#: Frames of a lesson: of one class, and of all. This machine's own must keep their room in the learner.
MOST_OF_A_CLASS, MOST, MOST_VALUES = 256, 2048, 1 << 21

Say = Callable[[str], None]


class Draft(NamedTuple):
    source: str
    layout: Layout
    frames: Labelled  # in the order of their classes
    keys: Keys

    def without(self, classes: Collection[str]) -> Draft:
        return self._replace(frames=self.frames.rows(~np.isin(self.frames.names, list(classes))))

    def lesson(self, number: int = 0) -> tuple[Lesson, Content]:
        frames, digest = self.frames, hashlib.sha256(self.keys.tobytes()).hexdigest()[:16]
        classes, span = tuple(Counter(frames.names.tolist()).items()), (frames.times.min(), frames.times.max())
        lesson = Lesson(self.source, classes, float(span[0]), float(span[1]), digest, number)
        return lesson, Content(self.layout, frames.values, self.keys)


def healthy_classes(classes: Sequence[str]) -> list[str]:
    """Those that machines are matched on. `running` or `idle` counts only where there is no plainer one."""
    healthy = meanings(classes)["healthy"]
    return [name for name in healthy if name.lower() in OPPOSITES_OF_A_FAULT] or sorted(healthy, key=str.lower)[-1:]


def healthy_frames(frames: Labelled, classes: Sequence[str]) -> Floats:
    """The newest. A baseline counts only where people have labelled too few."""
    healthy = np.isin(frames.names, classes)
    given = healthy & ~frames.presumed
    values: Floats = frames.values[given if given.sum() >= FEWEST_HEALTHY else healthy][-MOST_HEALTHY:]
    return values


def draft(
    source: str, faults: Labelled, theirs: Floats | None, own: Labelled, healthy: Floats, layout: Layout, say: Say
) -> Draft:
    """All have the layout's features. `theirs` and `healthy` are each machine's healthy frames. With None, no match."""
    each = max(min(MOST_OF_A_CLASS, min(MOST, MOST_VALUES // layout.width) // len(faults.classes)), 8)
    members = [np.flatnonzero(faults.names == name) for name in faults.classes]
    frames = faults.rows(
        np.concatenate([own[np.linspace(0, len(own) - 1, min(each, len(own))).astype(int)] for own in members])
    )
    as_read = frames.values
    values = as_read.copy() if theirs is None else matched(as_read, layout, theirs, healthy)
    # A gap must not stand for a fault, so what the other machine cannot say is filled from healthy frames.
    lacking, totals, stand_ins = np.zeros(layout.width, bool), running_totals(layout), np.resize(healthy, values.shape)
    for rows in (frames.names == name for name in frames.classes):
        gaps = np.isnan(values[rows]).all(axis=0)
        lacking, cells = lacking | gaps, np.ix_(rows, gaps | totals)
        values[cells] = as_read[cells] = stand_ins[cells]
    if channels := _channels(layout, lacking):
        say(
            f"It has no readings for {listed(channels)}, so those are taken as healthy. "
            "If they only have other names, undo this lesson, and teach again with --pair."
        )
    if theirs is not None:
        values = np.where(may_stay(as_read, frames._replace(values=values), own)[:, None], as_read, values)
    values[:, np.isnan(healthy).all(axis=0)] = np.nan
    return Draft(source, layout, frames._replace(values=values), np.unique(faults.keys))


def _channels(layout: Layout, columns: Bools) -> list[str]:
    return [
        f"{name}.{channel.name}"
        for name, sensor in layout.sensors.items()
        for channel in channels_of(sensor)
        if columns[layout.slices[name]][channel.columns].all()
    ]


def in_layout(frames: Labelled, layout: Layout) -> Labelled:
    """Raises InputError where the two machines share no feature."""
    if len((shared := frames.columns(layout.features)).names):
        return shared
    theirs = list(dict.fromkeys(".".join(name.split(".")[:2]) for name in frames.features))
    ours = _channels(layout, np.ones(layout.width, bool))
    if set(theirs) & set(ours):
        raise InputError(
            "its map gives the channels other features than this one does. Teach from a log or a recording."
        )
    raise InputError(
        f"its labelled frames have {listed(theirs)}, and this machine has {listed(ours)}. "
        "Pair their names with --pair THEIRS=OURS, for a sensor or for a SENSOR.CHANNEL."
    )
