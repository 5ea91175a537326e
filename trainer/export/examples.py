"""Frames of each class that travel with a predictor, so that a runtime can try it without some of their features."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from trainer.bridge.lines import Line
from trainer.interface import CLASS_FRAMES, Examples, Floats
from trainer.layout import Bools, Layout, shared
from trainer.memory.store import NO_LABEL, Memory
from trainer.numerics.arrays import spread_out

FEWEST_OF_A_CLASS, MOST_OF_A_CLASS = 8, 48  # frames
MOST_VALUES = 1 << 16  # in all of them, as far as that leaves the fewest


def choose(
    memory: Memory, layout: Layout, classes: Sequence[str], present: Collection[str], lines: Sequence[Line]
) -> Examples:
    """Choose frames of each class, in `layout` and as they are kept. `lines` lead to the newest twins."""
    kept, count = (
        memory.kept,
        int(np.clip(MOST_VALUES // (layout.width * len(classes)), FEWEST_OF_A_CLASS, MOST_OF_A_CLASS)),
    )
    values = layout.take(kept.values, memory.layout)
    filled = ~np.isnan(values)
    # The first key counts most. Labels go before the teacher's answers, which a student repeats even if they are wrong.
    real = kept.real[:, memory.layout.flags(present)].sum(axis=1)
    keys = kept.label != NO_LABEL, filled[:, layout.mask(present)].sum(axis=1), real, filled.sum(axis=1)
    merit = np.ravel_multi_index(keys, [int(key.max(initial=0)) + 1 for key in keys])
    numbers = np.where(kept.useful & filled.any(axis=1), kept.targets.argmax(axis=1), -1)
    parts, places = [values[:0]], []
    for place, name in enumerate(classes):
        own = np.flatnonzero(numbers == memory.classes.index(name))
        if len(own):
            best = own[merit[own] >= np.sort(merit[own])[-max(FEWEST_OF_A_CLASS, count // 3) :][0]]
            parts.append(_completed(values[best[spread_out(len(best), count)]], values[own]))
            places += [place] * len(parts[-1])
    frames = np.concatenate(parts)
    # A feature that a class has never had says nothing of it, and the lack of that feature must not give it away.
    return Examples(_completed(frames, frames), np.array(places, np.int64), *_gaps(memory, layout, classes, lines))


def _gaps(memory: Memory, layout: Layout, classes: Sequence[str], lines: Sequence[Line]) -> tuple[Bools, Bools]:
    """The flags `estimated` and `unvouched`.

    A twin's history counts as seen where the twin has followed the old sensor, or the map vouches for it.
    """
    kept, numbers = memory.kept, [memory.classes.index(name) for name in classes]
    owners = np.array(shared(memory.layout.sensors, layout.slices)[0])[layout.owner]
    twins, vouched = {line.sensor for line in lines}, [line.new for line in lines if line.vouched or line.proven]
    believed = ~layout.mask(twins) | np.isin(layout.features, vouched)
    needed, labelled = np.clip(memory.frequency, 1, CLASS_FRAMES), kept.label != NO_LABEL
    measured, witnessed = ((memory.sightings(x) >= needed)[owners][:, numbers].T for x in (kept.real, kept.witnesses))
    own, carried = (2 * x[labelled].sum(axis=0)[owners] >= labelled.sum() for x in (kept.real, kept.witnesses))
    return ~(measured | (witnessed & believed)), ~(own | (carried & believed))


def _completed(frames: Floats, donors: Floats) -> Floats:
    """With each gap filled from another frame, where any has that feature."""
    frames = frames.copy()
    for column in np.flatnonzero(np.isnan(frames).any(axis=0)):
        gaps, given = np.isnan(frames[:, column]), donors[~np.isnan(donors[:, column]), column]
        if len(given):
            frames[gaps, column] = np.resize(given[spread_out(len(given), int(gaps.sum()))], gaps.sum())
    return frames
