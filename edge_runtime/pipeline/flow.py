"""A frame's way: past the watches on its channels and the map's rules to an answer, and then to be kept."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from edge_runtime.alarm.watch import Watch
from edge_runtime.answer.answers import Answers
from edge_runtime.frames.block import FrameBlock
from edge_runtime.frames.channels import Channels, ScreenedBlock
from edge_runtime.handover.verdict import Judge
from edge_runtime.labels.labels import Labels
from edge_runtime.pipeline.keeper import Keeper
from edge_runtime.predictor.virtual import VirtualSensors
from edge_runtime.readings.liveness import Liveness
from edge_runtime.records import Record
from edge_runtime.sensor_map.task import TaskSettings
from trainer.interface import Frames


@dataclass
class Flow:
    """Takes each block of frames through the pipeline, in parts. Times are microseconds.

    Within a part nothing changes but the readings: not the predictor, the missing channels, the state of a rule or
    the labels. So its frames are answered together, and give just what they would give one by one.
    """

    task: TaskSettings
    liveness: Liveness
    channels: Channels
    watch: Watch
    answers: Answers
    virtual: VirtualSensors
    keeper: Keeper
    labels: Labels
    judge: Judge
    emit: Callable[[Record], None]

    def take(self, block: FrameBlock) -> Iterator[int]:
        """After each part it yields the number of frames done, so that labels and the learner can have their turn."""
        # A frame that was still open when the state was saved has been recalled from the store since.
        if start := bisect_right(block.times, self.labels.last_frame) if block.sensors else len(block.times):
            yield start
        screened = ScreenedBlock(block, self.channels)
        while start < len(block.times):
            screened.reach(start)
            if (stop := self._end_of_part(block, screened, start)) > start:
                self._take_part(block, screened, slice(start, stop))
                yield (start := stop)

    def _end_of_part(self, block: FrameBlock, screened: ScreenedBlock, start: int) -> int:
        """It is `start` itself if that very frame shows a channel to be stuck, or to be so no longer."""
        rules, times = self.watch.rules, block.times
        stopped = rules.is_stopped(screened.trusted, start)
        stop = min(block.next_scheduled, bisect_right(times, self.labels.due, start + 1))
        if stop > start + 1 and not self._goes_singly(times[start], screened, start, stopped):
            stop = rules.end_of_spell(times, screened.reported, screened.trusted, slice(start, stop))
            if not (stopped or rules.silent_until is not None or self._is_behind):
                coming = self._for_the_learner(block, screened, slice(start, stop))
                stop = min(stop, start + self.keeper.look_ahead(coming))
        else:
            stop = start + 1
        screened.search(start, stop, stopped)
        return min(stop, block.next_scheduled)

    def _goes_singly(self, time: int, screened: ScreenedBlock, place: int, stopped: bool) -> bool:
        """Whether something has to follow this frame at once: the handover test, an estimate or a label."""
        if self.liveness.newcomers or stopped:
            return bool(self.liveness.newcomers)
        # If a stuck channel says that the machine stands still, that counts from the frame in which it moves again.
        may_stop = self.watch.rules.is_stopped(screened.reported, place)
        return may_stop or self.task.virtual_sensors or self.watch.learning or self.keeper.takes_singly(time)

    @property
    def _is_behind(self) -> bool:
        """The readings are then older than the frame, so a label would teach the wrong thing."""
        return bool(self.liveness.behind) and self.task.every != "message"

    def _take_part(self, block: FrameBlock, screened: ScreenedBlock, part: slice) -> None:
        rules, times = self.watch.rules, block.times[part]
        if suspended := rules.follow(times[0], screened.reported, part, rules.is_stopped(screened.trusted, part.start)):
            self.watch.baseline.interrupt()
        self.watch.signs.limits.begin(times[0], rules.states)
        predictions = self.answers.give(times, screened.live, part, suspended)
        frames = self._for_the_learner(block, screened, part)
        if suspended or self._is_behind:
            self.keeper.keep_unlearned(times, frames, predictions)
            return
        if self.task.virtual_sensors and not self.liveness.behind:
            for estimate in self.virtual.estimates(block.stamps.item(part.start), screened.trusted, part.start):
                self.emit(estimate)
        learning = self.watch.learning
        self.keeper.keep(times, frames, predictions, is_scored=not learning)
        self.judge.sent(frames.stamps.item(0), frames.stamps.item(-1))
        if learning:
            self.labels.presume(self.task.healthy, times[0])
            self.watch.baseline.count(times[0], self.task)

    def _for_the_learner(self, block: FrameBlock, screened: ScreenedBlock, part: slice) -> Frames:
        """With the stuck channels, since a label may yet show that they read true. Not so while the model teaches."""
        newcomers = self.liveness.live_newcomers
        features = screened.trusted if newcomers else screened.reported
        own = {name: values[part] for name, values in features.items()}
        return Frames(block.stamps[part], own, self.liveness.generation, newcomers)
