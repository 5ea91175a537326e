"""How familiar each frame is: which of the predictor's references it is held against, and what follows from that."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import repeat
from typing import NamedTuple

import numpy as np

from edge_runtime.alarm.comparison import Comparison
from edge_runtime.alarm.episodes import Episodes
from edge_runtime.alarm.novelty import Novelty, successors, twins_of
from edge_runtime.alarm.resemblance import Resemblance
from edge_runtime.alarm.suspects import Suspects
from edge_runtime.alarm.trends import BATCHES, Trends
from edge_runtime.common.runs import runs
from edge_runtime.predictor import Answer, Predictor, Predictors
from edge_runtime.predictor.session import ABSENT
from edge_runtime.records import Reason, Standing
from edge_runtime.sensor_map.task import TaskSettings
from edge_runtime.status.alarms import Trend
from trainer.interface import Features, Sensor
from trainer.novelty.following import DRIFTED, JUDGED, OUTSIDE, Batch, Followed
from trainer.novelty.reference import LEARNED, NEWCOMERS_LEVEL, OVERLAP
from trainer.saving import Unsaved

DIGITS = 1e4  # A novelty is published with four decimals, and judged as it is published.


class Finding(NamedTuple):
    """What the checks on an answer need to know of a frame's novelty."""

    is_unfamiliar: bool = False  # against the healthy frames, if its class is healthy
    is_watched: bool = True  # whether a fault that nobody has taught would make it so
    is_like_lesson: bool = False  # whether it is unfamiliar, and yet like what another machine has taught of its class
    doubt: Reason | None = None  # why it cannot be called familiar, although it is not unfamiliar


_FINDINGS = {JUDGED: Finding(), OUTSIDE: Finding(doubt="outside"), DRIFTED: Finding(doubt="drifted")}


class Departure(NamedTuple):
    """How far a frame is from healthy ones. That of a named fault is not its published novelty."""

    novelty: float
    channels: Callable[[], dict[str, Standing]]  # that stand out


class Noticed(NamedTuple):
    """What alarms need to know of some frames, by their times."""

    departures: dict[int, Departure]  # of those that are unfamiliar, or have no healthy class
    trends: dict[int, tuple[int, list[Trend]]]  # at the end of a piece: its frames, and all the trends


NOTHING_NOTICED = Noticed({}, {})


class Judged(NamedTuple):
    """The first two have an item for each frame."""

    novelties: list[float | None]
    findings: list[Finding]
    noticed: Noticed


class _Served:
    """What a predictor judges. It is looked up once, since each frame needs it."""

    def __init__(self, predictor: Predictor | None) -> None:
        self.predictor = predictor
        self.healthy_reference = predictor.healthy_reference if predictor else None
        self.knows_one_class = predictor is not None and predictor.knows_one_class
        self.watched = predictor.watched if predictor else set()
        self.twins = twins_of(predictor) if predictor else {}
        self.established = set(predictor.session.listed("novelty_features") if predictor else ())  # without newcomers
        #: Whether it is of a method that judges novelty, although this one may have had too few frames for that.
        self.should_judge = predictor is not None and predictor.exported.judges_novelty


