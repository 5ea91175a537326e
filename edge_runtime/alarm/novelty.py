"""From a predictor's deviations to each frame's novelty, and to the channels that stand out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from edge_runtime.predictor import Answer, Predictor
from edge_runtime.predictor.explanation import Cause, Expected, causes, groups_of
from edge_runtime.predictor.session import ABSENT
from edge_runtime.status.snapshot import Coverage
from trainer.channels import channels_of
from trainer.interface import Features, Sensor
from trainer.layout import rearranged, shared
from trainer.novelty.following import Followed, Follower
from trainer.novelty.metric import Doubles, Metric
from trainer.novelty.reference import LEARNED, Compared
from trainer.saving import Unsaved


def coverage(predictor: Predictor | None, sensors: Iterable[Sensor]) -> Coverage:
    """The channels whose novelty is not judged, and those that moved slowly all the time in the learned frames."""
    found: Coverage = {"unwatched": [], "wandering": []}
    if predictor and (watched := predictor.watched):
        wandering = set(predictor.session.listed("wandering"))
        for sensor in (each for each in sensors if not watched >= {*each.features} or wandering & {*each.features}):
            for channel in channels_of(sensor):
                name, own = f"{sensor.name}.{channel.name}", [sensor.features[n] for n in channel.columns]
                if sensor.features[channel.level] in wandering:
                    found["wandering"].append(name)
                elif watched.isdisjoint([*own, f"{name}.rate"]):
                    found["unwatched"].append(name)
    return found


@dataclass
class Novelty:
    """Follows the deviations from one of a predictor's references at a time, which a `kind` names."""

    _follower: Follower = field(default_factory=lambda: Follower.of(0))
    features: list[str] = field(default_factory=list)  # those that the follower's arrays are of
    _source: Unsaved[tuple[object, str]] = (None, LEARNED)  # a session, and a kind of reference
    _absent: Unsaved[bytes] = b""  # the flags of the inputs that `view` lacks

    def turn_to(self, predictor: Predictor | None, answer: Answer, kind: str | None) -> bool:
        """Use this reference from now on, if the predictor has it. Returns whether it can judge the answer's frames."""
        if predictor is None or kind is None or f"{kind}deviation" not in answer.outputs:
            return False
        if (predictor.session, kind) != self._source:
            self._take(predictor, kind)
        if (absent := answer.outputs[ABSENT][0].tobytes()) != self._absent:
            self._absent, self.view = absent, predictor.view(kind, answer.outputs[ABSENT][0])
            self._can_judge = bool(self.view.given.any())
        return self._can_judge

    def _take(self, predictor: Predictor, kind: str) -> None:
        before, self.features = self.features, predictor.session.metadata(f"{kind}novelty_features")
        self.twins = {new: (old, sign) for new, old, sign in predictor.session.listed("twins")}
        self._follower.rearrange(lambda each: self.moved(each, before, 0))
        self._source, self._absent = (predictor.session, kind), b""
        self._outputs = [kind + name for name in Compared._fields]

    def moved(self, deviations: Doubles, features: list[str], fill: float) -> Doubles:
        """From these features to the present ones. A twin goes on from where its old sensor had drifted to."""
        known = set(features)
        sources, signs = zip(*((x, 1) if x in known else self.twins.get(x, (x, 1)) for x in self.features), strict=True)
        return np.asarray(rearranged(deviations, features, sources, fill) * signs)

    def follow(self, answer: Answer, sensitivity: float) -> Followed:
        """After `turn_to` has said that it can."""
        self._compared = Compared(*map(answer.outputs.__getitem__, self._outputs))
        return self._follower.follow(self._compared, self.view, sensitivity)

    def interrupt(self) -> None:
        self._follower.interrupt()

    def forget(self) -> None:
        """Slow change too."""
        self._follower = Follower.of(len(self.features))

    def expected(self, features: Features, sensors: Mapping[str, Sensor], frame: int) -> Expected:
        """Of one of the frames just followed."""
        names = [feature for sensor in features for feature in sensors[sensor].features]
        values, (source, target) = np.full(len(self.features), np.nan, np.float32), shared(names, self.features)
        values[target] = np.concatenate([each[frame] for each in features.values()])[source]
        return Expected(self.features, values, self._compared.usual[frame], self._compared.spread[frame])

    def causes(self, followed: Followed, sensors: Mapping[str, Sensor], frame: int) -> list[Cause]:
        """Why one of the frames just followed is unfamiliar."""
        view, level = self.view, followed.levels[frame]
        at_once, mean = self._compared.deviation[frame] - level, followed.means[frame]
        size, lasting = (float(x.sizes(y[None])[0]) for x, y in ((view.at_once, at_once), (view.lasting, mean)))
        if (slow := view.slow(level)[0]) > max(size, lasting):
            return self.causes_of(level, sensors, view.rules.lasting, 1)
        limit = min(max(size, lasting, slow) / float(followed.novelties[frame]), 1)  # at which the novelty is 1
        # The mean is less noisy than one frame.
        if lasting >= limit:
            return self.causes_of(mean, sensors, view.rules.lasting, limit)
        return self.causes_of(at_once, sensors, view.rules.at_once, limit)

    def causes_of(self, deviation: Doubles, sensors: Mapping[str, Sensor], metric: Metric, limit: float) -> list[Cause]:
        groups = groups_of(sensors.values(), self.features)
        return causes(deviation, self.view.given, metric, self.view.rules, groups, limit)
