"""What the live readings of a frame can show. It is worked out once for each predictor and set of absent features."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from edge_runtime.answer.checks import Sight
from edge_runtime.answer.distinctions import Distinctions, Table
from edge_runtime.frames.missing_channels import MissingChannels
from edge_runtime.predictor import Predictor, Predictors
from edge_runtime.predictor.stand_ins import Input, inputs_of, stood_in_for
from edge_runtime.readings.liveness import Liveness
from edge_runtime.records import Event, Outcome
from edge_runtime.sensor_map.task import TaskSettings
from edge_runtime.status.handover import classes_by_state
from edge_runtime.status.snapshot import SightStatus, Verdict
from trainer.interface import Handover, Sensor, State
from trainer.layout import Bools

KEPT = 256  # findings, each for one set of absent features


class Seen(NamedTuple):
    """A frame's `Sight`, and what lies behind it."""

    sight: Sight = Sight()
    lacks_watched: bool = False  # whether a channel that novelty is judged by is absent, with a stand-in or without
    unread: tuple[str, ...] = ()  # the channels that keep a healthy class from being published
    table: Table = Table()


class Sights:
    """Finds and remembers what is `Seen`. `standing` gives the verdict on a handover while that is ready."""

    def __init__(
        self,
        predictors: Predictors,
        liveness: Liveness,
        missing: MissingChannels,
        standing: Callable[[], Verdict | None],
    ) -> None:
        self.distinctions = Distinctions(predictors, liveness)
        self.newest = Seen()
        self._predictors, self._liveness, self._missing = predictors, liveness, missing
        self._standing = standing
        self._subject: tuple[object, ...] = ()  # what the findings are about
        self._found: dict[bytes, Seen] = {}

    def configure(self, task: TaskSettings, healthy: Collection[str], sensors: Mapping[str, Sensor]) -> None:
        self._healthy, self._given_up, self._sensors, self._subject = healthy, task.give_up, sensors, ()
        self.distinctions.configure(task, healthy, sensors)

    def follow(self, event: Event, evidence: Handover | None) -> None:
        """`evidence` is the newest result of the handover test."""
        self.distinctions.follow(event, evidence, self.newest.table)
        self._subject = ()

    def score(self, outcome: Outcome) -> None:
        if self.distinctions.unproven.score(outcome):
            self._subject = ()

    def of(self, absent: Bools | None) -> Seen:
        """For a frame in which these inputs of the served predictor are absent. None for a method with no predictor."""
        serving = self._predictors.serving
        if serving is None or absent is None:
            return Seen()
        subject = serving.session, self._predictors.classes, self._let_go()
        if subject != self._subject or len(self._found) >= KEPT:
            self._subject, self._found = subject, {}
        if (key := absent.tobytes()) not in self._found:
            table = self.distinctions.table(serving, absent, self._missing.features)
            self._found[key] = self._look(serving, absent, table)
        self.newest = self._found[key]
        return self.newest

    def _let_go(self) -> tuple[list[str], list[str]]:
        """The sensors that are safe to unplug, and the classes that the others have been tested on without them."""
        verdict = self._standing()
        return (verdict["unplug"], classes_by_state(verdict)["ready"]) if verdict else ([], [])

    def of_nothing(self) -> Sight:
        """For a frame that has none of the predictor's inputs."""
        if serving := self._predictors.serving:
            self.newest = self._look(
                serving, np.ones(len(serving.session.metadata("features")), bool), self.newest.table
            )
        return Sight(self.newest.sight.lacking or "missing")

    def _look(self, serving: Predictor, absent: Bools, table: Table) -> Seen:
        features, watched = serving.session.metadata("features"), set(serving.session.listed("novelty_features"))
        inputs = list(inputs_of(serving, self._sensors.values())) if absent.any() else []
        gone = [each for each in inputs if absent[each.columns].all()]
        live = [each for each in inputs if not absent[each.columns].all()]
        is_healthy = np.isin(self._predictors.names(serving), list(self._healthy))

        def is_watched(channel: Input) -> bool:
            return any(features[column] in watched for column in channel.columns)

        vouches = self._healthy or serving.knows_one_class
        unplugged, proved = self._let_go()
        if gone and all(each.sensor in unplugged for each in gone):  # The test is better evidence than the examples.
            table = table.without(
                set(proved) - {name for pair in self.distinctions.unproven.teachers_confuse for name in pair}
            )
        needed = [each for each in gone if vouches and self._is_needed(each.sensor, is_watched(each))]
        unread = [each for each in needed if not stood_in_for(serving, each, live, is_healthy)]
        frozen = all(features[each.columns[0]] in self._missing.stuck.features for each in unread)
        sight = Sight(None if not unread else "frozen" if frozen else "missing", table.withheld)
        names = tuple(f"{each.sensor}.{each.name}".removesuffix(".") for each in unread if self._healthy)
        return Seen(sight, any(map(is_watched, gone)), names, table)

    def _is_needed(self, sensor: str, is_watched: bool) -> bool:
        liveness, expected = self._liveness, self.distinctions.expected
        if sensor in liveness.newcomers:
            return is_watched
        if sensor in self._let_go()[0] or expected.is_released(sensor):
            return False
        return sensor in (*liveness.members, *expected.kept) or (is_watched and not liveness.knows(sensor))

    def status(self, classes: Sequence[str], reported_untested: Collection[str]) -> SightStatus:
        """`reported_untested` is the learner's own list."""
        table, unproven, online = self.newest.table, self.distinctions.unproven, self._liveness.online
        confused, doubted = table.indistinguishable(self._healthy).difference(self._given_up), unproven.classes(online)
        untested = {*table.unseen, *unproven.carried(online), *reported_untested}
        return {
            "unread": list(self.newest.unread),
            "indistinguishable": [name for name in classes if name in confused],
            "unproven": [name for name in classes if name in doubted],
            "untested": [name for name in classes if name in untested],
        }

    def state(self) -> State:
        return self.distinctions.state(self.newest.table)

    def restore(self, state: State) -> None:
        self.newest, self._subject = Seen(table=self.distinctions.restore(state)), ()
