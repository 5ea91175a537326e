"""All that raises an alarm with no label for it: novelty, its baseline and its episodes, and the map's rules."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import numpy as np

from edge_runtime.alarm.baseline import Baseline
from edge_runtime.alarm.episodes import Episodes
from edge_runtime.alarm.novelty import Novelty, coverage
from edge_runtime.alarm.resemblance import Resemblance
from edge_runtime.alarm.rules import Rules
from edge_runtime.common.micros import seconds
from edge_runtime.predictor import Answer, Predictor, Predictors
from edge_runtime.records import OFF, UNFAMILIAR, Event, ShowTime
from edge_runtime.sensor_map.task import TaskSettings
from edge_runtime.status.snapshot import WatchStatus
from edge_runtime.store.ledger import Ledger
from trainer.interface import Features, Sensor, State
from trainer.novelty.reference import LEARNED, NEWCOMERS_LEVEL, OVERLAP
from trainer.saving import restore, snapshot


class _Served:
    """What a predictor judges. It is looked up once, since each frame needs it."""

    def __init__(self, predictor: Predictor | None) -> None:
        self.predictor = predictor
        self.healthy_reference = predictor.healthy_reference if predictor else None
        self.knows_one_class = predictor is not None and predictor.knows_one_class
        self.watched = predictor.watched if predictor else set()
        self.established = set(predictor.session.listed("novelty_features") if predictor else ())  # without newcomers
        #: Whether it is of a method that judges novelty, although this one may have had too few frames for that.
        self.should_judge = predictor is not None and predictor.exported.judges_novelty


class Watch:
    """The novelty of each frame, and the rules, the baseline and the episodes beside it. Times are microseconds."""

    def __init__(
        self, task: TaskSettings, predictors: Predictors, ledger: Ledger, emit: Callable[[Event], None]
    ) -> None:
        self.rules, self.baseline, self.episodes = Rules(emit), Baseline(ledger, emit), Episodes(emit)
        self.novelty: float | None = None  # of the newest frame
        self.is_watched = True  # whether a fault that nobody has taught would raise that
        self._task, self._predictors, self._ledger = task, predictors, ledger
        # A healthy frame is compared with the healthy ones. Where no class is healthy, each is compared with all.
        self._novelty = Novelty()
        self._fault_novelty = Novelty()  # So is a spell of a fault.
        self._in_fault = False
        self._sensors: Mapping[str, Sensor] = {}
        self._resemblance = Resemblance(predictors)
        self._served = _Served(None)

    def configure(self, task: TaskSettings, sensors: Mapping[str, Sensor], has_healthy_class: bool) -> None:
        self._task, self._sensors, self._has_healthy_class = task, sensors, has_healthy_class
        self.rules.configure(task, sensors)

    @property
    def learning(self) -> bool:
        return self.baseline.under_way(self._task)

    @property
    def knows_the_baseline(self) -> bool:
        """A predictor that has seen little of it would call much that is normal unfamiliar, and an old normal well."""
        serving, mostly = self._predictors.serving, self.baseline.mostly
        made = serving.exported.stamp if serving and not self._predictors.pinned else None
        return not self.learning and (made is None or mostly is None or made >= mostly)

    def calm_frames(self, block: Answer, count: int) -> int:
        """How many of these frames pass before a newcomer may be unfamiliar."""
        if (novelty := block.outputs.get(f"{OVERLAP}novelty")) is None:
            return count
        return int(np.flatnonzero(novelty[:, 0] * self._task.sensitivity >= NEWCOMERS_LEVEL).min(initial=count))

    def _serving(self) -> _Served:
        if self._predictors.serving is not self._served.predictor:
            self._served = _Served(self._predictors.serving)
        return self._served

    @property
    def knows_one_class(self) -> bool:
        return self._served.knows_one_class

    def begin(self, answer: Answer, frames: Callable[[int], Features], lacks_watched: bool) -> None:
        """`judge` is then called for the answer's frame, or for each of its frames. `frames` gives one by its place."""
        served = self._serving()
        self._answer, self._frames = answer, frames
        kind = served.healthy_reference if self._has_healthy_class else LEARNED
        if f"{OVERLAP}novelty" in answer.outputs and (lacks_watched or self._newcomer_is_unfamiliar(answer, frames(0))):
            kind = OVERLAP
        needed = served.should_judge or "novelty" in answer.outputs or (self._task.baseline and served.knows_one_class)
        self._may_go_unjudged, self._healthy_is_apart = not needed, kind != LEARNED
        # The newcomers have taken over from an old sensor, and the predictor that watches them has not come yet.
        live = (name for name, values in frames(0).items() if not np.isnan(values).all()) if lacks_watched else ()
        self._misses_newcomers = not all(map(self.watches, live))
        self._novelty_at, self._places = self._novelty.follow(served.predictor, answer, kind), itertools.count()

    def watches(self, sensor: str) -> bool:
        """Whether the served predictor would notice an untaught fault in it. One that judges no novelty is excused."""
        watched = self._serving().watched
        return not watched or not watched.isdisjoint(self._sensors[sensor].features)

    def _newcomer_is_unfamiliar(self, answer: Answer, features: Features) -> bool:
        """Only where the old sensors read as earlier in the overlap. Otherwise it is the load that is new to it."""
        if answer.outputs[f"{OVERLAP}novelty"].item(0) * self._task.sensitivity < NEWCOMERS_LEVEL:
            return False
        old = (name for name in features if not self._served.established.isdisjoint(self._sensors[name].features))
        [alone] = self._predictors.answer([{name: features[name] for name in old}])
        return alone is not None and alone.outputs[f"{OVERLAP}novelty"].item() < 1

    def judge(self, time: int, name: str, is_healthy: bool) -> bool:
        """Set `novelty` and `is_watched` for the next frame, whose class this is.

        Returns whether the frame is unfamiliar, and yet like what another machine has taught of that class.
        """
        place, follower = next(self._places), self._novelty
        was_in_fault, self._in_fault = self._in_fault, self._healthy_is_apart and not is_healthy
        if self._in_fault:
            follower = self._fault_novelty
            if not was_in_fault:
                follower.interrupt()
            novelty = follower.follow(self._served.predictor, self._row(place), LEARNED)(0)
        else:
            novelty = self._novelty_at(place)
        self.novelty = novelty = None if novelty is None else round(novelty * self._task.sensitivity, 4)
        self.is_watched = self._may_go_unjudged if novelty is None else not self._misses_newcomers
        if novelty is None or (novelty < 1 and not self.episodes.under_way):
            return False
        answer, features = self._row(place), self._frames(place)
        self.episodes.follow(time, novelty, partial(follower.standing_out, answer, features, self._sensors))
        return novelty >= 1 and self._resemblance.is_like_lesson(name, features, self._sensors)

    def _row(self, place: int) -> Answer:
        return self._answer if self._answer.probabilities.ndim == 1 else self._answer.row(place)

    def rest(self, time: int) -> None:
        """This frame is not judged."""
        self.episodes.end(time)
        self._novelty.interrupt()
        self._in_fault = False

    def interrupt(self) -> None:
        """After a gap in the frames."""
        self._novelty.interrupt()
        self._in_fault = False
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
            "episodes": self.episodes.listed(self._ledger, show),
            "limits": self.rules.limits(show),
            "unknown_features": self.rules.unknown_features,
            "silent_until": None if until is None else show(seconds(until)),
        }

    def state(self) -> State:
        own = {"rules": self.rules.as_json()}
        parts = {"baseline": snapshot(self.baseline), "episodes": snapshot(self.episodes)}
        means = {"novelty": self._novelty.state(), "fault_novelty": self._fault_novelty.state()}
        return State.join(
            {"own": State({}, own | {"novelty": self.novelty, "in_fault": self._in_fault}), **parts, **means}
        )

    def restore(self, state: State) -> None:
        own = state.meta["own"]
        self.rules.load_json(own["rules"])
        restore(self.baseline, state.part("baseline"))
        restore(self.episodes, state.part("episodes"))
        self.novelty = own["novelty"]
        self._novelty.restore(state.part("novelty"))
        if "fault_novelty" in state.meta:
            self._in_fault = own["in_fault"]
            self._fault_novelty.restore(state.part("fault_novelty"))
