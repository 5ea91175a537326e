"""Makes a reference from learned frames."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from trainer.interface import Floats
from trainer.layout import Bools, Ints
from trainer.novelty import slow_change
from trainer.novelty.calibration import Calibrated, calibrate
from trainer.novelty.context import fit_path
from trainer.novelty.known_context import PROOF_FRAMES
from trainer.novelty.lasting import learned_means
from trainer.novelty.metric import Doubles, Metric
from trainer.novelty.peers import peers
from trainer.novelty.reference import ContextPath, Reference, States, ambiguities, scaled
from trainer.novelty.rules import Context, Rules, bins
from trainer.novelty.states import FEWEST_FRAMES, divide

STRETCHES = 5  # of the frames, each left out whole in its turn, since neighbouring frames are alike
WILD = 0.005  # the share of a feature's values at each end that does not count for its scale
UNSEEN_CHANGE = 0.02  # of a feature that never changed: its scale, as a share of its value
LEAST_NOISE = 1e-3  # as a share of a feature's scale
#: The least spreads of a coarse sensor, in its steps: in one frame, and in a mean. It may rest one step further on.
COARSE, COARSE_LASTING = 0.3, 0.2
WIDER = 1.5  # A state keeps the common spread of a feature, unless its own is more than so many times that.
RARE_CONTEXT = 0.01  # the share of the frames, under which a value of the context has not been learned
#: A fault is never quite the same twice. Among faults, a spread is at least this share of that between the classes.
BETWEEN = 0.4
#: The newest frame's share of the lasting mean is this over the square root of the learned frames, within bounds.
RATE_FACTOR, LOWEST_RATE, HIGHEST_RATE = 6.0, 0.08, 0.18
BOUNDED = 3.2  # standard deviations, within which the level of a feature with sharp edges lies
TAILS, TAILS_LASTING = 3.0, 0.5  # by which that level is beyond the edge: in one frame, and in a mean
MOST_ADDED = 16  # states for labelled frames that would be unfamiliar without


class Learned(NamedTuple):
    """Frames in time order."""

    values: Floats  # NaN where missing
    classes: Ints
    measured: Bools  # The others have estimates for some sensor, and set no level.
    vouched: Bools  # Somebody has labelled them. The others are only taken to be normal, and a few may be faults.
    carried: Bools  # for each value, whether it was converted from an earlier twin's reading
    gaps: Ints  # how many frames each is after the one before it
    span: int  # the number of frames that these stand for


class _Left(NamedTuple):
    """What the context leaves of the frames, and 0 where it is not given."""

    values: Doubles
    given: Bools  # the context is not
    optimism: Doubles
    width: Doubles  # the factor for the spread
    step: Doubles  # of each feature
    least: Doubles  # of each feature's spread


class _Solution(NamedTuple):
    states: States
    at_once: Calibrated
    lasting: Calibrated
    deviations: Doubles  # of each frame, without its own stretch
    novel: Bools


def fit(
    features: Sequence[str], learned: Learned, context: Collection[str] = (), has_faults: bool = False
) -> Reference:
    """Each frame has all of the `context`, and at least one feature is not part of that."""
    columns, classes = (
        np.flatnonzero(np.isin(features, list(context))),
        np.unique(learned.classes, return_inverse=True)[1],
    )
    centre, scale, step = _scaling(learned.values.astype(np.float64), learned.measured)
    stretches = _stretches(2 * classes + learned.vouched)
    path, left, known = _without_context(scaled(learned.values, centre, scale), columns, classes, stretches, step)
    membership = divide(_filled(left, classes), classes, learned.vouched, left.least)
    if has_faults:
        between = _means(left, classes, classes.max() + 1, np.zeros(1)).std(axis=0)
        left = left._replace(least=np.maximum(left.least, BETWEEN * between))
    solution = _solve(left, membership, classes, stretches, learned)
    if (more := _with_labelled_runs(membership, solution.novel & learned.vouched, classes)) is not None:
        solution = _solve(left, more, classes, stretches, learned)
    typical = learned.measured.copy()
    typical[typical] = solution.at_once.typical
    at_once, lasting = solution.at_once, solution.lasting
    slow = slow_change.measure(solution.deviations[typical], at_once.spread, lasting.spread, learned.span)
    noise = at_once.spread.copy()
    noise[columns] = 1  # so that the deviation of the context is its scaled value
    states = solution.states._replace(spreads=solution.states.spreads * noise, noise=noise)
    first, second = (x._replace(weight=x.weight * noise / slow.caution) for x in _within_bounds(at_once, lasting, slow))
    groups = peers(features, np.where(left.given, learned.values, np.nan)[typical])
    known = known._replace(slopes=known.slopes * scale)
    rules = Rules(first, second, _rate(learned), known, slow.batch, slow.pace, slow.caution, slow.unsettled, groups)
    return Reference(
        tuple(features), centre, scale, path, states, rules, tuple(features[each] for each in slow.wandering)
    )


def _within_bounds(at_once: Calibrated, lasting: Calibrated, slow: slow_change.SlowChange) -> tuple[Metric, Metric]:
    """A feature that has often gone through all of a range with sharp edges, as with a load, must stay near that range.

    Its levels would otherwise be those of a normal distribution, which reaches several times as far.
    """
    bound = at_once.edge + TAILS * at_once.tail
    is_bounded = (bound < BOUNDED) & slow.is_repeating & (at_once.edge > 1)
    bounds = bound, (at_once.edge + TAILS_LASTING * at_once.tail) * at_once.spread / lasting.spread
    first, second = (
        x._replace(own_levels=np.where(is_bounded, np.minimum(own / slow.caution, x.own_levels), x.own_levels))
        for x, own in zip((at_once.metric, lasting.metric), bounds, strict=True)
    )
    return first, second


def _rate(learned: Learned) -> float:
    """The more frames were learned, the longer is the mean whose usual size they show."""
    return round(float(np.clip(RATE_FACTOR / np.sqrt(len(learned.values)), LOWEST_RATE, HIGHEST_RATE)), 2)


def _scaling(values: Doubles, measured: Bools) -> tuple[Floats, Floats, Doubles]:
    """Each feature's centre and scale, and the smallest step between its values in units of that scale."""
    ordered, columns = np.sort(values[measured], axis=0), np.arange(values.shape[1])
    last = np.count_nonzero(~np.isnan(ordered), axis=0) - 1
    cut, centre, steps = (last * WILD).astype(np.int64), ordered[last // 2, columns], np.diff(ordered, axis=0)
    step = np.nan_to_num(np.where(steps > 0, steps, np.inf).min(axis=0, initial=np.inf), posinf=0)
    spread = np.nanstd(ordered.clip(ordered[cut, columns], ordered[last - cut, columns]) - centre, axis=0)
    step = np.where(step > 0, step, np.maximum(UNSEEN_CHANGE * np.abs(centre), 1e-3))
    limits = np.finfo(np.float32)
    scale = np.maximum(spread, COARSE * step).clip(limits.tiny, limits.max).astype(np.float32)
    return centre.astype(np.float32), scale, step / scale


def _stretches(groups: Ints) -> Ints:
    """Each frame's stretch within its group."""
    stretches = np.zeros(len(groups), np.int64)
    for own in (groups == each for each in np.unique(groups)):
        stretches[own] = np.arange(size := np.count_nonzero(own)) * STRETCHES // size
    return stretches


def _without_context(
    values: Doubles, columns: Ints, classes: Ints, stretches: Ints, step: Doubles
) -> tuple[ContextPath | None, _Left, Context]:
    """The values are scaled."""
    given, least, context = ~np.isnan(values), np.maximum(COARSE * step, LEAST_NOISE), values[:, columns]
    if not len(columns):
        left = _Left(np.nan_to_num(values), given, np.zeros_like(values), np.ones(1), step, least)
        return None, left, Context(columns, values[:0], [])
    counts, enough = [np.bincount(bins(each)) for each in context.T], min(RARE_CONTEXT * len(context), PROOF_FRAMES)
    seen = [np.flatnonzero(each >= min(enough, each.max())).tolist() for each in counts]
    values[:, columns], given[:, columns] = 0, False
    path, optimism, slopes = fit_path(context, values, classes, stretches, least)
    path.variances[:, columns] = 1
    mean, width = path(context)
    return (
        path,
        _Left(np.nan_to_num(values - mean), given, optimism, width, step, least),
        Context(columns, slopes, seen),
    )


def _means(left: _Left, groups: Ints, count: int, fallback: Doubles) -> Doubles:
    members = (np.arange(count)[:, None] == groups).astype(np.float64)
    frames = members @ left.given
    return np.where(frames > 0, members @ left.values / np.maximum(frames, 1), fallback)


def _filled(left: _Left, classes: Ints) -> Doubles:
    """A gap gets the mean of its class."""
    return np.where(left.given, left.values, _means(left, classes, classes.max() + 1, np.zeros(1))[classes])


def _solve(left: _Left, membership: Ints, classes: Ints, stretches: Ints, learned: Learned) -> _Solution:
    measured = learned.measured
    count, is_member = int(membership.max()) + 1, membership >= 0
    owners = np.zeros(count, np.int64)
    owners[membership[is_member]] = classes[is_member]
    most = int(np.bincount(owners).max())
    of_classes = np.array([np.resize(np.flatnonzero(owners == each), most) for each in range(classes.max() + 1)])
    means = _means(left, membership, count, _means(left, classes, classes.max() + 1, np.zeros(1))[owners])
    # Each frame is held against the mean of the other stretches of its state.
    states, own = np.where(is_member, membership, of_classes[classes, 0]), _stretches(membership)
    others = np.stack([_means(left, np.where(own == each, -1, membership), count, means) for each in range(STRETCHES)])
    held, ambiguity = left.values + left.optimism, np.ones(len(classes))
    deviations, spreads = (held - others[own, states]) * left.given / left.width, np.ones_like(means)

    def calibrated(each: Doubles, least: Doubles) -> Calibrated:
        return calibrate(each[measured], left.given[measured], stretches[measured], least, ambiguity[measured])

    if count > 1:  # The frames go to the state that a predictor would take.
        spreads = _wider_spreads(deviations, left, np.where(measured, membership, -1), count)
        metric = calibrated(deviations / spreads[states], left.least).metric
        squares = _squares(metric, held, others, own, left.given)
        states = np.where(owners == classes[:, None], squares, np.inf).argmin(axis=1)
        deviations = (held - others[own, states]) * left.given / (left.width * spreads[states])
        ambiguity = ambiguities(squares, of_classes)
    deviations = _as_noisy_as_the_twins(deviations, left.given, learned.carried)
    at_once = calibrated(deviations, left.least)
    everything = np.ones(len(left.step), bool)
    gauge, lasting_means = at_once.metric.over(everything), np.zeros_like(deviations)
    is_outlier = np.zeros(len(classes), bool)
    is_outlier[measured] = ~at_once.typical
    usual = (deviations * ~is_outlier[:, None])[measured]
    lasting_means[measured] = learned_means(usual, learned.gaps[measured], _rate(learned))
    lasting = calibrated(lasting_means, np.maximum(COARSE_LASTING * left.step, left.least / 3))
    sizes = np.maximum(gauge.sizes(deviations), lasting.metric.over(everything).sizes(lasting_means))
    return _Solution(
        States(means, spreads, at_once.spread, of_classes),
        at_once,
        lasting,
        deviations,
        measured & (sizes * ambiguity >= 1),
    )


def _as_noisy_as_the_twins(deviations: Doubles, given: Bools, carried: Bools) -> Doubles:
    """A history that was carried over has the old sensor's noise, and the new one may have more."""
    if not carried.any():
        return deviations
    old, new = (
        np.square(deviations * x).sum(axis=0) / np.maximum(x.sum(axis=0), 1) for x in (carried, given & ~carried)
    )
    noise = np.random.default_rng(0).normal(size=deviations.shape) * np.sqrt(np.maximum(new - old, 0))
    return np.asarray(deviations + noise * (carried & given))


def _wider_spreads(deviations: Doubles, left: _Left, membership: Ints, count: int) -> Doubles:
    """For each state and feature, how many times the common spread it has."""
    variances = _means(left._replace(values=deviations**2), membership, count, np.zeros(1))
    frames = np.bincount(membership[membership >= 0], minlength=count)
    common = np.maximum(frames @ np.sqrt(variances) / max(frames.sum(), 1), left.least)
    return np.asarray(np.maximum(np.sqrt(variances) / (WIDER * common), 1))


def _squares(metric: Metric, values: Doubles, means: Doubles, stretches: Ints, given: Bools) -> Doubles:
    """The squared distance of each frame from each state. `means` has the states for each stretch."""
    gauge, squares = metric.over(np.ones(values.shape[1], bool)), np.zeros((len(values), means.shape[1]))
    for stretch, own in enumerate(means):
        frames, pulls = values[rows := stretches == stretch], gauge.unexplained(own) * gauge.weight
        lengths = given[rows] @ (own * pulls).T
        squares[rows] = gauge.products(frames, frames)[:, None] - 2 * frames @ pulls.T + lengths
    return squares.clip(0)


def _with_labelled_runs(membership: Ints, novel: Bools, classes: Ints) -> Ints | None:
    """With a state of its own for each run of these frames, or None if there is no such run."""
    places = np.flatnonzero(novel)
    runs = np.split(places, np.flatnonzero((np.diff(places) > FEWEST_FRAMES) | (np.diff(classes[places]) != 0)) + 1)
    runs = sorted((each for each in runs if len(each) >= FEWEST_FRAMES), key=len)[-MOST_ADDED:]
    membership = membership.copy()
    for run in runs:
        membership[run] = membership.max() + 1
    return np.unique(np.append(membership, -1), return_inverse=True)[1][:-1] - 1 if runs else None
