"""What is published for each frame, and for how long that stays true."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from edge_runtime.common.micros import seconds
from edge_runtime.frames.sheet import Sheet
from edge_runtime.pipeline.blind_spots import BlindSpots
from edge_runtime.pipeline.decisions import Decisions
from edge_runtime.pipeline.missing_channels import MissingChannels
from edge_runtime.pipeline.timeline import Timeline
from edge_runtime.pipeline.watch import Watch
from edge_runtime.predictor import Answer, Predictors
from edge_runtime.predictor.session import ABSENT
from edge_runtime.records import OFF, UNKNOWN, Event, Phase, Prediction, Record, current_for
from edge_runtime.sensor_map.task import TaskSettings
from trainer.interface import Features, Floats, Sensor

Said = tuple[str | None, float]  # a prediction and its confidence. There is none before the first model.


class Ahead(NamedTuple):
    """The answers to a sheet's frames."""

    said: Iterator[Said]  # Each is published as it is taken.
    hold: Callable[[], bool]  # whether the next one is still what `give` would say


class Answers:
    """`predict` is for methods that export no ONNX. Times are microseconds."""

    def __init__(
        self,
        task: TaskSettings,
        timeline: Timeline,
        predictors: Predictors,
        missing: MissingChannels,
        watch: Watch,
        emit: Callable[[Record], None],
        predict: Callable[[Features], Floats | None] | None,
    ) -> None:
        self.decisions, self.blind = Decisions(task, emit), BlindSpots(predictors, timeline.liveness)
        self.last: Prediction | None = None
        self._task, self._timeline, self._liveness, self._predictors = task, timeline, timeline.liveness, predictors
        self._missing, self._watch, self._emit, self._predict = missing, watch, emit, predict
        self._sensors: Mapping[str, Sensor] = {}
        self._stands = False  # whether the last prediction is of this run, and the sensors that it rests on are alive

    def configure(self, task: TaskSettings, sensors: Mapping[str, Sensor]) -> None:
        self._task, self._sensors = task, sensors
        self.blind.configure(sensors, task.renamed)

    def current(self, now: float) -> Prediction | None:
        last, every = self.last, self._task.every
        if last is None or not self._stands or self._is_behind():
            return None
        return last if every == "message" or now - last.time <= current_for(every) else None

    @property
    def phase(self) -> Phase:
        phase = self._liveness.phase
        return "degraded" if phase == "steady" and self._missing.of(self._liveness.online) else phase

    def reads(self, sensor: str | None) -> bool:
        return sensor is not None and sensor in self._sensors and self._predictors.uses(sensor)

    def follow(self, event: Event) -> None:
        if event.event == "sensor_dead" and self.reads(event.sensor):
            self.decisions.lose_readings()
            self._stands &= self._task.every != "message"  # where no next frame is sure to come
        elif event.event == "channel_missing":
            self.decisions.lose_readings()
        elif event.event == "outage":
            self.interrupt()

    def interrupt(self) -> None:
        """After a gap in the frames."""
        self.decisions.interrupt()
        self._watch.interrupt()
        self._stands = False

    def give(self, time: int, features: Features, stuck: bool) -> Said:
        """With `stuck`, some channel has been hidden for that reason."""
        if self._watch.knows_the_baseline:
            return self._publish(time, *self._decide(time, features, stuck))
        return self.impose(time, UNKNOWN) if self._has_predicted else self._publish(time, None, 0.0)

    def ahead(self, sheet: Sheet, count: int) -> Ahead | None:
        """For the first frames, from one run of the predictor. None where each has to be given alone."""
        predictors, serving = self._predictors, self._predictors.serving
        if self._predict is None and serving is None and not self._has_predicted:
            return Ahead((self._publish(time, None, 0.0) for time in sheet.times), lambda: predictors.serving is None)
        if self._predict is not None or (block := predictors.answer_block(sheet.features, count)) is None:
            return None
        absent = block.outputs[ABSENT]

        def hold() -> bool:
            return predictors.serving is serving and not self.blind.find(absent[0], self._missing.features)

        return Ahead(self._give_each(sheet, block), hold) if (absent == absent[0]).all() else None

    def _give_each(self, sheet: Sheet, block: Answer) -> Iterator[Said]:
        generation, phase, version = self._liveness.generation, self.phase, self._predictors.version
        choose, watch, classes, persistence = self.decisions.choose, self._watch, block.classes, block.persistence
        each = zip(sheet.times, block.probabilities.tolist(), watch.judge_each(sheet, block), strict=False)
        self._stands = True
        for time, probabilities, instead in each:
            said = name, confidence = choose(time, classes, probabilities, persistence, (), instead)
            self.last = last = Prediction(time / 1e6, name, confidence, generation, phase, version)
            last.novelty = watch.novelty
            self._emit(last)
            yield said

    def impose(self, time: int, name: str) -> Said:
        """Without asking the predictor."""
        self._watch.rest(time)
        self.decisions.impose(time, name)
        return self._publish(time, name, float(name == OFF))

    def _publish(self, time: int, name: str | None, confidence: float) -> Said:
        self._stands = name is not None
        if name is not None:
            own = seconds(time), name, confidence, self._liveness.generation, self.phase, self._predictors.version
            self.last = Prediction(*own)
            self.last.novelty = self._watch.novelty
            self._emit(self.last)
        return name, confidence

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
        return None if probabilities is None else Answer(self._task.classes, probabilities)

    def _decide(self, time: int, features: Features, stuck: bool) -> Said:
        if self._liveness.behind and self._is_behind():
            self._watch.judge(time, None, features)
            return self.decisions.decide(time, None)
        answer, online = self._ask(features), self._liveness.online
        if answer is None and not self._has_predicted and not self._predictors.version:
            return None, 0.0
        absent = answer.outputs.get(ABSENT) if answer else None
        lost = frozenset() if absent is None else self.blind.find(absent, self._missing.features)
        instead = self._watch.judge(time, answer, features, stuck)
        if not instead and (answer is None or (lost and answer.classes[int(answer.probabilities.argmax())] in lost)):
            known = [self._timeline.intakes[name] for name in online if self._predictors.uses(name)]
            if not known and answer is None:
                self.decisions.lacks_model(time, online)
            elif known and self._task.window is not None:  # a slow channel's window is empty between its readings
                standing = self.decisions.standing(time - max(intake.timeout for intake in known))
                if standing and standing[0] != UNKNOWN and (answer is None or standing[0] in lost):
                    self.blind.dismiss()
                    return standing
        return self.decisions.decide(time, answer, lost, instead)