@dataclass
class Familiarity:
    """Gives each answered frame its novelty, and tells the episodes and the trends of it. Times are microseconds.

    A healthy frame is compared with the healthy ones. A spell of a fault is compared with all that was learned, and so
    is every frame where no class is healthy.
    """

    _predictors: Unsaved[Predictors]
    _episodes: Unsaved[Episodes]
    _trends: Unsaved[Trends]
    _suspects: Unsaved[Suspects]
    _novelty: Novelty = field(default_factory=Novelty)
    _fault_novelty: Novelty = field(default_factory=Novelty)
    _in_fault: bool = False

    def __post_init__(self) -> None:
        self._resemblance, self._last_served = Resemblance(self._predictors), _Served(None)

    def configure(self, task: TaskSettings, sensors: Mapping[str, Sensor], healthy: Collection[str]) -> None:
        self._task, self._sensors, self._healthy = task, sensors, healthy

    @property
    def _served(self) -> _Served:
        if self._predictors.serving is not self._last_served.predictor:
            self._last_served = _Served(self._predictors.serving)
        return self._last_served

    @property
    def knows_one_class(self) -> bool:
        return self._served.knows_one_class

    def watches(self, sensor: str) -> bool:
        """Whether the served predictor would notice an untaught fault in it. One that judges no novelty is excused."""
        watched = self._served.watched
        return not watched or not watched.isdisjoint(self._sensors[sensor].features)

    def still_watched(self, live: Collection[str], features: list[str]) -> list[str]:
        """Those of these features and of their successors in which a fault would be noticed, with the live sensors."""
        served = self._served
        heirs = successors(served.twins, self._sensors.values())
        own = [*features, *(heirs[each][0] for each in features if each in heirs)]
        read = {feature for name in live for feature in self._sensors[name].features}
        return [each for each in own if not served.watched or (each in served.watched and each in read)]

    def judge(
        self, times: list[int], answer: Answer, features: Features, names: Sequence[str], lacks_watched: bool
    ) -> Judged:
        """For frames that all lack the same inputs, and were given these classes.

        `lacks_watched` says that a channel by which novelty is judged is among those inputs.
        """
        judged, references = Judged([], [], Noticed({}, {})), self._references(answer, features, lacks_watched)
        for (kind, is_healthy), run in runs(zip(references, [name in self._healthy for name in names], strict=False)):
            own = features if run.stop - run.start == len(times) else {x: features[x][run] for x in features}
            can_judge = self._novelty.turn_to(self._served.predictor, part := answer.only(run), kind)
            follower = self._follower(part, kind, is_healthy, can_judge)
            if follower is None:
                judged.novelties.extend(repeat(None, run.stop - run.start))
                judged.findings.extend(repeat(Finding(is_watched=self._may_go_unjudged(answer)), run.stop - run.start))
            else:
                comparison = follower.compare(part, own, self._sensors)
                self._follow(times[run], follower, comparison, names[run], lacks_watched, judged)
            if can_judge and self._in_fault:
                self._hold_against_healthy(times[run], self._novelty.compare(part, own, self._sensors), judged.noticed)
        return judged

    def _references(self, answer: Answer, features: Features, lacks_watched: bool) -> list[str | None]:
        """For each frame, the kind of reference that it is held against if it is healthy."""
        kinds = [self._served.healthy_reference if self._healthy else LEARNED] * len(answer.probabilities)
        if (novelty := answer.outputs.get(f"{OVERLAP}novelty")) is None:
            return kinds
        if lacks_watched:
            return [OVERLAP] * len(kinds)
        # A newcomer is unfamiliar only where the old sensors read as earlier in the overlap. Otherwise it is the load
        # that is new to it.
        [strange] = (novelty[:, 0].astype(np.float64) * self._task.sensitivity >= NEWCOMERS_LEVEL).nonzero()
        if len(strange):
            established = self._served.established
            old = {x: features[x][strange] for x in features if not established.isdisjoint(self._sensors[x].features)}
            if old and (alone := self._predictors.answer(old)):
                is_usual = (alone.outputs[f"{OVERLAP}novelty"][:, 0] < 1) & ~alone.outputs[ABSENT].all(axis=1)
                for frame in strange[is_usual].tolist():
                    kinds[frame] = OVERLAP
        return kinds

    def _follower(self, answer: Answer, kind: str | None, is_healthy: bool, can_judge: bool) -> Novelty | None:
        """The one that takes the next frames, or None if their novelty cannot be said."""
        predictor = self._served.predictor
        was_in_fault, self._in_fault = self._in_fault, kind != LEARNED and not is_healthy
        if not self._in_fault:
            return self._novelty if can_judge else None
        if not was_in_fault:
            self._fault_novelty.forget()
        return self._fault_novelty if self._fault_novelty.turn_to(predictor, answer, LEARNED) else None

    def _may_go_unjudged(self, answer: Answer) -> bool:
        served = self._served
        return not (
            served.should_judge or "novelty" in answer.outputs or (self._task.baseline and served.knows_one_class)
        )

    def _follow(
        self,
        times: list[int],
        follower: Novelty,
        comparison: Comparison,
        names: Sequence[str],
        lacks_watched: bool,
        into: Judged,
    ) -> None:
        followed, features = follower.follow(comparison, self._task.sensitivity), comparison.features
        novelties = [round(each * DIGITS) / DIGITS for each in followed.novelties]
        findings = [_FINDINGS[each] for each in followed.doubts]
        # The newcomers may have taken over from an old sensor before the predictor that watches them has come.
        for name in (each for each in features if not self.watches(each)) if lacks_watched else ():
            for frame in np.flatnonzero(~np.isnan(features[name]).all(axis=1)).tolist():
                findings[frame] = Finding(is_watched=False)
        batches = {each.frame: each for each in followed.batches} if follower is self._novelty else {}
        is_quiet = not self._episodes.under_way and max(novelties) < 1
        for frame in batches if is_quiet else range(len(times)):
            time = times[frame]
            self._episodes.follow(time, novelties[frame], partial(self._explain, time, comparison, followed, frame))
            if frame in batches:
                self._end_batch(time, batches[frame], comparison, into.noticed)
            if novelties[frame] >= 1:
                is_like_lesson = self._resemblance.is_like_lesson(names[frame], features, self._sensors, frame)
                findings[frame] = Finding(True, findings[frame].is_watched, is_like_lesson)
                standing_out = partial(comparison.standing_out, followed, frame)
                into.noticed.departures[time] = Departure(novelties[frame], standing_out)
        into.novelties.extend(novelties)
        into.findings.extend(findings)

    def _end_batch(self, time: int, batch: Batch, comparison: Comparison, noticed: Noticed) -> None:
        if (begun := self._trends.follow(time, batch, self._novelty, comparison)) is not None:
            noticed.trends[time] = BATCHES * comparison.view.rules.batch, self._trends.present()
        if begun:
            self._suspects.note(time, begun, comparison.expected(batch.frame))
        self._suspects.review(batch.deviation, comparison.view, self._trends.channels)

    def _hold_against_healthy(self, times: list[int], comparison: Comparison, noticed: Noticed) -> None:
        """A fault that has been named is familiar, and yet its alarm has to say how large it is, and where."""
        novelties = (comparison.compared.novelty[:, 0].astype(np.float64) * self._task.sensitivity).round(2).tolist()
        for frame, time in enumerate(times):
            noticed.departures[time] = Departure(novelties[frame], partial(comparison.standing_out, None, frame))

    def _explain(self, time: int, comparison: Comparison, followed: Followed, frame: int) -> dict[str, Standing]:
        """The channels that stand out at the start of an episode."""
        self._suspects.note(time, comparison.causes(followed, frame), comparison.expected(frame))
        return comparison.standing_out(followed, frame)

    def forget(self, time: int) -> None:
        """What is normal will be learned again."""
        self._novelty.forget()
        self._trends.forget(time)
        self._suspects.channels.clear()

    def interrupt(self) -> None:
        """Some frames were not judged, so the next one has no past."""
        self._novelty.interrupt()
        self._in_fault = False
