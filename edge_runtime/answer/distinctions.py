"""The table of which classes the live sensors tell apart. It comes from the examples that travel with a predictor."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from edge_runtime.handover.expected_sensors import ExpectedSensors
from edge_runtime.handover.unproven import Pair, Unproven
from edge_runtime.predictor import Predictor, Predictors
from edge_runtime.predictor.mistakes import TOLD_APART, Mistakes, Trial
from edge_runtime.readings.liveness import Liveness
from edge_runtime.records import UNKNOWN, Event, Reason
from edge_runtime.sensor_map.task import TaskSettings
from trainer.interface import Handover, Sensor, State
from trainer.layout import Bools
from trainer.saving import restore, snapshot

LOST = 1 / 3  # the growth of the `Mistakes` with which two classes are no longer told apart
NEARLY_GUESSING = 0.7  # The plain rule misses subtle signs, so it is believed only from so many `Mistakes`.
GUESSING = 0.75  # `Mistakes` from which an answer says next to nothing
FEWEST_EXAMPLES = 5  # of a fault. With fewer, one slip of the hand would silence the healthy class.


class Table(NamedTuple):
    #: For a true class and an answer that the live sensors do not tell from it, the reason.
    confused: Mapping[Pair, Reason] = MappingProxyType({})
    unseen: frozenset[str] = frozenset()  # the classes that some live sensor has not been seen on

    @property
    def withheld(self) -> dict[str, Reason]:
        return {said: reason for (_, said), reason in self.confused.items()}

    def without(self, told: set[str]) -> Table:
        """With these classes told from each other."""
        return self._replace(confused={pair: why for pair, why in self.confused.items() if not told.issuperset(pair)})

    def indistinguishable(self, healthy: Collection[str]) -> set[str]:
        """The classes that are withheld, and the faults for whose sake a healthy one is."""
        return {*self.withheld, *(true for true, said in self.confused if said in healthy)}


@dataclass
class _Saved:
    unproven: Unproven
    expected: ExpectedSensors
    table: Table = field(default_factory=Table)
    complete: State | None = None  # the last predictor that had all that it read, unless that is the newest
    complete_is_newest: bool = False


class Distinctions:
    """Two classes are not told apart if a loss of readings has made them alike, or if a fault passes for healthy."""

    def __init__(self, predictors: Predictors, liveness: Liveness) -> None:
        self.unproven, self.expected = Unproven(), ExpectedSensors(liveness)
        self._predictors, self._liveness = predictors, liveness
        # The last predictor that had all that it read. One that is refitted after a loss no longer shows what was lost.
        self._whole: Predictor | None = None

    def configure(self, task: TaskSettings, healthy: Collection[str], sensors: Mapping[str, Sensor]) -> None:
        self._task, self._healthy, self._sensors = task, healthy, sensors
        self.unproven.rename(task.renamed)

    def follow(self, event: Event, evidence: Handover | None, newest: Table) -> None:
        self.expected.follow(event)
        if event.event == "overlap_started":
            self.unproven.teachers_confuse = set(newest.confused)
        elif event.event == "generation_changed":
            joined, knows_faults = event.details["joined"], bool(set(self._faults()) - set(self._task.give_up))
            if retired := self.expected.hand_over(joined, evidence, self._sensors, knows_faults):
                served = evidence if all(map(self._predictors.uses, joined)) else None
                self.unproven.hand_over(self._liveness.generation, retired, served, self._predictors.classes)

    def _faults(self) -> list[str]:
        """The classes that the served predictor has learned, and that are not healthy."""
        if (serving := self._predictors.serving) is None:
            return []
        names = dict(zip(serving.session.metadata("classes"), self._predictors.names(serving), strict=True))
        return sorted({names[each] for each in serving.known or names if each in names} - {*self._healthy, UNKNOWN})

    def table(self, serving: Predictor, absent: Bools, missing: frozenset[str]) -> Table:
        """For a frame in which these inputs of the served predictor are `absent`. `missing` features are for good."""
        if serving.exported.examples is None or not len(serving.exported.examples.frames):
            return self._without_examples(serving, absent, missing)
        trial = self._trial(serving)
        confused: dict[Pair, Reason] = dict.fromkeys(self._lost(trial, absent), "indistinguishable")
        if self._liveness.newcomers and self._teachers_report(serving, absent, missing):
            self.unproven.teachers_confuse = set(confused)
        confused |= dict.fromkeys(self._guessed(trial, absent), "indistinguishable")
        confused |= self._not_shown_apart(trial, absent)
        spared = {UNKNOWN, *self._task.give_up}
        unseen = frozenset(name for name in trial.counts if (trial.estimated(name) & ~absent).any())
        known = {pair: why for pair, why in confused.items() if {*pair} <= {*trial.names} and pair[0] not in spared}
        return Table({pair: why for pair, why in known.items() if pair[1] != UNKNOWN}, unseen)

    def _teachers_report(self, serving: Predictor, absent: Bools, missing: frozenset[str]) -> bool:
        """Whether no old sensor is dead or overdue. Then what the readings cannot tell, they cannot teach either."""
        members, features = self._liveness.members, np.array(serving.session.metadata("features"))
        heard = {*features[~absent].tolist(), *missing}
        read = (self._sensors[name] for name in members if name in self._sensors and self._predictors.uses(name))
        return set(members) <= set(self._liveness.online) and not any(heard.isdisjoint(x.features) for x in read)

    def _trial(self, predictor: Predictor) -> Trial:
        return Trial(predictor, self._predictors.names(predictor))

    def _lost(self, trial: Trial, absent: Bools) -> set[Pair]:
        """The pairs that were told apart with the readings that are lacking now."""
        serving = trial.predictor
        if self._whole is None:  # the state may be lost, with a predictor left that knows of more sensors
            self.expected.names |= {name for name in serving.sensors if not self._liveness.knows(name)}
        given = set(np.array(serving.session.metadata("features"))[~absent].tolist())
        if self._whole is None or self._reads(self._whole) <= given:
            self._whole = serving
        if self._reads(self._whole) <= given:
            return set()
        earlier = [trial] if self._whole.session is serving.session else [trial, self._trial(self._whole)]
        lost: set[Pair] = set()
        for judge, least in ((Trial.by_the_model, 0.0), (Trial.by_a_plain_rule, NEARLY_GUESSING)):
            after, before = judge(trial, absent), [judge(x, ~self._is_expected(x.predictor)) for x in earlier]
            fewest = {pair: min(each.get(pair, 1) for each in before) for pair in set().union(*before)}
            told = (pair for pair, count in fewest.items() if count <= TOLD_APART)
            lost |= _both_ways({pair for pair in told if after.get(pair, 1) >= max(fewest[pair] + LOST, least)}, after)
        return lost

    def _guessed(self, trial: Trial, absent: Bools) -> Iterator[Pair]:
        """After a handover: the classes that the new sensors have met, and tell from no other at all."""
        doubted = self.unproven.disagreed(self._liveness.online)
        met = [name for name in trial.counts if not (trial.estimated(name) & ~absent).any()] if doubted else []
        for mistakes in (trial.by_the_model(absent), trial.by_a_plain_rule(absent)) if len(met) > 1 else ():
            for name in met:
                pairs = [(other, name) for other in met if other != name]
                guesses = (mistakes.get(pair, 0) + mistakes.get(pair[::-1], 0) >= 2 * GUESSING for pair in pairs)
                if all(guesses) and any(doubted.intersection(pair) for pair in pairs):
                    yield from pairs

    def _not_shown_apart(self, trial: Trial, absent: Bools) -> dict[Pair, Reason]:
        """A fault and a healthy class need evidence, and so do two classes that the newcomers' teacher confused.

        Only the sensors that have been seen on the class count. Where a handover has not proved it, the model may
        have learned its examples by heart, and the plain rule has to agree.
        """
        doubted, found = self.unproven.classes(self._liveness.online), dict[Pair, Reason]()
        # The examples of a proved fault may be estimates, and the handover's test is better evidence than those.
        faults = set(self._faults()) - (self.unproven.proved - doubted)
        pairs = {*product(faults, [name for name in self._healthy if name in trial.counts])}
        pairs |= {pair for pair in self.unproven.untaught if doubted.intersection(pair)}
        sensitivity = 0 if self._task.unfamiliar == "flag" else self._task.sensitivity

        @cache
        def counted(hidden: bytes, doubly: bool) -> Mistakes:
            flags = np.frombuffer(hidden, bool)
            if flags.all():
                return {}
            refused = trial.unfamiliar(flags, self._healthy, sensitivity)
            own = trial.by_the_model(flags, refused)
            plain = trial.by_a_plain_rule(flags, refused) if doubly else {}
            return {pair: max(count, plain.get(pair, 0)) for pair, count in own.items()}

        for true, said in sorted(pairs):
            unseen = trial.estimated(true) & ~absent
            if not unseen.any() and trial.counts.get(true, FEWEST_EXAMPLES) < FEWEST_EXAMPLES:
                continue
            hidden = absent | unseen
            mistakes = counted(hidden.tobytes(), true in doubted)
            limit = GUESSING
            if true in doubted:  # A fault that looks healthy for part of the time did so to the old sensors too.
                limit = min(limit, max(TOLD_APART, counted(unseen.tobytes(), True).get((true, said), 0) + LOST))
            if mistakes.get((true, said), 1) > limit:
                reason: Reason = "untested" if unseen.any() else "indistinguishable"
                found |= dict.fromkeys(_both_ways({(true, said)}, mistakes), reason)
        return found

    def _without_examples(self, serving: Predictor, absent: Bools, missing: frozenset[str]) -> Table:
        """With no examples, nothing shows which readings the predictor can do without."""
        features, online = np.array(serving.session.metadata("features")), set(self._liveness.online)
        outdated = not all(map(self._predictors.uses, online - self._liveness.newcomers))
        unknown = {name for name in serving.sensors if outdated or not self._liveness.knows(name)}
        declared = {feature for each in self._sensors.values() for feature in each.features}
        dead, alive = (
            tuple(f"{name}." for name in each) for each in ((self.expected.names | unknown) - online, online)
        )
        gone = any(x.startswith(dead) or (x.startswith(alive) and x not in declared) for x in features[absent].tolist())
        if missing.isdisjoint(features.tolist()) and not (gone and serving.exported.needs_its_sensors):
            return Table()
        return Table({(name, name): "indistinguishable" for name in self._predictors.classes if name != UNKNOWN})

    def _is_expected(self, predictor: Predictor) -> Bools:
        prefixes = self.expected.prefixes
        return np.array([feature.startswith(prefixes) for feature in predictor.session.metadata("features")])

    def _reads(self, predictor: Predictor) -> set[str]:
        """The expected features that it has learned from."""
        prefixes = self.expected.prefixes
        return {feature for feature in predictor.learned if feature.startswith(prefixes)}

    def state(self, newest: Table) -> State:
        served, whole = self._predictors.newest, self._whole
        is_newest = bool(whole and served and whole.version == served.version)
        other = snapshot(whole) if whole and not is_newest else None
        return snapshot(_Saved(self.unproven, self.expected, newest, other, is_newest))

    def restore(self, state: State) -> Table:
        """Call it after the predictors are restored."""
        restore(saved := _Saved(self.unproven, self.expected), state)
        self.unproven.rename(self._task.renamed)
        if saved.complete:
            self._whole = self._predictors.reload(saved.complete)
        elif saved.complete_is_newest:
            self._whole = self._predictors.newest
        return saved.table


def _both_ways(pairs: set[Pair], mistakes: Mistakes) -> set[Pair]:
    """The counts are small, so a guess can fall just short of a limit in one of its two directions."""
    return pairs | {(said, true) for true, said in pairs if mistakes.get((said, true), 1) > TOLD_APART}
