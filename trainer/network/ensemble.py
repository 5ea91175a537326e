"""What is served: the classifier and its teacher as experts (Eq. 5), each hedged over its depths (Eq. 7)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trainer.interface import Floats
from trainer.layout import shared
from trainer.network.discriminant import Discriminant
from trainer.network.vae import Network

ASKED_AT_ONCE = 512
TINY = 1e-9


class Expert(NamedTuple):
    """One generation's classifier: a network, and beside it the first discriminant that can answer a frame."""

    network: Network
    depths: tuple[float, ...]  # hedge weights
    discriminants: tuple[Discriminant, ...] = ()

    def blend(self, by_depth: Tensor) -> Tensor:
        return torch.tensordot(by_depth.new_tensor(self.depths), by_depth, dims=1)  # type: ignore[no-any-return]

    def codes(self, values: Tensor) -> Tensor:
        return self.network.encode(self.network.inputs(values)).mean

    def probabilities(self, codes: Tensor) -> Tensor:
        """Of the network alone."""
        return self.blend(self.network.classify(codes).softmax(-1))

    def answer(self, values: Tensor, codes: Tensor | None = None) -> Tensor:
        """Of the network and the discriminants together."""
        answer = alone = self.probabilities(self.codes(values) if codes is None else codes)
        scaled = self.network.scaling.scaled(values) if self.discriminants else values
        for each in reversed(self.discriminants):
            answer = torch.where(each.can_answer(scaled), alone.lerp(each.probabilities(scaled), each.share), answer)
        return answer

    def ask(self, values: Floats) -> Floats:
        parts = torch.as_tensor(values, device=self.network.device).split(ASKED_AT_ONCE)
        return torch.cat([self.answer(part) for part in parts]).cpu().numpy()


class Guard(NamedTuple):
    """Leaves the classes that some sensors have never seen to the sensors that have."""

    proven: frozenset[str]
    untested: tuple[bool, ...]  # for each class


@dataclass(frozen=True)
class Ensemble:
    """The new classifier and the teacher together, on frames in the new network's layout.

    `trainer.export.predictor` writes the same computation as ONNX.
    """

    new: Expert
    teacher: Expert | None = None  # the paper's old classifier
    teacher_weight: float = 0.0
    guard: Guard | None = None
    sharpness: float = 1.0  # the power that calibrates the probabilities
    persistence: Mapping[str, float] = field(default_factory=dict)  # for whoever reads its answers in time order

    def experts(self, values: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
        """The teacher's and the new classifier's probabilities. The teacher reads missing features as reconstructed."""
        network = self.new.network
        new = self.new.answer(values, codes)
        if self.teacher is None:
            return new, new
        rebuilt = network.scaling.unscaled(network.decode(self.new.blend(codes)))
        columns, _ = shared(network.layout.features, self.teacher.network.layout.features)
        filled = torch.where(values.isnan(), rebuilt, values)[:, columns]
        return self.teacher.answer(filled), new

    def mix(self, values: Tensor, teacher: Tensor, new: Tensor) -> Tensor:
        """The experts' joint answer, before calibration."""
        mixed = new.lerp(teacher, self.teacher_weight)
        if self.guard is None:
            return mixed
        hidden = torch.as_tensor(~self.new.network.layout.mask(self.guard.proven), device=values.device)
        shown = values.masked_fill(hidden, torch.nan)
        reserved = self.new.answer(shown) * mixed.new_tensor(self.guard.untested)
        tested = (mixed + TINY) * (1 - mixed.new_tensor(self.guard.untested))
        guarded = reserved + (1 - reserved.sum(1, keepdim=True)) * tested / tested.sum(1, keepdim=True)
        return torch.where(shown.isnan().all(1, keepdim=True), mixed, guarded)

    def __call__(self, values: Floats, classes: tuple[str, ...]) -> Floats:
        """Calibrated probabilities of `classes`, which are among the network's."""
        chosen, _ = shared(self.new.network.classes, classes)
        answers = []
        for part in torch.as_tensor(values, device=self.new.network.device).split(ASKED_AT_ONCE):
            mixed = self.mix(part, *self.experts(part, self.new.codes(part)))[:, chosen]
            answers.append((self.sharpness * mixed.clamp(min=TINY).log()).softmax(-1))
        return np.asarray(torch.cat(answers).cpu().numpy())
