"""From a predictor's deviations to each frame's novelty."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from edge_runtime.alarm.comparison import Comparison
from edge_runtime.predictor import Answer, Predictor
from edge_runtime.predictor.session import ABSENT
from edge_runtime.status.snapshot import Coverage
from trainer.channels import channels_of
from trainer.interface import Features, Sensor
from trainer.layout import rearranged
from trainer.novelty.following import Followed, Follower
from trainer.novelty.metric import Doubles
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


def successors(twins: Mapping[str, tuple[str, int]], sensors: Iterable[Sensor]) -> dict[str, tuple[str, int]]:
    """For an old feature, its twin or else its namesake in the sensor that `replaces` its own, with the sign."""
    named = {
        f"{each.replaces}{feature.removeprefix(each.name)}": (feature, 1)
        for each in sensors
        if each.replaces
        for feature in each.features
    }
    return named | {old: (new, sign) for new, (old, sign) in twins.items()}


def twins_of(predictor: Predictor) -> dict[str, tuple[str, int]]:
    """For a new feature, the old one that it follows, with the sign."""
    return {new: (old, sign) for new, old, sign in predictor.session.listed("twins")}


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
        self.twins = twins_of(predictor)
        self._follower.rearrange(lambda each: self.moved(each, before, 0))
        self._source, self._absent = (predictor.session, kind), b""
        self._outputs = [kind + name for name in Compared._fields]

    def moved(self, deviations: Doubles, features: list[str], fill: float) -> Doubles:
        """From these features to the present ones. A twin goes on from where its old sensor had drifted to."""
        known = set(features)
        sources, signs = zip(*((x, 1) if x in known else self.twins.get(x, (x, 1)) for x in self.features), strict=True)
        return np.asarray(rearranged(deviations, features, sources, fill) * signs)

    def compare(self, answer: Answer, features: Features, sensors: Mapping[str, Sensor]) -> Comparison:
        """After `turn_to` has said that it can."""
        compared = Compared(*map(answer.outputs.__getitem__, self._outputs))
        return Comparison(self.features, self.view, compared, features, sensors)

    def follow(self, comparison: Comparison, sensitivity: float) -> Followed:
        return self._follower.follow(comparison.compared, self.view, sensitivity)

    def interrupt(self) -> None:
        self._follower.interrupt()

    def forget(self) -> None:
        """Slow change too."""
        self._follower = Follower.of(len(self.features))
