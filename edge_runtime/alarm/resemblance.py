"""Whether a frame that is new to this machine is like what another machine has taught."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from edge_runtime.predictor import Predictor, Predictors
from trainer.interface import Examples, Features, Sensor
from trainer.layout import rearranged

NEARER = 0.8  # the distance to the lesson, at the most, against that to this machine's own classes


class _Known:
    """The examples that travel with a predictor. A feature counts by how well it tells their classes apart."""

    def __init__(self, predictor: Predictor, examples: Examples) -> None:
        self.session, classes = predictor.session, examples.classes
        self.features, names = self.session.metadata("features"), np.array(self.session.metadata("classes"))[classes]
        self.classes, self.frames = classes, examples.frames.astype(np.float64)
        self.own, self.borrowed = (
            ~np.isin(names, predictor.exported.only_borrowed),
            np.isin(names, predictor.exported.borrowed),
        )
        overall = self.frames.var(axis=0)
        within = sum(self.frames[classes == each].var(axis=0) * np.mean(classes == each) for each in set(classes))
        self.used = (overall > 0) & np.isin(self.features, self.session.listed("novelty_features"))
        self.weight = (overall - within) / np.where(self.used, overall, 1) ** 1.5


class Resemblance:
    """Twins differ, so a taught fault is never as near as this machine's own would be, and it stays unfamiliar.

    It is named all the same if it is clearly nearer to the lesson than to this machine's own other classes.
    """

    def __init__(self, predictors: Predictors) -> None:
        self._predictors = predictors
        self._known: _Known | None = None

    def is_like_lesson(self, name: str, features: Features, sensors: Mapping[str, Sensor], place: int) -> bool:
        """Whether another machine has taught this class, and the frame at this place is like that."""
        serving, known = self._predictors.serving, self._known
        if serving is None or not serving.exported.borrowed or serving.exported.examples is None:
            return False
        if known is None or known.session is not serving.session:
            known = self._known = _Known(serving, serving.exported.examples)
        same = (np.array(self._predictors.names(serving)) == name)[known.classes]
        lesson, others = same & known.borrowed, ~same & known.own
        if not (lesson.any() and others.any()):
            return False
        read = [feature for sensor in features for feature in sensors[sensor].features]
        frame = rearranged(np.concatenate([each[place] for each in features.values()]), read, known.features, np.nan)
        used = known.used & np.isfinite(frame)
        distances = np.linalg.norm((known.frames[:, used] - frame[used]) * known.weight[used], axis=1)
        return bool(distances[lesson].min() < NEARER * distances[others].min())
