"""From a predictor's deviations to each frame's novelty, and to the channels that stand out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from edge_runtime.predictor import Answer, Predictor
from edge_runtime.predictor.session import ABSENT
from edge_runtime.status.snapshot import Coverage, Standing
from trainer.channels import channels_of
from trainer.interface import Features, Sensor, State
from trainer.layout import rearranged, shared
from trainer.novelty.lasting import Gains, Lasting
from trainer.novelty.reference import LEARNED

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


class Novelty:
    """Follows the deviations from one of a predictor's references at a time, which `kind` names."""

    def __init__(self) -> None:
        self._lasting = Lasting(0)
        self._features: list[str] = []  # those that the mean deviation is of
        self._source: tuple[object, str] = (None, LEARNED)  # a session, and a kind of reference
        self._inputs = np.zeros(0, np.intp)  # their places among the predictor's
        self._gains = Gains()

    def follow(self, predictor: Predictor | None, answer: Answer, kind: str | None) -> Callable[[int], float | None]:
        """A function from the place of one of the answer's frames to its novelty, or None if that cannot be said."""
        if predictor is None or kind is None or f"{kind}deviation" not in answer.outputs:
            return lambda _: None
        if (predictor.session, kind) != self._source:
            self._source, features = (predictor.session, kind), predictor.session.metadata(f"{kind}novelty_features")
            # The mean goes on, or each new predictor would interrupt an alarm.
            self._lasting.rows, self._features = rearranged(self._lasting.rows, self._features, features, 0), features
            self._inputs = np.array(shared(predictor.session.metadata("features"), features)[0], np.intp)
            self._gains = Gains(*predictor.session.metadata(f"{kind}lasting"))
        if answer.outputs[ABSENT][..., self._inputs].all():
            return lambda _: None
        deviations = answer.outputs[f"{kind}deviation"].reshape(-1, len(self._features))
        return self._lasting.prepare(deviations, answer.outputs[f"{kind}ambiguity"].ravel(), self._gains)

    def interrupt(self) -> None:
        self._lasting = Lasting(len(self._features))

    def standing_out(self, answer: Answer, features: Features, sensors: Mapping[str, Sensor]) -> dict[str, Standing]:
        """After `follow`: the channels that deviate most, each with the feature that does."""
        sizes = dict(zip(self._features, np.abs(self._lasting.mean).tolist(), strict=True))
        usual, found = dict(zip(self._features, answer.outputs[f"{self._source[1]}usual"].tolist(), strict=True)), []
        for name, values in features.items():
            own = sensors[name].features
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

    def state(self) -> State:
        return State({"rows": self._lasting.rows}, {"features": self._features})

    def restore(self, state: State) -> None:
        self._lasting.rows, self._features = state.arrays["rows"].copy(), list(state.meta["features"])
