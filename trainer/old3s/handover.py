"""Can the sensors that will remain do the work? Decided from frames that the newcomers had not been trained on."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from trainer.additions import wholes
from trainer.interface import CLASS_AGREEMENT, CLASS_FRAMES, HANDOVER_FRAMES, ClassReadiness, Handover, Sensor
from trainer.layout import Ints
from trainer.numerics.neighbours import nearest
from trainer.old3s.handover_answers import OverlapAnswers, Tested
from trainer.old3s.sensor_roles import SensorRoles
from trainer.saving import Unsaved


@dataclass(frozen=True)
class HandoverThresholds:
    sure: float = 0.6  # to agree or disagree with a teacher that is less sure than this proves little
    class_frames: int = CLASS_FRAMES
    class_agreement: float = CLASS_AGREEMENT
    ready_classes: int = 2
    frames: int = HANDOVER_FRAMES
    frames_beside_commonest: int = 20  # of all the classes but the commonest
    agreement: float = 0.75
    window: int = 30  # the newest frames of each class count, since the first ones met an untrained network
    longest_window: int = 300
    pairs: int = 100  # the newest of each class, for the test of skill, so that a long spell pushes out no other
    deviations: float = 3.0  # by which skill has to exceed luck
    twin_frames: int = 20  # of a carried class, before the teacher's word makes it a tested one
    carried_loss: float = 0.15  # of a class's history, that the newcomers may miss and the old sensors do not
    carried_least: float = 0.5  # and the share that they find in any case

    def to_stand(self) -> HandoverThresholds:
        """What a test that has passed must go on meeting. It is well below the rest, so that it does not flap."""
        return replace(self, class_agreement=0.6, agreement=0.65, deviations=2.0, carried_loss=0.25)


class Carried(NamedTuple):
    """A class's history, as the newcomers would have read it if only their proven twins are believed."""

    found: float  # the share of it that the sensors that will remain find
    lost: float  # and that they miss, but the old sensors or a doubtful twin would find


class Readings(NamedTuple):
    """What the test needs to know of the frames themselves."""

    scaled: Tensor  # the newcomers' features in a sample of the kept frames, each class in time order
    classes: Ints  # of those frames
    old_until: float | None  # the stamp of the last change in the old sensors' readings, if there was one of late
    carried: Mapping[str, Carried]  # for every class that has a history, if each newcomer has a proven twin
    disproved: bool  # the newest frames tell against one of those


