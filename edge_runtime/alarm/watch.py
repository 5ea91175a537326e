"""All that watches the machine: novelty, its baseline and its episodes, the map's rules, and the alarms."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from edge_runtime.alarm.baseline import Baseline
from edge_runtime.alarm.episodes import Episodes
from edge_runtime.alarm.familiarity import Familiarity, Judged
from edge_runtime.alarm.novelty import coverage
from edge_runtime.alarm.rules import Rules
from edge_runtime.alarm.signs import Signs
from edge_runtime.alarm.suspects import Suspects
from edge_runtime.alarm.trends import Trends
from edge_runtime.common.micros import seconds
from edge_runtime.predictor import Answer, Predictors
from edge_runtime.records import OFF, UNFAMILIAR, Event, Reason, ShowTime
from edge_runtime.sensor_map import SensorMap
from edge_runtime.status.snapshot import WatchStatus
from edge_runtime.store.ledger import Ledger
from trainer.interface import Features, Sensor
from trainer.saving import Unsaved


@dataclass
class Watch:
    """The familiarity of each frame, and the rules, the baseline and the episodes beside it. Times are microseconds."""

    _predictors: Unsaved[Predictors]
    _ledger: Unsaved[Ledger]
    rules: Rules
    baseline: Baseline
    episodes: Episodes
    trends: Trends
    suspects: Suspects
    familiarity: Familiarity
    signs: Signs

    @classmethod
    def of(
        cls, predictors: Predictors, ledger: Ledger, emit: Callable[[Event], None], hold: Callable[[Event], None]
    ) -> Watch:
        """The events that frames give go to `hold`, since they come out with those frames' predictions."""
        found = Episodes(hold), Trends(hold), Suspects(hold)
        familiarity, signs = Familiarity(predictors, *found), Signs.of(ledger.alarms, hold)
        return cls(predictors, ledger, Rules(emit), Baseline(ledger, emit), *found, familiarity, signs)

    def configure(self, sensor_map: SensorMap, sensors: Mapping[str, Sensor], classes: Sequence[str]) -> None:
        self._task, self._sensors = sensor_map.task, sensors
        self.rules.configure(self._task, sensors)
        self.familiarity.configure(self._task, sensors, self._task.meanings(classes)["healthy"])
        self.signs.configure(sensor_map, classes)

    @property
    def learning(self) -> bool:
        return self.baseline.under_way(self._task)

    @property
    def knows_the_baseline(self) -> bool:
        """A predictor that has seen little of it would call much that is normal unfamiliar, and an old normal well."""
        serving, mostly = self._predictors.serving, self.baseline.mostly
        made = serving.exported.stamp if serving and not self._predictors.pinned else None
        return not self.learning and (made is None or mostly is None or made >= mostly)

    def judge(
        self, times: list[int], answer: Answer, features: Features, names: Sequence[str], lacks_watched: bool
    ) -> Judged:
        """As `Familiarity.judge`, but no frame is watched once what has shown a standing alarm is gone."""
        judged = self.familiarity.judge(times, answer, features, names, lacks_watched)
        if self.signs.abnormal.is_out_of_sight(times[0], partial(self.familiarity.still_watched, features)):
            return judged._replace(findings=[each._replace(is_watched=False) for each in judged.findings])
        return judged

    def rest(self, time: int, reason: Reason) -> None:
        """The frames from this time on are not judged. A stop repairs nothing, so an episode outlasts it."""
        if reason != "stopped":
            self.episodes.end(time)
        self.familiarity.interrupt()

    def lose_frames(self, time: int) -> None:
        """None will come until a sensor reports. During a silence that is no reason for an alarm."""
        self.signs.blindness.lose_frames(max(time, self.rules.silent_until or time))

    def silence(self, time: int, until: int | None) -> None:
        self.rules.silence(time, until)
        if self.signs.blindness.has_no_frames:
            self.lose_frames(time)

    def learn_baseline_again(self, time: int) -> None:
        self.baseline.begin(seconds(time))
        self.familiarity.forget(time)
        self.signs.forget(time)

    def interrupt(self) -> None:
        """After a gap in the frames."""
        self.familiarity.interrupt()
        self.baseline.interrupt()
        self.rules.interrupt()

    def status(self, classes: Sequence[str], members: Collection[str], show: ShowTime) -> WatchStatus:
        task, serving, until = self._task, self._predictors.serving, self.rules.silent_until
        learned = self._predictors.known
        waiting = set(self._ledger.lessons.names()) - learned  # which the next predictor will have
        borrowed = self._predictors.only_borrowed | waiting
        return {
            **task.meanings(classes),
            "unlabelled": [name for name in classes if name not in learned | borrowed],
            "carried": [name for name in classes if name in borrowed],
            "also_predicts": [UNFAMILIAR] * task.predicts_unfamiliar + [OFF] * bool(task.running),
            **coverage(None if self.learning else serving, [self._sensors[x] for x in self._sensors if x in members]),
            "baseline": self.baseline.status(task),
            "alarms": self.signs.alarms.listed(show),
            "episodes": self.episodes.listed(self._ledger, show),
            "trends": self.trends.listed(show),
            "suspects": list(self.suspects.channels.values()),
            "limits": self.rules.limits(show),
            "unknown_features": self.rules.unknown_features,
            "silent_until": None if until is None else show(seconds(until)),
        }
