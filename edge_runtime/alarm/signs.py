"""Takes each frame and its prediction to all that can raise an alarm."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from edge_runtime.alarm.abnormal import Abnormal
from edge_runtime.alarm.alarms import Alarms
from edge_runtime.alarm.baseline import LONGEST_STEP
from edge_runtime.alarm.blindness import Blindness
from edge_runtime.alarm.familiarity import Noticed
from edge_runtime.alarm.limit_signs import LimitSigns
from edge_runtime.alarm.trend_signs import TrendSigns
from edge_runtime.common.micros import LONG_AGO, micros
from edge_runtime.records import UNKNOWN, Event, Prediction
from edge_runtime.sensor_map import SensorMap
from edge_runtime.store.ledger.alarms import AlarmBook

FORECAST_PIECE = 2  # pieces of the trends. A longer one more surely holds the worst load.
#: By default an answer may be lacking for so many frames, but for no less and no more than these seconds.
BLIND_FRAMES, BLIND_SECONDS = 60, (600, 6 * 3600)


def _blind_after(sensor_map: SensorMap) -> float:
    """After a start, the slowest sensor needs up to its timeout to report."""
    task, (least, most) = sensor_map.task, BLIND_SECONDS
    timeouts = [each.timeout for each in sensor_map.sensors.values() if math.isfinite(each.timeout)]
    frames = 0 if task.every == "message" else min(BLIND_FRAMES * task.every, most)
    return task.blind_after or max(least, frames, *timeouts)


def _says_something(prediction: Prediction) -> bool:
    """Although it is not the model's own class."""
    return prediction.unfamiliar or (prediction.reason == "held" and prediction.prediction != UNKNOWN)


@dataclass
class Signs:
    """It gives the same for a block of frames as one by one. Times are microseconds."""

    alarms: Alarms
    abnormal: Abnormal
    limits: LimitSigns
    trends: TrendSigns
    blindness: Blindness
    last: int = LONG_AGO  # the newest frame
    _piece: int = 0  # frames, once the trends have said how long theirs are

    @classmethod
    def of(cls, book: AlarmBook, emit: Callable[[Event], None]) -> Signs:
        alarms = Alarms(book, emit)
        limits = LimitSigns(alarms)
        return cls(alarms, Abnormal(alarms), limits, TrendSigns(alarms, limits), Blindness(alarms))

    def configure(self, sensor_map: SensorMap, classes: Collection[str]) -> None:
        task = sensor_map.task
        self._longest_step = micros(LONGEST_STEP if task.every == "message" else task.every)
        self._has_baseline = task.baseline is not None
        self.abnormal.configure(task, classes)
        self.blindness.configure(micros(_blind_after(sensor_map)))

    @property
    def due(self) -> int:
        """When `advance` has something to do."""
        return min(self.alarms.due, self.blindness.due)

    def advance(self, time: int, silent_sensors: Sequence[str]) -> None:
        self.alarms.advance(time)
        self.blindness.advance(time, silent_sensors)

    def follow(
        self,
        times: Sequence[int],
        predictions: Sequence[Prediction | None],
        names: Iterable[str | None],
        noticed: Noticed,
        unread: Sequence[str],
        is_learning: bool,
    ) -> None:
        """For the next frames of those that `limits` has begun.

        `names` are the model's own classes for them, and `unread` has the channels that they lack.
        """
        blindness = self.blindness
        blindness.resume_frames(times[0])
        for time, prediction, name in zip(times, predictions, names, strict=False):
            step, self.last = min(time - self.last, self._longest_step), time
            if self.alarms.due < time:
                self.alarms.advance(time)
            if prediction:
                self.abnormal.follow(time, step, prediction, name, noticed.departures.get(time))
            if self.limits.states and self.limits.follow(time, step, self._piece):
                self.trends.review(time)
            if time in noticed.trends:
                frames, trends = noticed.trends[time]
                self._piece = FORECAST_PIECE * frames
                self.trends.take(time, trends)
            reason = prediction.reason if prediction else "untrained"
            if reason is None or (prediction and _says_something(prediction)):
                blindness.count_answer(time, step)
            elif reason in ("stopped", "silenced") or is_learning or not (prediction or self._has_baseline):
                blindness.count_rest(time, step)
            else:
                blindness.count_blind(time, step, reason, unread)

    def forget(self, time: int) -> None:
        """A person has said that the machine is healthy, and what is normal will be learned again."""
        self.abnormal.end(time)
        self.trends.take(time, ())
