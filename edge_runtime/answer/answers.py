"""What is published for each frame, and for how long that stays true."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from edge_runtime.alarm.watch import Watch
from edge_runtime.answer.checks import Case, Sight
from edge_runtime.answer.decisions import Decision, Decisions
from edge_runtime.answer.sight import Sights
from edge_runtime.common.micros import micros, seconds
from edge_runtime.frames.freshness import Freshness
from edge_runtime.frames.missing_channels import MissingChannels
from edge_runtime.frames.sheet import Sheet
from edge_runtime.predictor import Answer, Predictors
from edge_runtime.predictor.session import ABSENT
from edge_runtime.readings.liveness import Liveness
from edge_runtime.records import Event, Phase, Prediction, Reason, Record, current_for
from edge_runtime.sensor_map.task import TaskSettings
from trainer.interface import Features, Floats, Sensor

Said = Prediction | None  # There is none before the first model.


class Ahead(NamedTuple):
    """The answers to the first frames of a sheet."""

    length: int
    said: Iterator[Said]  # Each is published as it is taken.
    hold: Callable[[], bool]  # whether the next one is still what `give` would say


class Answers:
    """Asks the model about a frame, gathers what the checks need, and publishes. Times are microseconds.

    `predict` is for methods that export no ONNX.
    """

    def __init__(
        self,
        liveness: Liveness,
        predictors: Predictors,
        missing: MissingChannels,
        sights: Sights,
        watch: Watch,
        emit: Callable[[Record], None],
        predict: Callable[[Features], Floats | None] | None,
    ) -> None:
        self.decisions, self.freshness = Decisions(emit), Freshness()
        self.last: Prediction | None = None
        self._liveness, self._predictors, self._missing, self._sights = liveness, predictors, missing, sights
        self._watch, self._emit, self._predict = watch, emit, predict
        self._stands = False  # whether the last prediction is of this run, and the sensors that it rests on are alive

    def configure(
        self, task: TaskSettings, classes: Sequence[str], healthy: Collection[str], sensors: Mapping[str, Sensor]
    ) -> None:
        self._task, self._classes, self._healthy, self._sensors = task, classes, healthy, sensors
        self.decisions.configure(task, classes, healthy)
        self.freshness.configure(sensors, is_strict=bool(healthy), has_windows=task.window is not None)

    def current(self, now: float) -> Prediction | None:
        last, every = self.last, self._task.every
        if last is None or not self._stands or self._is_behind():
            return None
        if every != "message":
            return last if now - last.time <= current_for(every) else None
        overdue = self.freshness.overdue(micros(now)) - self.freshness.overdue(micros(last.time))
        return None if last.prediction in self._healthy and any(map(self.reads, overdue)) else last

    @property
    def phase(self) -> Phase:
        phase = self._liveness.phase
        return "degraded" if phase == "steady" and self._missing.of(self._liveness.online) else phase

    def reads(self, sensor: str | None) -> bool:
        return sensor is not None and sensor in self._sensors and self._predictors.uses(sensor)

    def follow(self, event: Event) -> None:
        if event.event == "sensor_dead":
            self.freshness.forget(event.sensor)
            if self.reads(event.sensor):
                self._stands &= self._task.every != "message"  # where no next frame is sure to come
        elif event.event == "outage":
            self.interrupt()

    def interrupt(self) -> None:
        """After a gap in the frames."""
        self.decisions.interrupt()
        self.freshness.forget()
        self._watch.interrupt()
        self._stands = False

    def give(self, time: int, features: Features, suspended: Reason | None) -> Said:
        """`features` are the live readings. With `suspended`, a rule of the map keeps the frame from the model."""
        if suspended is None and not self._watch.knows_the_baseline:
            if not self._has_predicted:
                return self._publish(time, None)
            suspended = "baseline"
        if suspended:
            self._watch.rest(time)
        elif self._liveness.behind and self._is_behind():
            suspended = "behind"
        answer = None if suspended else self._ask(features)
        if answer is not None and math.isfinite(sum(probabilities := answer.probabilities.tolist())):
            sight = self._sights.of(answer.outputs.get(ABSENT))
            self._watch.begin(answer, lambda _: features, sight.lacks_watched)
            return self._publish(time, self._decide(time, answer, probabilities, sight.sight))
        self._watch.novelty = None
        if not (suspended or self._has_predicted or self._predictors.version):
            return self._publish(time, None)
        case = Case(self._task, suspended)
        if not suspended and any(map(self._predictors.uses, self._liveness.online)):
            case.sight = self._sights.of_nothing()
        elif not suspended and answer is None:
            self.decisions.lacks_model(time, self._liveness.online)
        return self._publish(time, self.decisions.decide(time, case))

    def ahead(self, sheet: Sheet, count: int) -> Ahead | None:
        """For the first frames, from one run of the predictor. None where each has to be given alone."""
        predictors, serving = self._predictors, self._predictors.serving
        if self._predict is None and serving is None and not self._has_predicted:
            return Ahead(count, (self._publish(time, None) for time in sheet.times), lambda: predictors.serving is None)
        if self._predict is not None or (block := predictors.answer_block(sheet.features, count)) is None:
            return None
        absent = block.outputs[ABSENT]
        if not ((absent == absent[0]).all() and math.isfinite(block.probabilities.sum())):
            return None
        seen, count = self._sights.of(absent[0]), self._watch.calm_frames(block, count)

        def give_each() -> Iterator[Said]:
            self._watch.begin(block, sheet.frame, seen.lacks_watched)
            for time, probabilities in zip(sheet.times, block.probabilities.tolist(), strict=False):
                yield self._publish(time, self._decide(time, block, probabilities, seen.sight), phase)

        phase = self.phase
        return Ahead(count, give_each(), lambda: predictors.serving is serving and self._sights.of(absent[0]) == seen)

    def _decide(self, time: int, answer: Answer, probabilities: list[float], sight: Sight) -> Decision:
        classes, watch = answer.classes, self._watch
        if sight.doubted and (given_up := sight.doubted.keys() & self._task.give_up):  # To name it would be a guess.
            probabilities = [
                0.0 if name in given_up else each for name, each in zip(classes, probabilities, strict=True)
            ]
        best = self.decisions.likeliest(time, classes, probabilities, answer.persistence, alone=bool(sight.doubted))
        name = classes[best]
        is_healthy = name in self._healthy
        is_like_lesson = watch.judge(time, name, is_healthy)
        judged = watch.novelty, watch.is_watched, watch.knows_one_class, is_like_lesson
        case = Case(self._task, None, name, probabilities[best], is_healthy, sight, *judged)
        return self.decisions.decide(time, case, classes, probabilities)

    def _publish(self, time: int, decision: Decision | None, phase: Phase | None = None) -> Said:
        self._stands = decision is not None
        if decision is None:
            return None
        name, confidence, reason = decision
        made = self._liveness.generation, phase or self.phase, self._predictors.version
        self.last = last = Prediction(seconds(time), name, confidence, *made, self._watch.novelty, reason)
        self._emit(last)
        return last

    @property
    def _has_predicted(self) -> bool:
        """`off` and a silence need no model."""
        return self.last is not None and (self.last.model_version > 0 or self._predict is not None)

    def _is_behind(self) -> bool:
        """A sensor that replaces another may be standing in for it."""
        behind, served = (self._sensors[x] for x in self._liveness.behind if x in self._sensors), self._predictors
        return any(served.uses(each.name) or (each.replaces and served.version) for each in behind)

    def _ask(self, features: Features) -> Answer | None:
        if self._predict is None:
            return self._predictors.answer([features])[0]
        probabilities = self._predict(features)
        return None if probabilities is None else Answer(self._classes, probabilities)
