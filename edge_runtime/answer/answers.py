"""What is published for each frame, and for how long that stays true."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import repeat

import numpy as np

from edge_runtime.alarm.familiarity import NOTHING_NOTICED, Noticed
from edge_runtime.alarm.watch import Watch
from edge_runtime.answer.checks import Case
from edge_runtime.answer.decisions import Decision, Decisions
from edge_runtime.answer.lookahead import Lookahead
from edge_runtime.answer.outbox import Outbox
from edge_runtime.answer.sight import Sights
from edge_runtime.common.micros import micros
from edge_runtime.common.runs import runs
from edge_runtime.frames.channels import Channels
from edge_runtime.predictor import Answer, Predictors
from edge_runtime.predictor.session import ABSENT
from edge_runtime.readings.liveness import Liveness
from edge_runtime.records import Event, Phase, Prediction, Reason, current_for
from edge_runtime.sensor_map.task import TaskSettings
from trainer.interface import Features, Floats, Sensor


class Answers:
    """Asks the model about frames, gathers what the checks need, and publishes. Times are microseconds.

    `predict` is for methods that export no ONNX.
    """

    def __init__(
        self,
        liveness: Liveness,
        predictors: Predictors,
        channels: Channels,
        sights: Sights,
        watch: Watch,
        outbox: Outbox,
        predict: Callable[[Features], Floats | None] | None,
    ) -> None:
        self.decisions, self._lookahead = Decisions(outbox.hold), Lookahead(predictors)
        self.last: Prediction | None = None
        self._liveness, self._predictors, self._channels, self._sights = liveness, predictors, channels, sights
        self._watch, self._outbox, self._predict = watch, outbox, predict
        self._stands = False  # whether the last prediction is of this run, and the sensors that it rests on are alive

    def configure(
        self, task: TaskSettings, classes: Sequence[str], healthy: Collection[str], sensors: Mapping[str, Sensor]
    ) -> None:
        self._task, self._classes, self._healthy, self._sensors = task, classes, healthy, sensors
        self.decisions.configure(task, classes, healthy)

    def current(self, now: float) -> Prediction | None:
        last, every, freshness = self.last, self._task.every, self._channels.freshness
        if last is None or not self._stands or self._is_behind():
            return None
        if every != "message":
            return last if now - last.time <= current_for(every) else None
        overdue = freshness.overdue(micros(now)) - freshness.overdue(micros(last.time))
        return None if last.prediction in self._healthy and any(map(self.reads, overdue)) else last

    @property
    def phase(self) -> Phase:
        phase = self._liveness.phase
        return "degraded" if phase == "steady" and self._channels.missing.of(self._liveness.online) else phase

    def reads(self, sensor: str | None) -> bool:
        return sensor is not None and sensor in self._sensors and self._predictors.uses(sensor)

    def follow(self, event: Event) -> None:
        if event.event == "sensor_dead" and self.reads(event.sensor) and self._task.every == "message":
            self._stands = False  # since no next frame is sure to come
            self._watch.lose_frames(micros(event.time))
        elif event.event == "outage":
            self.interrupt(event.time)

    def interrupt(self, time: float) -> None:
        """At a gap in the frames."""
        self._watch.lose_frames(micros(time))
        self.decisions.interrupt()
        self._channels.pause()
        self._watch.interrupt()
        self._stands = False

    def give(
        self, times: list[int], features: Features, part: slice, suspended: Reason | None
    ) -> Sequence[Prediction | None]:
        """Publish a prediction for each frame in a part of a block. Before the first model there are none.

        `features` are the live ones of the whole block. With `suspended`, a rule of the map keeps them from the model.
        """
        if suspended is None and not self._watch.knows_the_baseline:
            if not self._has_predicted:
                return self._withhold(times)
            suspended = "baseline"
        if suspended:
            self._watch.rest(times[0], suspended)
        elif self._liveness.behind and self._is_behind():
            suspended = "behind"
        if suspended:
            return self._publish(times, self.decisions.decide(times, Case(self._task, suspended)), repeat(None))
        predictions: list[Prediction | None] = []
        while (start := part.start + len(predictions)) < part.stop:
            answer, stop = self._ask(features, start, part.stop)
            own = times[start - part.start : stop - part.start]
            if answer is None:
                predictions += self._give_without_answer(own)
            else:
                predictions += self._give(own, answer, {name: each[start:stop] for name, each in features.items()})
        return predictions

    def _ask(self, features: Features, start: int, stop: int) -> tuple[Answer | None, int]:
        if self._predict is None:
            return self._lookahead.answer(features, start, stop)
        probabilities = self._predict({name: values[start] for name, values in features.items()})
        if probabilities is None or not np.isfinite(probabilities).all():
            return None, start + 1
        return Answer(self._classes, probabilities[None]), start + 1

    def _give(self, times: list[int], answer: Answer, features: Features) -> list[Prediction]:
        """For frames that all lack the same inputs."""
        task, classes, absent = self._task, answer.classes, answer.outputs.get(ABSENT)
        seen, probabilities = self._sights.of(None if absent is None else absent[0]), answer.probabilities
        if given_up := seen.sight.doubted.keys() & task.give_up:  # To name such a class would be a guess.
            probabilities = np.where([name in given_up for name in classes], 0, probabilities)
        rows, alone = probabilities.tolist(), bool(seen.sight.doubted)
        places = self.decisions.likeliest(times, classes, rows, answer.persistence, alone)
        names, confidences = [classes[place] for place in places], [*map(list.__getitem__, rows, places)]
        novelties, findings, noticed = self._watch.judge(times, answer, features, names, seen.lacks_watched)
        doubts = [each < task.threshold for each in confidences]
        decisions: list[Decision] = []
        for (name, finding, is_doubtful), run in runs(zip(names, findings, doubts, strict=True)):
            is_healthy, is_only = name in self._healthy, self._watch.familiarity.knows_one_class
            case = Case(task, None, name, is_healthy, is_only, is_doubtful, seen.sight, finding)
            decisions += self.decisions.decide(times[run], case, confidences[run], classes, rows[run])
        return self._publish(times, decisions, novelties, names, noticed)

    def _give_without_answer(self, times: list[int]) -> Sequence[Prediction | None]:
        if not (self._has_predicted or self._predictors.version):
            return self._withhold(times)
        case = Case(self._task)
        if any(map(self._predictors.uses, self._liveness.online)):
            case = case._replace(sight=self._sights.of_nothing())
        else:
            self.decisions.lacks_model(times[0], self._liveness.online)
        return self._publish(times, self.decisions.decide(times, case), repeat(None))

    def _withhold(self, times: list[int]) -> list[None]:
        self._stands, predictions = False, [None] * len(times)
        self._watch.signs.follow(times, predictions, repeat(None), NOTHING_NOTICED, (), self._watch.learning)
        self._outbox.publish(())
        return predictions

    def _publish(
        self,
        times: list[int],
        decisions: Sequence[Decision],
        novelties: Iterable[float | None],
        names: Sequence[str] = (),
        noticed: Noticed = NOTHING_NOTICED,
    ) -> list[Prediction]:
        generation, phase, version = self._liveness.generation, self.phase, self._predictors.version
        predictions = [
            Prediction(time / 1e6, name, confidence, generation, phase, version, novelty, reason)
            for time, (name, confidence, reason), novelty in zip(times, decisions, novelties, strict=False)
        ]
        self.last, self._stands = predictions[-1], True
        self._watch.signs.follow(
            times, predictions, names or repeat(None), noticed, self._sights.newest.unread, self._watch.learning
        )
        self._outbox.publish(predictions)
        return predictions

    @property
    def _has_predicted(self) -> bool:
        """`off` and a silence need no model."""
        return self.last is not None and (self.last.model_version > 0 or self._predict is not None)

    def _is_behind(self) -> bool:
        """A sensor that replaces another may be standing in for it."""
        behind, served = (self._sensors[x] for x in self._liveness.behind if x in self._sensors), self._predictors
        return any(served.uses(each.name) or (each.replaces and served.version) for each in behind)
