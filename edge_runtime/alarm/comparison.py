"""Some frames beside what a reference expects of them, and the channels that stand out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from edge_runtime.predictor.explanation import Cause, Expected, causes, groups_of
from edge_runtime.records import Standing
from trainer.interface import Features, Sensor
from trainer.layout import rearranged
from trainer.novelty.following import Followed, View
from trainer.novelty.metric import Doubles, Metric
from trainer.novelty.reference import Compared


class Comparison(NamedTuple):
    names: list[str]  # of the reference's features
    view: View
    compared: Compared
    features: Features
    sensors: Mapping[str, Sensor]

    def expected(self, frame: int) -> Expected:
        read = [feature for sensor in self.features for feature in self.sensors[sensor].features]
        values = rearranged(np.concatenate([each[frame] for each in self.features.values()]), read, self.names, np.nan)
        return Expected(self.names, values, self.compared.usual[frame], self.compared.spread[frame])

    def causes(self, followed: Followed | None, frame: int) -> list[Cause]:
        """Why a frame is unfamiliar, among the channels that it has. One that was not `followed` counts by itself."""
        found = self._causes_with_past(followed, frame) if followed else self._causes_alone(frame)
        values = self.expected(frame).values
        return [each for each in found if np.isfinite(values[each.column])]

    def standing_out(self, followed: Followed | None, frame: int) -> dict[str, Standing]:
        expected = self.expected(frame)
        return {each.group.name: expected.standing(each) for each in self.causes(followed, frame)}

    def _causes_alone(self, frame: int) -> list[Cause]:
        return self.causes_of(self.compared.deviation[frame].astype(np.float64), self.view.rules.at_once, 1)

    def _causes_with_past(self, followed: Followed, frame: int) -> list[Cause]:
        view, level = self.view, followed.levels[frame]
        at_once, mean = self.compared.deviation[frame] - level, followed.means[frame]
        size, lasting = (float(x.sizes(y[None])[0]) for x, y in ((view.at_once, at_once), (view.lasting, mean)))
        if (slow := view.slow(level)[0]) > max(size, lasting):
            return self.causes_of(level, view.rules.lasting, 1)
        limit = min(max(size, lasting, slow) / float(followed.novelties[frame]), 1)  # at which the novelty is 1
        # The mean is less noisy than one frame.
        if lasting >= limit:
            return self.causes_of(mean, view.rules.lasting, limit)
        return self.causes_of(at_once, view.rules.at_once, limit)

    def causes_of(self, deviation: Doubles, metric: Metric, limit: float) -> list[Cause]:
        groups = groups_of(self.sensors.values(), self.names)
        return causes(deviation, self.view.given, metric, self.view.rules, groups, limit)
