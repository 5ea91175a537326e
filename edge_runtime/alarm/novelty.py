"""From a predictor's deviations to each frame's novelty, and to the channels that stand out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from edge_runtime.predictor import Answer, Predictor
from edge_runtime.predictor.session import ABSENT
from edge_runtime.status.snapshot import Coverage, Standing
from trainer.channels import channels_of
from trainer.interface import Features, Sensor
from trainer.layout import rearranged, shared
from trainer.novelty.lasting import Followed, Gains, Lasting
from trainer.novelty.reference import LEARNED
from trainer.saving import Unsaved

MOST_NAMED, LEAST_SHARE = 3, 0.25  # channels, and what each has of the first one's deviation


def coverage(predictor: Predictor | None, sensors: Iterable[Sensor]) -> Coverage:
    """The channels whose novelty is not judged, and those that have a wider scale."""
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

    _lasting: Lasting = field(default_factory=lambda: Lasting.of(0))
    _features: list[str] = field(default_factory=list)  # those that the mean deviation is of
    _source: Unsaved[tuple[object, str]] = (None, LEARNED)  # a session, and a kind of reference

    def turn_to(self, predictor: Predictor | None, answer: Answer, kind: str | None) -> bool:
        """Use this reference from now on, if the predictor has it. Returns whether it can judge the answer's frames."""
        if predictor is None or kind is None or f"{kind}deviation" not in answer.outputs:
            return False
        if (predictor.session, kind) != self._source:
            self._source, features = (predictor.session, kind), predictor.session.metadata(f"{kind}novelty_features")
            # The mean goes on, or each new predictor would interrupt an alarm.
            lasting, move = self._lasting, partial(rearranged, source=self._features, target=features, fill=0)
            self._lasting = Lasting(
                move(lasting.mean), move(lasting.before), None if lasting.last is None else move(lasting.last)
            )
            self._features, self._gains = features, Gains(*predictor.session.metadata(f"{kind}lasting"))
            self._inputs = np.array(shared(predictor.session.metadata("features"), features)[0], np.intp)
        return False in answer.outputs[ABSENT][0].take(self._inputs).tolist()

    def follow(self, answer: Answer) -> Followed:
        """After `turn_to` has said that it can."""
        outputs, kind = answer.outputs, self._source[1]
        return self._lasting.follow(outputs[f"{kind}deviation"], outputs[f"{kind}ambiguity"].ravel(), self._gains)

    def interrupt(self) -> None:
        self._lasting = Lasting.of(len(self._features))

    def standing_out(
        self, answer: Answer, followed: Followed, features: Features, sensors: Mapping[str, Sensor], frame: int
    ) -> dict[str, Standing]:
        """The channels that deviate most in one of the frames just followed, each with the feature that does."""
        sizes = dict(zip(self._features, np.abs(followed.means[frame]).tolist(), strict=True))
        usual = dict(zip(self._features, answer.outputs[f"{self._source[1]}usual"][frame].tolist(), strict=True))
        found = []
        for name in features:
            own, values = sensors[name].features, features[name][frame]
            for channel in channels_of(sensors[name]):
                given = [n for n in channel.columns if own[n] in sizes and np.isfinite(values[n])]
                if not given:
                    continue
                most = max(given, key=lambda n: sizes[own[n]] * (2 if n in (channel.level, channel.spread) else 1))
                standing: Standing = {
                    "feature": own[most],
                    "usual": float(f"{usual[own[most]]:.5g}"),
                    "value": float(f"{values[most]:.5g}"),
                }
                found.append(
                    (float(np.linalg.norm([sizes[own[n]] for n in given])), f"{name}.{channel.name}", standing)
                )
        found.sort(key=lambda each: -each[0])
        return {name: standing for size, name, standing in found[:MOST_NAMED] if size >= LEAST_SHARE * found[0][0]}
