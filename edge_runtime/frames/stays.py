"""What it means when a channel stays at one value, as the map and a predictor's examples tell.

A valve or a saturating fault stays at one value too, so a value that the labelled frames often have is harmless.
"""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from edge_runtime.frames.repeats import FRAMES
from edge_runtime.predictor import Predictor
from sensor_adapters.sensors import ChannelSettings
from trainer.layout import Bools, Ints

NEAR_FRAMES = 10  # for a value that is no known limit, and not far past the learned readings
TAUGHT = 0.25  # of one class's examples at the value, from which it is a sign of that class
BEYOND = 0.02  # of all examples past the value, from which it is no limit
NOISY = 0.5  # of the examples are distinct, in a channel that does not repeat itself while it works
FEWEST_VALUES = 5  # within one class. A channel with fewer may just flicker between two of its steps.
AT_REST = 0.25  # of the lowest learned reading. Nearer to zero than that, it is the machine that has stopped.
LEAST_TOTAL = 2**14  # raw. A counter may well jump to a lower limit, and stop there.
_SPREADS = r"(?:spread|peak_to_peak|kurtosis|crest|velocity|band_\w+-\w+Hz)"  # which are 0 for a flat line
_LIMITS = np.array(
    [
        each
        for bits in (10, 12, 14, 16, 24, 32)
        for half in [2.0 ** (bits - 1)]
        for each in (2 * half - 1, half - 1, -half)
    ]
)


class Stay(NamedTuple):
    full_scale_after: int | None  # the frames after a jump to this value that show a fault, if any number does
    may_freeze: bool | None  # whether it is among the readings of a channel that moves. None until a model knows that.
    at_rest: bool = False  # whether it is what the channel reads while the machine stands still

    @property
    def is_harmless(self) -> bool:
        return not (self.full_scale_after or self.may_freeze)


HARMLESS = Stay(None, False)


def is_limit(value: float, channel: ChannelSettings) -> bool:
    limits = np.r_[_LIMITS * channel.scale + channel.offset, channel.range or ()]
    return bool(np.isclose(value, limits, rtol=1e-6, atol=0).any())


def judge_stay(
    serving: Predictor | None, channel: str, settings: ChannelSettings, value: float, shows_a_stop: bool
) -> Stay:
    """`channel` has its sensor's name in front. The value `shows_a_stop` if it makes `task.running` false."""
    if serving is not None and serving.exported.examples is None:
        return HARMLESS
    if settings.counter or settings.wrap:  # it would pass for a machine at rest, or for a direction
        least = LEAST_TOTAL * abs(settings.scale) if settings.counter else settings.wrap or 0
        return Stay(FRAMES, False) if serving and abs(value) > least and is_limit(value, settings) else HARMLESS
    if serving is None or (examples := serving.exported.examples) is None:
        return Stay(None, None)
    names = serving.session.metadata("features")
    if (level := next((each for each in (channel, f"{channel}.mean") if each in names), None)) is None:
        return HARMLESS
    levels = examples.frames[:, names.index(level)].astype(np.float64)
    there = np.isclose(levels, value, rtol=1e-6, atol=0)
    others = levels[~there & ~np.isnan(levels)]
    if not len(others):
        return HARMLESS
    low, high = np.quantile(others, [BEYOND, 1 - BEYOND])
    lowest = low if low > 0 else min(high, 0)  # the learned reading that is nearest to zero
    at_rest = lowest and -AT_REST <= value / lowest < (1 if shows_a_stop else AT_REST)
    if at_rest or (value == 0 and not low < 0 < high):
        return Stay(None, False, at_rest=True)
    if _is_taught(examples.classes, there):
        return HARMLESS
    if is_limit(value, settings) and not low < value < high:
        return Stay(FRAMES, False)
    distinct = max(len(np.unique(levels[examples.classes == each])) for each in np.unique(examples.classes))
    past = max(others.min() - value, value - others.max())
    if past > 0 and there.any():  # the end of its range, which it has reached while it worked
        return HARMLESS
    may_freeze = bool(distinct >= FEWEST_VALUES and past <= np.ptp(others) / 2)
    if past <= 0 or len(np.unique(others)) <= NOISY * len(others):
        return Stay(None, may_freeze)
    # A device that scales its own readings has a limit that the map does not show.
    return Stay(FRAMES if past > np.ptp(others) else NEAR_FRAMES, may_freeze)


def spread_of_signal(serving: Predictor, channel: str) -> str | None:
    """A feature that is 0 for a flat line, if the channel is not flat in the labelled frames."""
    examples, own = serving.exported.examples, re.compile(re.escape(f"{channel}.") + _SPREADS)
    names = serving.session.metadata("features")
    # The first alone: features that came later were seen in few frames, and the flat ones may be among those.
    if examples is None or (feature := next(filter(own.fullmatch, names), None)) is None:
        return None
    flat = examples.frames[:, names.index(feature)] == 0
    return str(feature) if flat.sum() <= BEYOND * len(flat) and not _is_taught(examples.classes, flat) else None


def _is_taught(classes: Ints, flagged: Bools) -> bool:
    return bool((np.bincount(classes, flagged) > TAUGHT * np.bincount(classes)).any())
