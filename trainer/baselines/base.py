"""What the reference methods share: frames, labels, scaling, feature spaces and state."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from trainer.baselines.history import ABSENT, NEWCOMER, PRESENT, UNLABELLED, FrameRing
from trainer.baselines.model import Model
from trainer.baselines.spaces import Spaces
from trainer.baselines.standardising import Standardiser
from trainer.interface import Features, Floats, Frame, Learner, Options, Report, Sensor, State
from trainer.layout import Ints, Layout, rearranged
from trainer.saving import rebuild, snapshot

M = TypeVar("M", bound=Model)

SHORTEST_OVERLAP = 16  # frames; with fewer, the surviving sensors are worth more than a handover
STEADY = 256  # frames of a line-up, after which a sample of the frames is enough for the scaling
SAMPLE_EVERY = 7


@dataclass
class _Saved:
    sensors: list[Sensor]
    classes: list[str]
    spaces: Spaces
    counts: dict[str, int]
    late: set[int]
    lineup: bytes
    moments: NDArray[Any]
    histories: dict[str, dict[str, NDArray[Any]]]
    models: dict[str, tuple[list[str], dict[str, NDArray[Any]]]]  # the features and arrays of each


class Baseline(Learner, Generic[M]):
    """Hands a method each frame once and in order, and again if its label comes or changes later.

    A method keeps all that it learns in `models`, `histories` and `counts`. The model "current" reads the present
    feature space, and `counts["taught"]` is nonzero once it is worth asking.
    """

    model_type: type[M]
    #: Whether a new feature space gets a model of its own. Otherwise new sensors join the one model, at weight 0.
    hands_over: ClassVar[bool] = True
    #: The rings of frames that it keeps beside the newest ones.
    keeps: ClassVar[tuple[str, ...]] = ()

    def __init__(self, options: Options | None = None) -> None:
        self.options = options or Options()
        self.layout, self.spaces = Layout(), Spaces()
        self.classes: list[str] = []  # all that were ever declared
        self.scale = Standardiser(np.zeros((3, 0)))
        self.histories = {name: FrameRing(self.layout) for name in ("recent", *self.keeps)}
        self.models: dict[str, M] = {}
        self.counts: dict[str, int] = dict.fromkeys(("taken", "lineup_at", "taught", "steps", "draws"), 0)
        self._declared: dict[str, int] = {}
        self._late: set[int] = set()  # serials of frames that were taken before their label
        self._lineup = b""

    @abstractmethod
    def _new_model(self, features: list[str]) -> M: ...

    @abstractmethod
    def _probabilities(self, scores: Floats) -> Floats:
        """Of every class ever declared, for one frame's standard scores."""

    @abstractmethod
    def _take(self, place: int, label: int) -> None:
        """Learn from a frame of the recent history, which has a sensor of the present space."""

    def _hand_over(self, features: list[str], overlap: Ints) -> None:
        """Go over to another feature space, given the places of the recent frames that have both."""
        raise NotImplementedError

    def _finish(self) -> None:
        """Do the training that is not tied to one frame."""

    @property
    def recent(self) -> FrameRing:
        return self.histories["recent"]

    def declare(self, classes: Sequence[str], sensors: Sequence[Sensor]) -> None:
        self.classes += [name for name in classes if name not in self.classes]
        self._declared = {name: self.classes.index(name) for name in classes}
        before, layout = self.layout, Layout(sensors)
        if layout != before:
            self.layout, self._lineup = layout, b""
            self.scale = Standardiser(rearranged(self.scale.moments, before.features, layout.features, 0))
            self.histories = {name: FrameRing.holding(h.arrays(), before, layout) for name, h in self.histories.items()}
            self.spaces = Spaces(**{role: names & layout.names for role, names in vars(self.spaces).items()})
        for name, model in self.models.items():
            self._reshape(name, self._features(self.spaces.members) if name == "current" else model.features)

    def predict(self, features: Features) -> Floats | None:
        if not self.counts["taught"] or self.spaces.members.isdisjoint(features):
            return None
        row = self.layout.row(features)
        if np.isnan(row).all():
            return None
        probabilities = self._probabilities(self.scale(row))[list(self._declared.values())] + np.float32(1e-12)
        return np.asarray(probabilities / probabilities.sum(), dtype=np.float32)

    def observe(self, frame: Frame) -> None:
        roles = [
            ABSENT if name not in frame.features else NEWCOMER if name in frame.newcomers else PRESENT
            for name in self.layout.sensors
        ]
        recent = self.recent
        self._late.discard(recent.count - recent.size)
        recent.add(recent.count, frame.stamp, UNLABELLED, np.array(roles, np.int8), self.layout.row(frame.features))

    def label(self, name: str | None, first: float, last: float) -> int:
        if name is not None and name not in self._declared:
            raise ValueError(f"{name!r} is not one of the classes: {', '.join(self._declared)}")
        label, found = UNLABELLED if name is None else self._declared[name], set()
        for history in self.histories.values():
            places = history.between(first, last)
            serials = history.serials[places].tolist()
            if history is self.recent and serials and min(serials) < self.counts["taken"]:
                changed = history.serials[places[history.labels[places] != label]]
                self._late.update(changed[changed < self.counts["taken"]].tolist())
            history.labels[places] = label
            found.update(serials)
        return len(found)

    def learn(self, steps: int | None = None) -> bool:
        recent, counts, left = self.recent, self.counts, math.inf if steps is None else steps
        for serial in sorted(self._late):
            if left <= 0:
                return True
            self._late.remove(serial)
            if recent.serials[serial % recent.size] == serial:
                self._offer(serial % recent.size)
            left -= 1
        counts["taken"] = max(counts["taken"], recent.count - recent.size)  # a trainer that lags loses the oldest
        while counts["taken"] < recent.count:
            if left <= 0:
                return True
            place = counts["taken"] % recent.size
            if recent.roles[place].tobytes() != self._lineup:
                self._change_lineup(place)
            self._offer(place)
            counts["taken"] += 1
            left -= 1
        self._finish()
        return False

    def _offer(self, place: int) -> None:
        recent, serial = self.recent, int(self.recent.serials[place])
        label, young = int(recent.labels[place]), 0 <= serial - self.counts["lineup_at"] < STEADY
        # The scaling stands still while nothing is learned, or it would pull the inputs from under the weights.
        learning = label != UNLABELLED or self.spaces.students or not self.counts["taught"]
        if learning and (young or serial % SAMPLE_EVERY == 0):
            self.scale.add(recent.rows[place])
        if not self.spaces.members.isdisjoint(self._sensors(place)):  # a late label may be for a space that is gone
            self._take(place, label)

    def _sensors(self, place: int, least: int = PRESENT) -> frozenset[str]:
        roles = self.recent.roles[place].tolist()
        return frozenset(name for name, role in zip(self.layout.sensors, roles, strict=True) if role >= least)

    def _change_lineup(self, place: int) -> None:
        spaces, present, before = self.spaces, self._sensors(place), self.spaces.members
        self._lineup = self.recent.roles[place].tobytes()
        if not present <= spaces.members | spaces.students:
            self.counts["lineup_at"] = self.counts["taken"]
        due = spaces.see(present, self._sensors(place, NEWCOMER))
        if not (self.hands_over and self.counts["taught"]):
            spaces.admit()
        elif due:
            overlap = self._overlap(present, before - present or before)
            if len(overlap) < SHORTEST_OVERLAP and present & before:
                spaces.admit()
            else:
                spaces.hand_over(present)
                self.counts["taught"] = min(len(overlap), 1)
                self._hand_over(self._features(present), overlap)
                return
        if "current" not in self.models:
            self.models["current"] = self._new_model(self._features(spaces.members))
        elif spaces.members != before:
            self._reshape("current", self._features(spaces.members))

    def _overlap(self, new: frozenset[str], old: frozenset[str]) -> Ints:
        places = self.recent.places()
        there = self.recent.roles[places] != ABSENT
        both = there[:, self.layout.flags(new)].all(axis=1) & there[:, self.layout.flags(old)].any(axis=1)
        return np.asarray(places[both & (self.recent.serials[places] < self.counts["taken"])])

    def _features(self, sensors: Iterable[str]) -> list[str]:
        return self.layout.only(sensors).features

    def _reshape(self, name: str, features: list[str]) -> None:
        self.models[name] = self.model_type(features, self.models[name].reshaped(features, len(self.classes)))

    def _random(self) -> np.random.Generator:
        """A generator for each use, so that there is none to save."""
        self.counts["draws"] += 1
        return np.random.default_rng([self.options.seed % 2**64, self.counts["draws"]])

    def report(self) -> Report:
        return {"device": "cpu", "steps": self.counts["steps"]}

    def state(self) -> State:
        histories = {name: history.arrays() for name, history in self.histories.items()}
        models = {name: (model.features, model.arrays) for name, model in self.models.items()}
        own = self.classes, self.spaces, self.counts, self._late, self._lineup
        return snapshot(_Saved(list(self.layout.sensors.values()), *own, self.scale.moments, histories, models))

    def restore(self, state: State) -> None:
        saved = rebuild(_Saved, state)
        layout = self.layout = Layout(saved.sensors)
        self.classes, self.spaces, self.counts = saved.classes, saved.spaces, saved.counts
        self._late, self._lineup, self.scale = saved.late, saved.lineup, Standardiser(saved.moments)
        self.histories = {name: FrameRing.holding(saved.histories[name], layout, layout) for name in self.histories}
        self.models = {name: self.model_type(*each) for name, each in saved.models.items()}
