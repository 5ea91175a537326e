"""All that raises an alarm with no label for it: novelty, its baseline and its episodes, and the map's rules."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from edge_runtime.common.micros import seconds
from edge_runtime.ledger import Ledger
from edge_runtime.pipeline.baseline import Baseline
from edge_runtime.pipeline.episodes import Episodes
from edge_runtime.pipeline.novelty import Novelty, coverage
from edge_runtime.pipeline.resemblance import Resemblance
from edge_runtime.pipeline.rules import Rules
from edge_runtime.predictor import Answer, Predictors
from edge_runtime.records import OFF, UNFAMILIAR, UNKNOWN, Event, ShowTime
from edge_runtime.sensor_map.task import TaskSettings
from edge_runtime.status.faults import meanings
from edge_runtime.status.snapshot import WatchStatus
from trainer.interface import Features, Sensor, State


class Watch:
    """Times are microseconds."""

    def __init__(
        self, task: TaskSettings, predictors: Predictors, ledger: Ledger, emit: Callable[[Event], None]
    ) -> None:
        self.rules, self.baseline, self.episodes = Rules(emit), Baseline(ledger, emit), Episodes(emit)
        self.novelty: float | None = None  # of the newest frame
        self._task, self._predictors, self._ledger, self._novelty = task, predictors, ledger, Novelty()
        self._sensors: Mapping[str, Sensor] = {}
        self._resemblance = Resemblance(predictors)

    def configure(self, task: TaskSettings, sensors: Mapping[str, Sensor]) -> None:
        self._task, self._sensors = task, sensors
        self.rules.configure(task, sensors)

    @property
    def learning(self) -> bool:
        return self.baseline.under_way(self._task)

    @property
    def knows_the_baseline(self) -> bool:
        """A predictor that has seen little of it would call much that is normal unfamiliar, and an old normal well."""
        serving, mostly = self._predictors.serving, self.baseline.mostly
        made = serving.frozen.stamp if serving and not self._predictors.pinned else None
        return not self.learning and (made is None or mostly is None or made >= mostly)

    def judge(self, time: int, answer: Answer | None, features: Features, stuck: bool = False) -> str | None:
        """What is predicted in place of the answer's class, if anything."""
        serving = self._predictors.serving
        novelty = self._novelty.follow(serving, answer)
        self.novelty = None if novelty is None else round(novelty * self._task.sensitivity, 4)
        if answer is None:
            return None
        only_healthy = self._knows_one_class
        if self.novelty is None:  # with none of the readings that would show it, nothing is known
            blind = self._withholds() if "novelty" in answer.outputs else self._task.baseline and only_healthy
            return UNKNOWN if blind else None
        self.episodes.follow(time, self.novelty, partial(self._novelty.standing_out, answer, features, self._sensors))
        if self.novelty >= 1:
            withheld = self._withholds()
            return withheld and (self._resemblance.name(answer, features, self._sensors) or withheld)
        # No example of a fault can show whether a channel that is stuck would have told it.
        return UNKNOWN if stuck and only_healthy else None

    @property
    def _knows_one_class(self) -> bool:
        """From this machine. What another has taught says too little of what else may happen here."""
        serving = self._predictors.serving
        return serving is not None and len(set(serving.known or ()).difference(serving.frozen.carried)) == 1

    def _withholds(self) -> str | None:
        task = self._task
        if task.unfamiliar:
            return UNKNOWN if task.unfamiliar == "unknown" else None
        if not task.classes:
            return UNFAMILIAR
        return UNKNOWN if task.threshold or self._knows_one_class else None

    def rest(self, time: int) -> None:
        """This frame is not judged."""
        self.novelty = None
        self.episodes.end(time)
        self._novelty.interrupt()

    def interrupt(self) -> None:
        """After a gap in the frames."""
        self._novelty.interrupt()
        self.baseline.interrupt()
        self.rules.interrupt()

    def status(self, classes: Sequence[str], members: Collection[str], show: ShowTime) -> WatchStatus:
        task, serving, until = self._task, self._predictors.serving, self.rules.silent_until
        known = classes if serving and serving.known is None else serving.known or () if serving else ()
        learned = {task.renamed.get(name, name) for name in known}
        carried = {task.renamed.get(name, name) for name in (serving.frozen.carried if serving else ())}
        carried |= set(self._ledger.lessons.names()) - learned  # which the next predictor will have
        return {
            **meanings(classes, task.faults, task.first_classes),
            "unlabelled": [name for name in classes if name not in learned | carried],
            "carried": [name for name in classes if name in carried],
            "also_predicts": [UNFAMILIAR] * (self._withholds() == UNFAMILIAR) + [OFF] * bool(task.running),
            **coverage(None if self.learning else serving, [self._sensors[x] for x in self._sensors if x in members]),
            "baseline": self.baseline.status(task),
            "episodes": self.episodes.listed(self._ledger, show),
            "limits": self.rules.limits(show),
            "unknown_features": self.rules.unknown_features,
            "silent_until": None if until is None else show(seconds(until)),
        }

    def state(self) -> State:
        own = {"rules": self.rules.as_json(), "baseline": self.baseline.as_json(), "episodes": self.episodes.state()}
        return State.join({"own": State({}, own | {"novelty": self.novelty}), "novelty": self._novelty.state()})

    def restore(self, state: State) -> None:
        own = state.meta["own"]
        self.rules.load_json(own["rules"])
        self.baseline.load_json(own["baseline"])
        self.episodes.restore(own["episodes"])
        self.novelty = own["novelty"]
        self._novelty.restore(state.part("novelty"))
