"""A frame's way: past the watches on its channels to an answer, and then to the history, the ledger and the learner."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edge_runtime.alarm.watch import Watch
from edge_runtime.answer.answers import Answers
from edge_runtime.common.micros import seconds
from edge_runtime.frames.missing_channels import MissingChannels
from edge_runtime.frames.sheet import Sheet
from edge_runtime.frames.stuck_channels import StuckChannels
from edge_runtime.frames.timeline import Timeline
from edge_runtime.handover.verdict import Judge
from edge_runtime.labels.labels import Labels
from edge_runtime.pipeline.keeper import Keeper
from edge_runtime.pipeline.stretch import Stretch
from edge_runtime.predictor.virtual import VirtualSensors
from edge_runtime.readings.liveness import Liveness
from edge_runtime.records import Prediction, Record
from edge_runtime.sensor_map.task import TaskSettings
from trainer.interface import Features, Frames


@dataclass
class Flow:
    """Times are microseconds."""

    task: TaskSettings
    timeline: Timeline
    missing: MissingChannels
    stuck: StuckChannels
    watch: Watch
    answers: Answers
    virtual: VirtualSensors
    keeper: Keeper
    labels: Labels
    judge: Judge
    emit: Callable[[Record], None]

    def __post_init__(self) -> None:
        self.liveness: Liveness = self.timeline.liveness

    def take(self, time: int, features: Features) -> None:
        if time <= self.labels.last_frame:
            return  # it was still open when the state was saved, and has been recalled since
        intakes, rules = self.timeline.intakes, self.watch.rules
        reported = self.missing.current(time, features, intakes)
        self.stuck.follow(time, reported, intakes, stopped=rules.is_stopped(self.stuck.hide(reported)))
        live = self.stuck.hide(self.missing.hide(self.answers.freshness.live(time, features, intakes)))
        features = self.stuck.hide(reported)
        # A label may yet show that full scale was a true reading. In an overlap the model teaches, and must not see it.
        newcomers = self.liveness.live_newcomers
        taught = {name: values[None] for name, values in (features if newcomers else reported).items()}
        frames = Frames(np.array([seconds(time)]), taught, self.liveness.generation, newcomers)
        if suspended := rules.follow(time, reported, stopped=rules.is_stopped(features)):
            self.watch.baseline.interrupt()
        prediction = self.answers.give(time, live, suspended)
        # While it is behind, its readings are older than its stamp, so a label would teach the wrong thing.
        if suspended or (self.liveness.behind and self.task.every != "message"):
            self.keeper.keep_unlearned([time], frames, [prediction])
        else:
            self.pass_on([time], frames, features, [prediction])

    def pass_on(
        self, times: Sequence[int], frames: Frames, features: Features, predictions: Sequence[Prediction | None]
    ) -> None:
        """Frames that have been answered, the last of them from `features`."""
        if self.task.virtual_sensors and not self.liveness.behind:
            for estimate in self.virtual.estimates(seconds(times[-1]), features):
                self.emit(estimate)
        learning = self.watch.learning
        self.keeper.keep(times, frames, predictions, is_scored=not learning)
        self.judge.sent(seconds(times[0]))
        self.judge.sent(seconds(times[-1]))
        if learning:
            self.labels.presume(self.task.healthy, times[-1])
            self.watch.baseline.count(times[-1], self.task)

    def may_stretch(self, first: int) -> bool:
        """Whether it is worth making a sheet of the frames from this time on."""
        return first > self.labels.last_frame and not self.liveness.behind and self.watch.knows_the_baseline

    def stretch(self, sheet: Sheet) -> Stretch | None:
        """For as many of the sheet's frames as need no special care, if any."""
        if not all(self.missing.is_whole(name, self.timeline.intakes[name]) for name in sheet.features):
            return None
        intakes = self.timeline.intakes
        watches = self.stuck.calm_frames(sheet, intakes), self.answers.freshness.calm_frames(sheet, intakes)
        answers = (
            self.answers.ahead(sheet, length)
            if (length := min(self.watch.rules.calm_frames(sheet), *watches))
            else None
        )
        return Stretch(self, sheet, answers) if answers and answers.length else None

    def follow_sheet(self, sheet: Sheet, count: int) -> None:
        """Bring the watches up to the end of a stretch."""
        self.missing.follow_sheet(sheet, count)
        self.stuck.follow_sheet(sheet, count)
        self.answers.freshness.follow_sheet(sheet, count, self.timeline.intakes)
        self.watch.rules.follow(sheet.times[count - 1], sheet.frame(count - 1), stopped=False)

    def room(self, coming: Frames) -> int:
        return 1 if self.task.virtual_sensors else self.keeper.room(coming)
