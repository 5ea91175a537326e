"""EDM's three synthetic tasks (Section 5.1), and the discrepancies that its Figure 4 compares."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from benchmarks.papers.driving import predictions
from benchmarks.papers.streams import Stream, three_stages
from trainer.baselines.fesl import least_squares
from trainer.baselines.model import softmax

if TYPE_CHECKING:
    from trainer.baselines.evolving import Edm

TASKS = {"a": (1, 1), "b": (-1, 1), "c": (-1, -1)}  # the positive class's mean in the current stage
PREVIOUS, EVOLVING, CURRENT = 100, 20, 80
#: The paper does not say what an evolving point's two new features are. They are either its first two old ones,
#: or drawn like those of a current point of its class.
READINGS = ("projected", "drawn")


def task(name: str, reading: str, seed: int) -> Stream:
    random, count = np.random.default_rng(seed), PREVIOUS + EVOLVING + CURRENT
    truth = random.integers(2, size=count)
    signs = 2 * truth[:, None] - 1
    old, new = signs + random.standard_normal((count, 3)), signs * TASKS[name] + random.standard_normal((count, 2))
    if reading == "projected":
        new[: PREVIOUS + EVOLVING] = old[: PREVIOUS + EVOLVING, :2]
    return three_stages([old, new], truth, np.arange(count), PREVIOUS, EVOLVING)


def discrepancies(learner: Edm, stream: Stream) -> dict[str, float]:
    """FESL's mapping error, and the evolving discrepancy of the models that EDM ends with, with and without labels."""
    said = predictions(learner, stream)
    stages = learner.stages()
    alpha, beta = (weights.numpy() for weights in stages.weights(learner.bound))
    previous, old, new, current = (
        rows.numpy() for rows in (stages.previous.inputs, stages.evolving_old, stages.evolving_new, stages.current)
    )
    truths = np.split(stream.truth, [PREVIOUS, PREVIOUS + EVOLVING])

    def chances(model: str, rows: np.ndarray) -> np.ndarray:
        return softmax(learner.models[model].logits(rows))[:, 1]

    def risk(model: str, rows: np.ndarray, stage: int, weights: np.ndarray | float) -> float:
        return float((weights * np.abs(chances(model, rows) - truths[stage])).mean())

    def gap(source: np.ndarray, source_weights: np.ndarray, target: np.ndarray, weights: np.ndarray | float) -> float:
        """The supremum over linear models of unit norm under the square loss, which has this closed form."""
        first, second = (np.c_[rows, np.ones(len(rows))] for rows in (source, target))
        moments = (first.T * source_weights) @ first / len(first) - (second.T * weights) @ second / len(second)
        return float(np.linalg.norm(moments, 2))

    alignment = float((beta * np.abs(chances("old", old) - chances("current", new))).mean())
    into_evolving = abs(risk("old", previous, 0, alpha) - risk("old", old, 1, beta))
    into_current = abs(risk("current", new, 1, beta) - risk("current", current, 2, 1.0))
    matrix, offset = least_squares(new, old, np.ones(len(new), dtype=np.float32), ridge=1e-6)
    measures = {
        "mapping": float(np.square(new @ matrix + offset - old).mean()),
        "labelled": into_evolving + alignment + into_current,
        "unlabelled": gap(previous, alpha, old, beta) + alignment + gap(new, beta, current, 1.0),
        "accuracy": float((said == stream.truth)[stream.scored_from :].mean()),
    }
    return {name: round(value, 4) for name, value in measures.items()}
