"""Nearer levels for a feature whose range has a sharp edge, as with a load or a machine that has warmed up."""

from __future__ import annotations

import numpy as np

from trainer.novelty.calibration import QUANTILE, Calibrated
from trainer.novelty.metric import Doubles, Metric
from trainer.novelty.slow_change import is_settled

FEWEST_FRAMES = 200  # that show an edge
#: The length of one side of a range against the other, under which its edge is known even if it wandered.
SHORT_SIDE_SHARE = 0.33
#: Standard deviations, within which the level beyond a sharp edge lies. A normal distribution has 5.5.
SHARP_EDGE_DEVIATIONS = 3.2
#: The level is beyond the edge by so many times the way from the ninth decile to it: in one frame, and in a mean,
TAIL_MARGIN, LASTING_TAIL_MARGIN = 3.0, 0.5
LEAST_SPREADS = 5.0  # and by so many of the least spreads, which is more than a coarse sensor's step.


def within_bounds(at_once: Calibrated, lasting: Calibrated, caution: Doubles, least: Doubles) -> tuple[Metric, Metric]:
    """The two metrics. The levels of a normal distribution would lie several ranges beyond such an edge."""
    if len(at_once.own) < FEWEST_FRAMES:
        return at_once.metric, lasting.metric
    everything = np.ones(len(least), bool)
    fast, slow = (each.metric.over(everything) for each in (at_once, lasting))
    middle, decile, edge, furthest = np.quantile([at_once.own, -at_once.own], [0.5, 0.9, QUANTILE, 1], axis=1)
    tail, floor = (edge - decile) * at_once.caution, LEAST_SPREADS * least * fast.weight * fast.own
    bound = np.maximum(edge.clip(0) + np.maximum(TAIL_MARGIN * tail, floor), furthest + tail)
    settled = is_settled(at_once.own)
    is_sharp = (bound < SHARP_EDGE_DEVIATIONS) & (
        settled | (furthest - middle < SHORT_SIDE_SHARE * (furthest - middle)[::-1])
    )
    to_lasting = slow.weight * slow.own / (fast.weight * fast.own)
    edge = np.maximum(edge.clip(0), np.max([lasting.own, -lasting.own], axis=1) / to_lasting)
    bounds = bound, np.where(settled, edge + np.maximum(LASTING_TAIL_MARGIN * tail, floor), bound) * to_lasting
    first, second = (
        x._replace(own_levels=np.where(is_sharp, np.minimum(own / caution, x.own_levels), x.own_levels))
        for x, own in zip((at_once.metric, lasting.metric), bounds, strict=True)
    )
    return first, second
