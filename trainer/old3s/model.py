"""The networks of the present and the previous generation, and the weights that combine them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from trainer import spells
from trainer.bridge.lines import Line
from trainer.devices import timing
from trainer.interface import Floats, Sensor
from trainer.layout import Ints, Layout
from trainer.memory.store import NO_LABEL, FrameRows, Memory
from trainer.network.discriminant import Discriminant
from trainer.network.ensemble import TINY, Ensemble, Expert, Guard
from trainer.network.step import Fitter
from trainer.network.vae import Network
from trainer.numerics.scaling import Scaling
from trainer.old3s.calibration import Calibration
from trainer.old3s.discriminants import Discriminants
from trainer.old3s.hedge import WORST_LOSS, Hedge
from trainer.recipe import Recipe

DEPTH_RATE, DEPTH_FLOOR = -float(np.log(0.9)), 0.3  # the paper's beta is 0.9
EXPERT_RATE, EXPERT_FLOOR = 0.2, 0.04  # of Eq. 6. The floor lets a classifier that has lost win again.
NO_OPINION = -30.0  # the teacher's logit for a class from after its time


@dataclass
class SavedNetwork:
    sensors: list[Sensor]
    classes: tuple[str, ...]
    depths: tuple[float, ...]
    weights: Floats
    scaling: Floats
    discriminants: tuple[Discriminant, ...] = ()  # of a teacher

    @classmethod
    def of(cls, expert: Expert) -> SavedNetwork:
        network = expert.network
        sensors = list(network.layout.sensors.values())
        weights, scaling = _array(network.vector), network.scaling.table.copy()
        return cls(sensors, network.classes, expert.depths, weights, scaling, expert.discriminants)

    def load(self, recipe: Recipe, device: torch.device) -> Expert:
        network = Network(Layout(self.sensors), self.classes, self.scaling.copy(), recipe, device)
        network.vector.copy_(torch.tensor(self.weights))
        return Expert(network, self.depths, self.discriminants)


@dataclass
class SavedModel:
    """A copy of a model, in numpy arrays."""

    network: SavedNetwork
    teacher: SavedNetwork | None
    guard: Guard | None
    known: tuple[str, ...]
    persistence: dict[str, float]
    lines: list[Line]
    risks: dict[str, NDArray[Any]]
    optimiser: dict[str, NDArray[Any]]
    discriminants: Discriminants = field(default_factory=Discriminants)


class Model:
    """The network that is trained and served, the discriminants and the teacher beside it, and their weights."""

    def __init__(self, network: Network) -> None:
        self.recipe = network.recipe
        self.network, self.fitter = network, Fitter(network)
        self.teacher: Expert | None = None
        self.guard: Guard | None = None
        self.known: tuple[str, ...] = ()  # the classes that it has learned for the present sensors
        self.lines: list[Line] = []  # from the teacher's features to those of their twins
        self.persistence: dict[str, float] = {}  # of the classes that come in spells
        self.depth_hedge = Hedge([1 / self.recipe.depth] * self.recipe.depth, DEPTH_RATE, DEPTH_FLOOR)
        self.weigh_teacher(0.5)
        self.discriminants = Discriminants()
        self.calibration = Calibration()  # of what is served
        self.next_calibration = Calibration()  # of the newcomers alone, for when they take over

    def replace(self, network: Network) -> None:
        if (network.layout, len(network.classes)) != (self.network.layout, len(self.network.classes)):
            self.discriminants.served = self.discriminants.next = None
        self.network, self.fitter = network, Fitter(network)
        if self.teacher is not None and self.teacher.network.classes != network.classes:
            teacher = self.teacher.network
            wider = Network(teacher.layout, network.classes, teacher.scaling.table, teacher.recipe, teacher.device)
            wider.weights["class.bias"].fill_(NO_OPINION)
            wider.inherit(teacher)
            own = tuple(each.widened(teacher.classes, network.classes) for each in self.teacher.discriminants)
            self.teacher = Expert(wider, self.teacher.depths, own)

    def rename(self, old: str, new: str) -> None:
        network = self.network.renamed(old, new)
        self.know(new if name == old else name for name in self.known)
        if len(network.classes) < len(self.network.classes):
            self.guard = None  # it goes by the classes' places, and each round sets it anew
            self.teacher = self.teacher and self.teacher._replace(discriminants=())  # and so do these
        if self.teacher:
            self.teacher = self.teacher._replace(network=self.teacher.network.renamed(old, new))
        self.replace(network)

    def know(self, classes: Iterable[str]) -> None:
        self.known = tuple(sorted(set(classes)))

    def introduce(self, frames: Mapping[str, Floats], seed: int) -> None:
        """Each of these classes, which it does not know yet, starts as the one that its frames are taken for.

        Training has taught the network that such a class never occurs. The quickest way out of so sure a mistake
        would be to switch the first layer off, and its units would not come back.
        """
        network, likes = self.network, {}
        for name, values in frames.items():
            codes = Expert(network, self.depths).codes(torch.as_tensor(values, device=network.device))
            shares = dict(zip(network.classes, network.classify(codes).softmax(-1).mean((0, 1)).tolist(), strict=True))
            if (like := max([name, *self.known], key=lambda each: shares.get(each, 0))) != name:
                likes[name] = like
        if likes:
            network.split_classes(likes, seed)
            self.replace(network)

    def learn_spells(self, kept: FrameRows) -> None:
        known = (kept.label != NO_LABEL) & (kept.serial >= 0)  # a recalled frame has lost its place in the stream
        classes = self.network.classes
        stays = spells.persistences(kept.serial[known], kept.label[known], len(classes)) * self.recipe.spells
        self.persistence = {name: stay for name, stay in zip(classes, stays.tolist(), strict=True) if stay}

    def dismiss_teacher(self) -> None:
        self.teacher, self.lines = None, []

    def keep_teacher_if_within(self, layout: Layout) -> None:
        """Drop the teacher if this layout lacks one of its features."""
        if self.teacher and not set(self.teacher.network.layout.features) <= set(layout.features):
            self.teacher = None

    def rescale(self, statistics: Floats) -> None:
        self.network.scaling = Scaling(statistics, self.network.device)

    def weigh_teacher(self, weight: float) -> None:
        self.expert_hedge = Hedge([weight, 1 - weight], EXPERT_RATE, EXPERT_FLOOR)

    def appoint_teacher(self, memory: Memory, sensors: frozenset[str], healthy: list[str], weight: float) -> None:
        """The teacher becomes a copy of the classifier that reads only these sensors."""
        network = self.network.copy(sensors)
        self.teacher = Expert(network, self.depths, self.discriminants.for_a_teacher(memory, network, sensors, healthy))
        self.weigh_teacher(weight)

    def rehearse_handover(self, answers: Floats, truth: Ints) -> None:
        """Calibrate on what the sensors that will remain have answered by themselves."""
        self.next_calibration.update(answers, truth)

    def hand_over(self) -> None:
        """A sensor of the teacher's is gone, so the students answer from now on."""
        self.weigh_teacher(self.recipe.old_expert)
        self.discriminants.forget_lead()
        self.calibration, self.next_calibration = self.next_calibration, Calibration()

    def set_lines(self, lines: Iterable[Line]) -> None:
        self.lines = list(lines)

    def set_guard(self, guard: Guard | None) -> None:
        self.guard = guard

    def start_again(self, seed: int) -> None:
        self.network.vector.zero_()
        self.network.initialise(seed)
        self.replace(self.network)

    @property
    def depths(self) -> tuple[float, ...]:
        weights = self.depth_hedge.weights if self.recipe.hedged else np.eye(self.recipe.depth)[-1]
        return tuple(weights.tolist())

    def ensemble(self) -> Ensemble:
        sharpness = self.calibration.sharpness if self.recipe.calibrate else 1.0
        own = self.discriminants.in_order
        new, weight = Expert(self.network, self.depths, own), float(self.expert_hedge.weights[0])
        return Ensemble(new, self.teacher, weight, self.guard, sharpness, self.persistence)

    def examine(self, values: Floats, truth: Ints, seen: NDArray[np.bool_]) -> float:
        """Reweigh depths and experts by labelled frames not yet trained on. Returns the share that it got wrong.

        Missing a class that it has not `seen` says nothing of how sure it may be once it has.
        """
        ensemble, frames = self.ensemble(), torch.as_tensor(values, device=self.network.device)
        codes = ensemble.new.codes(frames)
        teacher, new = ensemble.experts(frames, codes)
        answers = torch.cat(
            [self.network.classify(codes).softmax(-1), torch.stack([teacher, new, ensemble.mix(frames, teacher, new)])]
        )
        probabilities = answers.cpu().numpy()
        losses = -np.log(probabilities[:, np.arange(len(truth)), truth] + TINY).clip(-WORST_LOSS, 0).mean(axis=1)
        self.depth_hedge.update(losses[:-3], len(truth))
        self.expert_hedge.update(losses[-3:-1], len(truth))
        if served := self.discriminants.served:
            network, scaled = ensemble.new.blend(answers[:-3]), self.network.scaling.scaled(frames)
            alone = torch.where(served.can_answer(scaled), served.probabilities(scaled), network)
            self.discriminants.examine(alone.argmax(1).cpu().numpy(), network.argmax(1).cpu().numpy(), truth)
        self.calibration.update(probabilities[-1, seen[truth]], truth[seen[truth]])
        return float((probabilities[-1].argmax(axis=1) != truth).mean())

    def _risks(self) -> dict[str, Hedge | Calibration]:
        return {
            "depths": self.depth_hedge,
            "experts": self.expert_hedge,
            "discriminant": self.discriminants.hedge,
            "calibration": self.calibration,
            "next_calibration": self.next_calibration,
        }

    def saved(self) -> SavedModel:
        return SavedModel(
            SavedNetwork.of(Expert(self.network, self.depths)),
            self.teacher and SavedNetwork.of(self.teacher),
            self.guard,
            self.known,
            dict(self.persistence),
            list(self.lines),
            {name: holder.risks.copy() for name, holder in self._risks().items()},
            {name: _array(value) for name, value in self.fitter.optimiser.tensors().items()},
            replace(self.discriminants),
        )

    @classmethod
    def load(cls, saved: SavedModel, recipe: Recipe, devices: Sequence[torch.device]) -> Model:
        device = timing.fastest(devices, Layout(saved.network.sensors), saved.network.classes, recipe)
        model = cls(saved.network.load(recipe, device).network)
        model.teacher = saved.teacher.load(recipe, device) if saved.teacher else None
        model.guard, model.known = saved.guard, saved.known
        model.persistence, model.lines = saved.persistence, saved.lines
        model.discriminants = replace(saved.discriminants, hedge=model.discriminants.hedge)
        for name, risks in saved.risks.items():
            model._risks()[name].risks = risks
        for name, value in model.fitter.optimiser.tensors().items():
            value.copy_(torch.tensor(saved.optimiser[name]))
        return model


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()
