"""The classes that handovers have not proved, until labels do."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from edge_runtime.records import Outcome
from trainer.interface import CLASS_AGREEMENT, CLASS_FRAMES, Handover

NEWEST_LABELS = 20  # of a class, that count. Its first ones met a model that had not seen it on these sensors.

Pair = tuple[str, str]  # a true class and an answer


@dataclass
class _Doubt:
    generation: int  # labels count from this one on
    sensors: list[str]  # that were retired
    carried: bool = False  # A twin's history tells the class. That counts unless labels show otherwise.
    agreed: bool = False  # with the old model, in a test that did not pass as a whole
    results: list[tuple[float, bool]] = field(default_factory=list)  # a frame's time, and if it was predicted rightly

    @property
    def is_proved(self) -> bool:
        return sum(right for _, right in self.results) >= max(CLASS_FRAMES, CLASS_AGREEMENT * len(self.results))

    @property
    def rests_on_a_twin(self) -> bool:
        return self.carried and sum(not right for _, right in self.results) < CLASS_FRAMES


@dataclass
class Unproven:
    """What is known of each class since a handover: that it was proved, or why it is in doubt."""

    teachers_confuse: set[Pair] = field(default_factory=set)  # in the overlap under way
    untaught: set[Pair] = field(default_factory=set)  # the same, at the last handover
    proved: set[str] = field(default_factory=set)  # by the last handover, and with no label since
    _doubts: dict[str, _Doubt] = field(default_factory=dict)

    def hand_over(
        self, generation: int, retired: Collection[str], evidence: Handover | None, classes: Iterable[str]
    ) -> None:
        """At a change of generation. A class that the old sensors confused is not proved by agreeing with them."""
        self.untaught = set(self.teachers_confuse)
        guessed = {name for pair in self.untaught for name in pair}
        states = (
            {name: x["state"] for name, x in evidence["classes"].items() if name not in guessed} if evidence else {}
        )
        passed, doubted = bool(evidence and evidence["ready"]), self.classes(())
        self.proved = {name for name, state in states.items() if passed and state == "ready"}
        for name in classes:
            state = states.get(name)
            if name not in self.proved:
                sensors = sorted({*(self._doubts[name].sensors if name in doubted else ()), *retired})
                carried = passed and state == "carried" and name not in doubted
                self._doubts[name] = _Doubt(generation, sensors, carried, agreed=state == "ready")

    def score(self, outcome: Outcome) -> bool:
        """True if that has changed the lists of classes."""
        self.proved.discard(outcome.label or "")
        doubts = [each for name in {outcome.previous, outcome.label} if name and (each := self._doubts.get(name))]
        before = [(each.is_proved, each.rests_on_a_twin) for each in doubts]
        for doubt in (each for each in doubts if outcome.generation >= each.generation):
            results = [each for each in doubt.results if each[0] != outcome.time]
            if doubt is self._doubts.get(outcome.label or ""):
                results.append((outcome.time, outcome.prediction == outcome.label))
            doubt.results = results[-NEWEST_LABELS:]
        return before != [(each.is_proved, each.rests_on_a_twin) for each in doubts]

    def _open(self, online: Collection[str]) -> dict[str, _Doubt]:
        """Those that labels have not proved since, while a sensor that was retired is still away."""
        return {name: x for name, x in self._doubts.items() if not x.is_proved and not {*x.sensors} <= {*online}}

    def classes(self, online: Collection[str]) -> set[str]:
        return {name for name, doubt in self._open(online).items() if not doubt.rests_on_a_twin}

    def carried(self, online: Collection[str]) -> set[str]:
        return {name for name, doubt in self._open(online).items() if doubt.rests_on_a_twin}

    def disagreed(self, online: Collection[str]) -> set[str]:
        return {name for name in self.classes(online) if not self._doubts[name].agreed}

    def rename(self, renamed: Mapping[str, str]) -> None:
        self._doubts = {renamed.get(name, name): doubt for name, doubt in self._doubts.items()}
        self.proved = {renamed.get(name, name) for name in self.proved}
        self.teachers_confuse = _renamed(self.teachers_confuse, renamed)
        self.untaught = {(true, said) for true, said in _renamed(self.untaught, renamed) if true != said}


def _renamed(pairs: set[Pair], renamed: Mapping[str, str]) -> set[Pair]:
    return {(renamed.get(true, true), renamed.get(said, said)) for true, said in pairs}
