"""Fits the path from the context to the other features."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trainer.layout import Bools, Ints
from trainer.novelty.metric import Doubles
from trainer.novelty.reference import ContextPath

BUMP_COUNT = 32
EDGE_SHARE = 0.005  # the share of the frames that lies beyond each edge of the bumps
BUMP_REACH = 2.0  # of a bump, as a squared distance for each feature of the context
NEARBY_DISTANCE = 2.0  # times the mean squared distance of a frame from its centre
BUMP_PENALTIES = (1e-3, 0.1, 10.0, 1e3)  # on the bumps. The held-out frames choose one for each feature.
#: A slope within so many standard errors is dropped. Two channels that both drift would otherwise explain each other.
SIGNIFICANT_ERRORS = 3.0
OUTLIER_ERROR = 2.5  # times the median frame's error, from which a frame counts for less
WILD_VALUE = 5.0  # the same for a scaled value
PRIOR_FRAMES = 10  # A centre's variance is drawn towards the overall one, as if by so many frames.


class Fitted(NamedTuple):
    path: ContextPath
    optimism: Doubles  # for each frame, how much more is left of it by a path that was fitted without its stretch
    slopes: Doubles  # how far each feature may move for one unit of each feature of the context


def fit_path(context: Doubles, values: Doubles, groups: Ints, stretches: Ints, least: Doubles) -> Fitted:
    """Both are scaled, and `values` has NaN where it is missing. Each group has a level of its own."""
    (low, high), width = np.quantile(context, [EDGE_SHARE, 1 - EDGE_SHARE], axis=0), context.shape[1]
    path = ContextPath(low, high, _centres(context.clip(low, high)), BUMP_REACH * width, values[:0], values[:0], 1.0)
    path = path._replace(nearby=NEARBY_DISTANCE * (float(path.squares(context).min(axis=1).mean()) + 1e-3))
    levels = (np.unique(groups)[:, None] == groups).T
    basis, given = np.hstack([levels, path.basis(context)]), ~np.isnan(values)
    coefficients, slopes = np.zeros((basis.shape[1], values.shape[1])), np.zeros((width, values.shape[1]))
    errors, alike = np.zeros_like(values), _missing_alike(given)
    # A wild value would spoil the first fit so far that it could not be told from the others.
    weights = 1 / np.maximum(np.fmax.reduce(np.abs(np.hstack([context, values])), axis=1) / WILD_VALUE, 1) ** 2
    for _ in range(2):
        for columns in alike:
            rows = given[:, columns[0]]
            problem = _Problem(basis[rows], values[np.ix_(rows, columns)], weights[rows], stretches[rows])
            coefficients[:, columns], slopes[:, columns], errors[np.ix_(rows, columns)] = problem.solve(
                levels.shape[1], width
            )
        lengths = np.linalg.norm(errors / np.maximum(np.median(np.abs(errors), axis=0), least), axis=1)
        weights = 1 / np.maximum(lengths / (OUTLIER_ERROR * np.median(lengths) + 1e-9), 1) ** 2
    overall = np.maximum(weights @ errors**2 / (weights @ given), least**2)
    shares = path.shares(context).T * weights
    variances = (shares @ errors**2 + PRIOR_FRAMES * overall) / (shares @ given + PRIOR_FRAMES)
    path = path._replace(
        coefficients=coefficients[levels.shape[1] :], variances=np.maximum(variances, least**2) / overall
    )
    slopes[np.ptp(context, axis=0) == 0] = 1  # Nothing is known of a context that never changed.
    return Fitted(path, errors - np.nan_to_num(values - basis @ coefficients), np.hypot(slopes, _bends(path)))


class _Problem(NamedTuple):
    """Weighted least squares. The basis has the groups' levels, then the line, and then the bumps."""

    basis: Doubles
    values: Doubles
    weights: Doubles
    stretches: Ints

    def solve(self, levels: int, width: int) -> tuple[Doubles, Doubles, Doubles]:
        """The coefficients, the size that each slope may have, and each frame's error without its own stretch."""
        parts = [self.stretches == each for each in np.unique(self.stretches)]
        weighted, line = self.basis.T * self.weights, levels + width
        # The last of each is of all frames, and the others lack one stretch.
        grams, targets = (
            np.stack([weighted[:, part] @ each[part] for part in [*parts, slice(0)]])
            for each in (self.basis, self.values)
        )
        grams, targets = grams.sum(axis=0) - grams, targets.sum(axis=0) - targets
        ridge = np.diag(np.repeat([1e-6, 1e-3 * len(self.basis)], [levels, width]))
        lines = np.zeros_like(targets)
        lines[:, levels:line] = np.linalg.solve(grams[:, :line, :line] + ridge, targets[:, :line])[:, levels:]
        doubt = lines[:-1].var(axis=0) * (len(parts) - 1)
        slopes = np.hypot(lines[-1], np.sqrt(doubt))[levels:line]
        lines *= (1 - SIGNIFICANT_ERRORS**2 * doubt / (lines[-1] ** 2 + 1e-12)).clip(0)
        rest = np.r_[:levels, line : len(weighted)]
        best, least = lines[-1].copy(), np.full(self.values.shape[1], np.inf)
        errors, own = np.zeros_like(self.values), np.zeros_like(self.values)
        for penalty in BUMP_PENALTIES:
            ridge, whole = np.diag(np.where(rest < levels, 1e-6, penalty)), lines.copy()
            whole[:, rest] = np.linalg.solve(grams[:, rest][:, :, rest] + ridge, (targets - grams @ lines)[:, rest])
            for part, each in zip(parts, whole, strict=False):
                own[part] = self.values[part] - self.basis[part] @ each
            better = (cost := self.weights @ np.abs(own)) < least
            least[better], best[:, better], errors[:, better] = cost[better], whole[-1][:, better], own[:, better]
        return best, slopes, errors


def _missing_alike(given: Bools) -> list[Ints]:
    """The columns in groups that are given in the same frames."""
    groups: dict[bytes, list[int]] = {}
    for column, flags in enumerate(given.T):
        groups.setdefault(flags.tobytes(), []).append(column)
    return [np.array(each) for each in groups.values()]


def _centres(context: Doubles) -> Doubles:
    """K-means, started from frames that are far apart, so that a rare load has a centre too."""
    places, squares = [0], np.square(context - context[0]).sum(axis=1)
    while len(places) < BUMP_COUNT and squares.max() > 0:
        places.append(int(squares.argmax()))
        squares = np.minimum(squares, np.square(context - context[places[-1]]).sum(axis=1))
    centres = context[places]
    for _ in range(5):
        nearest = (np.square(centres).sum(axis=1) - 2 * context @ centres.T).argmin(axis=1)
        members = np.unique(nearest)[:, None] == nearest
        centres = members @ context / members.sum(axis=1, keepdims=True)
    return centres


def _bends(path: ContextPath) -> Doubles:
    """How much the bumps change each slope. A slope that varies among the learned frames may do so beyond them."""
    steps = path.centres[:, None] - path.centres
    gradients = -2 / path.reach * steps * np.exp(-path.squares(path.centres) / path.reach)[:, :, None]
    slopes = gradients.transpose(0, 2, 1) @ path.coefficients[steps.shape[2] :]
    return np.asarray(np.sqrt(np.square(slopes).mean(axis=0)))
