"""Gives the frames from before a sensor was fitted the readings that it would have had."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from trainer.bridge.lines import Bridge, Line
from trainer.interface import Floats
from trainer.memory.store import FrameRows, Memory
from trainer.numerics.arrays import spread_out

SHOWN_FRAMES = 5  # of a class, from which a regression on the overlap knows it better than a doubtful twin does
SURE_TEACHER = 0.8  # One that is less sure changes its answer for any noise, and so for a twin's.
TRIED_FRAMES = 256  # of the overlap, which the teacher reads again through the lines
LEAST_AGREEMENT = 0.7  # It has to repeat this share of each class's answers on average, as in the handover test.


def checked(
    lines: list[Line], memory: Memory, since: Mapping[str, int], teacher: Callable[[FrameRows], Floats]
) -> list[Line]:
    """The lines, each trusted only if the teacher finds the overlap's classes in the readings that it converts."""
    trusted = [line for line in lines if line.trusted]
    paired = memory.reported(line.sensor for line in trusted) & memory.reported(line.source for line in trusted)
    places = np.flatnonzero(paired & (memory.kept.serial >= max(since.values(), default=0)))
    if not len(places):
        return lines
    rows, back = (
        memory.kept[places[spread_out(len(places), TRIED_FRAMES)]],
        Bridge.of(trusted, memory.layout).backwards(),
    )
    answers = teacher(rows)
    sure = answers.max(axis=1) >= SURE_TEACHER
    rows, direct = rows[sure], answers[sure].argmax(axis=1)
    if not len(rows):
        return lines
    rows.values[:, back.end] = back(rows.values)
    counts, same = np.bincount(direct), np.bincount(direct, teacher(rows).argmax(axis=1) == direct)
    shown = counts >= max(SHOWN_FRAMES, 0.05 * len(rows))  # a few false alarms need not come back
    if not shown.any() or np.mean(same[shown] / counts[shown]) >= LEAST_AGREEMENT:
        return lines
    return [line._replace(trusted=False, proven=False, vouched=False) for line in lines]


def carry(memory: Memory, students: Collection[str], lines: Sequence[Line]) -> None:
    """Overwrite the students' translated values with their twins' history."""
    kept, layout, classes = memory.kept, memory.layout, memory.kept.targets.argmax(axis=1)
    kept.carried[:, layout.flags(students)] = False
    for name in sorted({line.sensor for line in lines}):
        own, real = [line for line in lines if line.sensor == name], memory.reported([name])
        trusted = {line.source for line in own if line.trusted}
        shown = np.bincount(classes[real & kept.useful], minlength=len(memory.classes)) >= SHOWN_FRAMES
        bridge, rows = Bridge.of(own, layout), np.flatnonzero(~real if trusted else ~real & ~shown[classes])
        cells, readings = np.ix_(rows, bridge.end), bridge(kept.values[rows])
        never = np.isnan(kept.values[np.ix_(real, bridge.end)]).all(axis=0)
        kept.values[cells] = np.where(np.isnan(readings) | never, kept.values[cells], readings)
        kept.carried[rows, list(layout.sensors).index(name)] = memory.witnessed(trusted)[rows]
