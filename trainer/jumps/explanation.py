"""Whether a change of units explains a jump, and whether a fault could explain it as well."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trainer.channels import Affine, Channel, Conversion, by_feature, channels_of
from trainer.interface import Floats
from trainer.jumps import conversions
from trainer.jumps.detector import Jump
from trainer.memory.store import NO_LABEL, Memory
from trainer.numerics.arrays import spread_out, tensor
from trainer.numerics.neighbours import nearest, usual_distance
from trainer.numerics.scaling import Scaling

FEWEST_COMPARED, MOST_COMPARED = 32, 512  # kept frames from before the jump
FAMILIAR_DISTANCES, LEAST_DISTANCE = (
    2.0,
    0.1,
)  # times the usual distance between frames, and the least that this is taken to be
CONTRADICTED_SHARE = 0.4  # the share of the labels since the jump that may differ from those frames' classes
SETTLED_FRAMES, SETTLED_SPREAD = 16, 2.0  # a window has left the jump behind at so many times the newest spreads
FEWEST_OF_CLASS, NEWEST_OF_CLASS = 8, 32  # frames, on each side of the jump
MOST_STEP = 0.75  # of a class's own spread, by which its readings may differ across the jump
BEYOND_MACHINES = 100  # a fault can multiply a vibration or a current by less than this, noise and all


class Explanation(NamedTuple):
    conversions: dict[str, Conversion]  # by channel; empty if none makes the frames look familiar again
    certain: bool = False  # it is a known conversion, and fits too well for a fault


def explain(jump: Jump, memory: Memory) -> Explanation:
    kept, layout = memory.kept, jump.layout
    span, channels = layout.slices[jump.sensor], channels_of(layout.sensors[jump.sensor])
    places = np.flatnonzero(memory.reported([jump.sensor]) & (kept.serial < jump.start) & kept.useful)
    rows = jump.rows[jump.rows.real[:, memory.layout.flags([jump.sensor])][:, 0]]
    earlier, later = rows[rows.serial < jump.start], rows[rows.serial >= jump.start]
    later = later[_settled(layout.take(later.values, memory.layout)[:, span], channels) :]
    if len(places) < FEWEST_COMPARED or min(len(earlier), len(later)) < FEWEST_OF_CLASS:
        return Explanation({})
    known = kept[places[spread_out(len(places), MOST_COMPARED)]]
    before, after, familiar = (layout.take(each.values, memory.layout) for each in (earlier, later, known))
    scaling, classes = Scaling(jump.table), known.targets.argmax(axis=1)
    scaled = scaling.scaled(tensor(familiar)).nan_to_num_(0)

    def compare(frames: Floats) -> conversions.Match:
        distances, twins = nearest(scaling.scaled(tensor(frames)).nan_to_num_(0), scaled)
        return conversions.Match(float(distances.mean()), twins.numpy(), familiar[twins.numpy(), span])

    def converted(affine: Affine) -> Floats:
        frames = after.copy()
        frames[:, span] = frames[:, span] * affine[0] + affine[1]
        return frames

    sides = before[:, span], after[:, span]
    fit = conversions.fit(channels, *sides, jump.table[:, span], lambda each: compare(converted(each)), jump.was_away)
    if fit is None:
        return Explanation({})
    frames = converted(by_feature(channels, fit.conversions))
    found = compare(frames)
    contradicted = (classes[found.twins] != later.label)[later.label != NO_LABEL]
    strange = found.distance > FAMILIAR_DISTANCES * max(usual_distance(scaled), LEAST_DISTANCE)
    if strange or contradicted.sum() > CONTRADICTED_SHARE * len(contradicted):
        return Explanation({})
    if not fit.known or fit.noise > conversions.SAME_NOISE:
        return Explanation(fit.conversions)
    levels = [span.start + channel.level for channel in channels if channel.name in fit.conversions]
    grouped = (before, classes[compare(before).twins]), (frames, classes[found.twins]), (familiar, classes)
    seams = [_seam(*(values[own == each][:, levels] for values, own in grouped)) for each in np.unique(classes)]
    shown = [seam for seam in seams if seam is not None]
    gain, offset = next(iter(fit.conversions.values()))
    unlike_a_fault = jump.was_away or len(shown) > 1 or offset != 0 or max(gain, 1 / gain) >= BEYOND_MACHINES
    return Explanation(fit.conversions, bool(shown and np.mean(shown) <= MOST_STEP and unlike_a_fault))


def _settled(values: Floats, channels: list[Channel]) -> int:
    """The first frame whose window no longer has readings from before the jump."""
    spreads = np.nan_to_num(values[:, [channel.spread for channel in channels if channel.spread is not None]])
    calm = (spreads <= SETTLED_SPREAD * spreads[-SETTLED_FRAMES:].max(axis=0, initial=0)).all(axis=1)
    return int(np.flatnonzero(~calm).max(initial=-1)) + 1


def _seam(before: Floats, after: Floats, usual: Floats) -> float | None:
    """How far one class's readings step at the jump, in its own spread. None unless both sides show the class."""
    before, after, usual = (side[~np.isnan(side).any(axis=1)] for side in (before, after, usual))
    if min(len(before), len(after), len(usual)) < FEWEST_OF_CLASS:
        return None
    step = np.median(after[:NEWEST_OF_CLASS], axis=0) - np.median(before[-NEWEST_OF_CLASS:], axis=0)
    return float(np.mean(np.abs(step) / np.maximum(usual.std(axis=0), 1e-30)))
