"""The detectors that an engineer would build by hand."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest

from benchmarks.plants.recordings import Plant


def alarms(plant: Plant, scorer: Callable[[np.ndarray], np.ndarray], margin: float) -> np.ndarray:
    """`scorer` fits on some frames and scores all. The level is set on each fifth of the baseline, left out in turn."""
    frames = np.arange(plant.baseline)
    held = np.concatenate([scorer(np.setdiff1d(frames, part))[part] for part in np.array_split(frames, 5)])
    return scorer(frames) > margin * np.quantile(held, 0.99)


def standard(values: np.ndarray, fit: np.ndarray) -> np.ndarray:
    return (values - values[fit].mean(0)) / np.maximum(values[fit].std(0), 1e-3 * np.abs(values[fit]).mean(0) + 1e-9)


def distance(values: np.ndarray, fit: np.ndarray) -> np.ndarray:
    values = standard(values, fit)
    whiten = np.linalg.cholesky(np.linalg.inv(np.atleast_2d(np.cov(values[fit].T)) + 1e-5 * np.eye(values.shape[1])))
    return np.linalg.norm(values @ whiten, axis=1)


def hotelling(plant: Plant) -> np.ndarray:
    """The Mahalanobis distance of one frame, the textbook chart."""
    return alarms(plant, lambda fit: distance(plant.table.to_numpy(), fit), 1.0)


def isolation_forest(plant: Plant) -> np.ndarray:
    values = plant.table.to_numpy()
    return alarms(
        plant, lambda fit: -IsolationForest(n_estimators=50, random_state=0).fit(values[fit]).score_samples(values), 1.0
    )


def residuals(plant: Plant) -> np.ndarray:
    """The Mahalanobis distance of what a line and some bumps in the context leave, at once and as a running mean."""
    watched, context = plant.table.drop(columns=plant.context).to_numpy(), plant.table[plant.context].to_numpy()

    def left(fit: np.ndarray) -> np.ndarray:
        if not plant.context:
            return watched - watched[fit].mean(0)
        causes = standard(context, fit)
        centres = causes[np.random.default_rng(0).choice(fit, 40)]
        squares = (causes**2).sum(1)[:, None] - 2 * causes @ centres.T + (centres**2).sum(1)
        basis = np.c_[np.ones(len(causes)), causes, np.exp(-squares / causes.shape[1])]
        penalty = np.diag(np.r_[np.full(1 + causes.shape[1], 1e-6), np.full(40, 1.0)])
        return watched - basis @ np.linalg.solve(basis[fit].T @ basis[fit] + penalty, basis[fit].T @ watched[fit])

    at_once = alarms(plant, lambda fit: distance(left(fit), fit), 1.3)
    lasting = alarms(plant, lambda fit: distance(pd.DataFrame(left(fit)).ewm(alpha=0.15).mean().to_numpy(), fit), 1.3)
    return at_once | lasting


BY_HAND = {"Hotelling": hotelling, "isolation forest": isolation_forest, "residuals": residuals}