@dataclass
class HandoverTest:
    """Gathers the evidence on one lineup: some newcomers, and the sensors that stay beside them."""

    thresholds: Unsaved[HandoverThresholds] = field(default_factory=HandoverThresholds)
    newcomers: list[str] = field(default_factory=list)
    unplug: list[str] = field(default_factory=list)
    features: dict[str, list[str]] = field(default_factory=dict)  # of each sensor in the lineup, then any conversion
    began: int = field(init=False)  # a frame's number
    answers: OverlapAnswers = field(init=False)
    relabelled: bool = field(init=False)  # since it was last judged
    old_until: float | None = field(init=False)
    passed: bool = field(init=False)
    proven: list[str] = field(init=False)  # the classes that were ready or carried when it last passed
    carried: dict[str, float] = field(init=False)  # the classes that a twin's history tells, with the share found
    disproved: bool = field(init=False)  # a twin has failed to follow, so none counts again in this test
    predictor: float | None = field(init=False)  # the stamp of the oldest predictor that had learned those

    def __post_init__(self) -> None:
        self.begin(0)

    def begin(self, frame: int) -> None:
        """Forget all evidence from before the frame with this number."""
        self.began, self.answers = frame, OverlapAnswers()
        self.relabelled = self.passed = self.disproved = False
        self.old_until = self.predictor = None
        self.proven, self.carried = [], {}
        self._tested: dict[str, Tested] = {}
        self._distinct = 0.0  # in standard deviations: how far the newcomers' readings differ from class to class

    @property
    def keep(self) -> list[str]:
        return sorted(self.features.keys() - set(self.newcomers))

    def follow(self, roles: SensorRoles, sensors: Mapping[str, Sensor], frame: int) -> list[str]:
        """Start afresh, unless the lineup is the very same. An old sensor that misses some frames stays in it.

        Returns the newcomers that have just joined, returned or changed, and so may be other devices than before.
        """
        newcomers = [name for name in roles.newcomers if name in sensors]
        same = newcomers == self.newcomers
        old = {*roles.present, *((*self.keep, *self.unplug) if same else ())}.difference(newcomers)
        unplug = old & (roles.replaced(newcomers, sensors) or old)
        lineup = [sensors[name] for name in (*newcomers, *(old - unplug)) if name in sensors]
        features = {each.name: [*each.features, *filter(None, [each.conversion])] for each in lineup}
        if not same or features != self.features:
            self.begin(frame)
        fresh = [name for name in newcomers if name not in self.newcomers or features[name] != self.features.get(name)]
        self.newcomers, self.unplug, self.features = newcomers, sorted(unplug), features
        return fresh

    def label(self, label: int, first: float, last: float) -> None:
        self.relabelled |= self.answers.label(label, first, last)

    def renumber(self, numbers: Ints, known: Sequence[str]) -> None:
        self.answers.renumber(numbers)
        self._tested, self.relabelled = self._sightings(known), True

    def judge(self, readings: Readings, known: Sequence[str], classes: Sequence[str], predictor: float | None) -> None:
        """Decide whether the lineup passes.

        `known` names the classes by their numbers, and `predictor` is the stamp of the newest one.
        """
        self._distinct = self._separation(readings.scaled, readings.classes)
        self.old_until = self.old_until if readings.old_until is None else readings.old_until
        before, lower = self.passed, self.thresholds.to_stand()
        self.disproved |= readings.disproved
        self.carried = {
            name: each.found
            for name, each in readings.carried.items()
            if each.found >= self.thresholds.carried_least
            and each.lost <= (lower if name in self.carried else self.thresholds).carried_loss
        }
        self._tested, self.relabelled = self._sightings(known), False
        owed = [name for name in classes if name in readings.carried]
        # To disagree with an unplugged sensor's last reading is no fault.
        self.passed = self._meets(lower if before else self.thresholds, self._tested, classes, owed) or (
            before and self._meets(lower, self._sightings(known, self.old_until), classes, owed)
        )
        found = self.result(classes)["classes"]
        proven = [name for state in ("ready", "carried") for name in found if found[name]["state"] == state]
        if self.passed and not (before and set(proven) <= set(self.proven)):
            self.predictor = predictor
        self.proven = proven

    def _sightings(self, known: Sequence[str], taught_until: float | None = None) -> dict[str, Tested]:
        """The tested frames of each class.

        A twin shares the teacher's false alarms. So a carried class counts only once it has labels, or many frames.
        """
        limits = self.thresholds
        return {
            name: own
            for name, own in self.answers.by_class(known, taught_until).items()
            if name not in self.carried or own.frames >= limits.twin_frames or own.labelled >= limits.class_frames
        }

    def result(self, classes: Sequence[str]) -> Handover:
        each = {name: _readiness(self.thresholds, self._tested.get(name)) for name in classes}
        agreement = _agreement(list(each.values()))
        for name in self.carried.keys() & each.keys():
            if each[name]["state"] == "untested":
                each[name] = {**each[name], "state": "carried", "agreement": self.carried[name]}
        return {
            "newcomers": wholes(self.newcomers),
            "keep": wholes(self.keep),
            "ready": self.passed,
            "frames": sum(entry["frames"] for entry in each.values()),
            "agreement": agreement,
            "classes": each,
            "predictor": self.predictor,
        }

    def _meets(
        self, limits: HandoverThresholds, tested: Mapping[str, Tested], classes: Sequence[str], owed: Sequence[str]
    ) -> bool:
        """Whether the evidence meets these limits.

        It must show two classes told apart, or a twin whose history tells all the classes that are `owed`.

        One class alone proves nothing, nor does a guess at the commonest.
        """
        seen = {name: tested[name] for name in classes if name in tested}
        each = {name: _readiness(limits, own) for name, own in seen.items()}
        shown = {name: entry["agreement"] or 0 for name, entry in each.items() if entry["state"] != "untested"}
        ready = {name for name, entry in each.items() if entry["state"] == "ready"}
        counts = sorted(own.frames for own in seen.values())
        if not ready or sum(counts) < limits.frames or (_agreement(list(each.values())) or 0) < limits.agreement:
            return False
        if np.mean(list(shown.values())) < limits.class_agreement:
            return False
        if len(owed) >= min(limits.ready_classes, len(classes)) and set(owed) <= self.carried.keys():
            return True
        pairs = [(own.number, answer) for own in seen.values() for answer in own.unaided[-limits.pairs :].tolist()]
        return (
            len(ready) >= limits.ready_classes
            and sum(counts[:-1]) >= limits.frames_beside_commonest
            and min(_skill(*zip(*pairs, strict=True)), self._distinct) > limits.deviations
        )

    def _separation(self, scaled: Tensor, classes: Ints) -> float:
        """The skill with which each class's later frames lie nearest to its own earlier ones.

        Where classes come in long spells, a network agrees with each in turn just by learning which spell it is in.
        """
        members = (np.flatnonzero(classes == number) for number in np.unique(classes))
        places = [own for own in members if len(own) >= self.thresholds.class_frames]
        if len(places) < 2:
            return 0.0
        halves = zip(*(np.array_split(own, 2) for own in places), strict=True)
        earlier, later = (np.concatenate(half) for half in halves)
        answers = classes[earlier[nearest(scaled[later], scaled[earlier])[1].numpy()]]
        return _skill(classes[later].tolist(), answers.tolist())

    def recount(self, known: Sequence[str]) -> None:
        """Work out the tested frames again, after the test is restored."""
        self._tested = self._sightings(known)


def _readiness(limits: HandoverThresholds, tested: Tested | None) -> ClassReadiness:
    entry: ClassReadiness = {"state": "untested", "frames": 0, "needed": limits.class_frames, "agreement": None}
    if tested is None:
        return entry
    # A common class counts more frames, as long as those are the newest third of its frames.
    window = min(max(limits.window, tested.frames // 4), tested.frames // 3 + 1, limits.longest_window)
    agreement = float(tested.right[-max(limits.class_frames, window) :].mean())
    entry["frames"], entry["agreement"] = tested.frames, agreement
    if len(tested.right) >= limits.class_frames:
        entry["state"] = "ready" if agreement >= limits.class_agreement else "weak"
    return entry


def _agreement(each: Sequence[ClassReadiness]) -> float | None:
    frames = sum(entry["frames"] for entry in each)
    return sum((entry["agreement"] or 0) * entry["frames"] for entry in each) / frames if frames else None


def _skill(expected: Sequence[int], answered: Sequence[int]) -> float:
    """By how many standard deviations the answers are right more often than their own mix of classes would be."""
    frames, said = len(expected), Counter(answered)
    luck = sum(said[name] for name in expected) / frames**2
    right = sum(name == answer for name, answer in zip(expected, answered, strict=True)) / frames
    return (right - luck) / math.sqrt(luck * (1 - luck) / frames) if 0 < luck < 1 else 0.0
