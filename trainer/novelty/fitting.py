"""Makes a reference from learned frames."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from trainer.interface import Floats
from trainer.layout import Bools, Ints
from trainer.novelty import slow_change
from trainer.novelty.bounds import within_bounds
from trainer.novelty.context import fit_path
from trainer.novelty.known_context import PROOF_FRAMES
from trainer.novelty.learned import Learned
from trainer.novelty.metric import Doubles
from trainer.novelty.peers import peers
from trainer.novelty.reference import ContextPath, Reference, scaled
from trainer.novelty.rules import Context, Rules, bins
from trainer.novelty.solving import Left, solve
from trainer.novelty.states import divide, with_unexplained

WILD_SHARE = 0.005  # the share of a feature's values at each end that does not count for its scale
WIDEST_SCALE = 2.0  # the scale of a feature, at the most, against the range of four fifths of its values
UNSEEN_CHANGE = 0.02  # of a feature that never changed: its step, as a share of its value
LEAST_NOISE = 1e-3  # as a share of a feature's scale
#: The least spreads of a coarse sensor, in its steps: in one frame, and in a mean. It may rest one step further on.
COARSE_SPREAD, LASTING_COARSE_SPREAD = 0.3, 0.2
RARE_CONTEXT = 0.01  # the share of the frames, under which a value of the context has not been learned
HINTED_GAP = 3.2  # standard deviations between two groups of frames, from which the context is fitted to each by itself
#: A fault is never quite the same twice. Among faults, a spread is at least this share of that between the classes.
BETWEEN_CLASSES_SHARE = 0.4


def fit(
    features: Sequence[str], learned: Learned, context: Collection[str] = (), has_faults: bool = False
) -> Reference:
    """Each frame has all of the `context`, and at least one feature is not part of that."""
    learned = learned._replace(classes=(classes := np.unique(learned.classes, return_inverse=True)[1]))
    columns = np.flatnonzero(np.isin(features, list(context)))
    centre, scale, step = _scaling(learned.values.astype(np.float64), learned.measured)
    path, left, known = _without_context(scaled(learned.values, centre, scale), columns, learned, step)
    membership = divide(left.filled(classes), classes, learned.vouched, left.least)
    if has_faults:
        least = np.maximum(left.least, BETWEEN_CLASSES_SHARE * left.means(classes, classes.max() + 1).std(axis=0))
        left = left._replace(least=least, least_lasting=np.maximum(left.least_lasting, least / 3))
    solution = solve(left, membership, learned, has_faults)
    if (more := with_unexplained(membership, solution.novel, classes, learned.vouched)) is not None:
        solution = solve(left, more, learned, has_faults)
    at_once, lasting, noise = solution.at_once, solution.lasting, solution.at_once.spread.copy()
    noise[columns] = 1  # so that the deviation of the context is its scaled value
    typical = np.flatnonzero(learned.measured)[at_once.typical]
    slow = slow_change.measure(solution.deviations[typical], at_once.spread, lasting.spread, learned.span)
    first, second = (
        x._replace(weight=x.weight * noise / slow.caution)
        for x in within_bounds(at_once, lasting, slow.caution, left.least)
    )
    known = known._replace(slopes=known.slopes * scale)
    groups = peers(features, np.where(left.given, learned.values, np.nan)[typical])
    rules = Rules(first, second, learned.rate, known, slow.batch, slow.pace, slow.caution, slow.unsettled, groups)
    states = solution.states._replace(spreads=solution.states.spreads * noise, noise=noise)
    return Reference(tuple(features), centre, scale, path, states, rules, tuple(features[x] for x in slow.wandering))


def _scaling(values: Doubles, measured: Bools) -> tuple[Floats, Floats, Doubles]:
    """Each feature's centre and scale, and the smallest step between its values in units of that scale."""
    ordered, columns = np.sort(values[measured], axis=0), np.arange(values.shape[1])
    last, steps = np.count_nonzero(~np.isnan(ordered), axis=0) - 1, np.diff(ordered, axis=0)
    lowest, low, centre, high, highest = (
        ordered[np.rint(last * share).astype(np.int64), columns]
        for share in (WILD_SHARE, 0.1, 0.5, 0.9, 1 - WILD_SHARE)
    )
    spread = np.nanstd(ordered.clip(lowest, highest) - centre, axis=0)
    spread = np.where(high > low, np.minimum(spread, WIDEST_SCALE * (high - low)), spread)
    step = np.nan_to_num(np.where(steps > 0, steps, np.inf).min(axis=0, initial=np.inf), posinf=0)
    step = np.where(step > 0, step, np.maximum(UNSEEN_CHANGE * np.abs(centre), 1e-3))
    limits = np.finfo(np.float32)
    scale = np.maximum(spread, COARSE_SPREAD * step).clip(limits.tiny, limits.max).astype(np.float32)
    return centre.astype(np.float32), scale, step / scale


def _without_context(
    values: Doubles, columns: Ints, learned: Learned, step: Doubles
) -> tuple[ContextPath | None, Left, Context]:
    """The values are scaled."""
    given, least, context = ~np.isnan(values), np.maximum(COARSE_SPREAD * step, LEAST_NOISE), values[:, columns]
    floors, classes = (least, np.maximum(LASTING_COARSE_SPREAD * step, least / 3)), learned.classes
    if not len(columns):
        left = Left(np.nan_to_num(values), given, np.zeros_like(values), np.ones(1), *floors)
        return None, left, Context(columns, values[:0], [])
    counts, enough = [np.bincount(bins(each)) for each in context.T], min(RARE_CONTEXT * len(context), PROOF_FRAMES)
    seen = [np.flatnonzero(each >= min(enough, each.max())).tolist() for each in counts]
    values[:, columns], given[:, columns] = 0, False

    def fitted(groups: Ints) -> tuple[ContextPath, Left, Context]:
        path, optimism, slopes = fit_path(context, values, groups, learned.stretches, least)
        path.variances[:, columns] = 1
        mean, width = path(context)
        return path, Left(np.nan_to_num(values - mean), given, optimism, width, *floors), Context(columns, slopes, seen)

    # The bumps would take up a part of a second state, and hide it. So one that is hinted at gets its own level.
    plain = result = fitted(2 * classes + learned.vouched)
    for _ in range(2):
        hinted = divide(result[1].filled(classes) + result[1].optimism, classes, learned.vouched, least, HINTED_GAP)
        if hinted.max() == classes.max():
            break
        result = fitted(hinted)
    is_real = (
        result is plain or divide(result[1].filled(classes), classes, learned.vouched, least).max() > classes.max()
    )
    return result if is_real else plain
