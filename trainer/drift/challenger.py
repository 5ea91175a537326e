"""EDM inside the runtime: a copy of the network adapts to unlabelled frames, and takes over only on evidence."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trainer.drift import edm
from trainer.drift.detector import DriftVerdict, as_read
from trainer.memory.store import NO_LABEL, FrameRows, Memory
from trainer.network.ensemble import TINY, Expert
from trainer.network.optimiser import Optimiser
from trainer.network.sampling import Table, TrainingBatch
from trainer.network.step import SLICE, depth_losses
from trainer.network.vae import Inputs, Network
from trainer.numerics.arrays import spread_out
from trainer.numerics.neighbours import nearest
from trainer.numerics.seeds import Seeds

CHECKED_FRAMES, WEIGHED_FRAMES = 1024, 2048  # of the kept ones
HELD_OUT_EVERY, STRETCH_FRAMES = 4, 16  # one stretch of frames in so many is kept from the challenger, to judge it on
ADAPTING_STEPS, LEARNING_RATE = 80, 1e-3  # few and small, since there are no labels to correct them
#: EDM's adversary learns fast, so that it keeps up. It pushes back gently, so that the classes stay apart.
ADVERSARY_RATE, REVERSAL_STRENGTH = 0.05, 0.1
# Weight of the term that moves class borders to where frames are few. It harms classes that hinge on a threshold,
# so it is used only where classes form clusters, or under drift, when the borders are known to be out of place.
CLARITY_WEIGHT = 1.0
CLUSTERED_SEPARATION = 0.6
FEATURE_NOISE = 0.15  # the share of features taken from another frame
NOISY_COPIES = 4  # of each frame that steadiness is measured on

# What a challenger may cost
ACCURACY_LOSS = 0.02  # on the kept frames
CLASS_LOSS, CLASS_LOSS_FRAMES = 0.1, 2  # on those of any one class: the larger of a share and a number
FLICKER_GROWTH, FLICKER_SLACK = 1.1, 0.005  # more answers that noise changes: a factor, and a share on top
MOST_CHANGED = 0.25  # of the answers


class Evidence(NamedTuple):
    """What can be known of a network on the device, with or without fresh labels."""

    answers: Tensor  # on recent frames held out from adaptation
    steadiness: float  # the share of those that survive noise
    flicker: float  # the share that differ from the one before
    right: Tensor  # for each kept frame
    fresh: float  # accuracy on recent labels


class ChallengeResult(NamedTuple):
    winner: Network | None  # the challenger, if it won
    steps: int  # of training


@dataclass(frozen=True)
class Challenge:
    """One contest. It changes neither the champion nor the memory."""

    champion: Expert
    memory: Memory
    present: Collection[str]
    drift: DriftVerdict
    table: Callable[[np.ndarray, Tensor | None], Table]  # what to train on, given an emphasis and a displacement
    seeds: Seeds

    def run(self, effort: float) -> ChallengeResult:
        recent, complete = self.drift.recent, self.drift.complete
        known = self.memory.kept[complete[spread_out(len(complete), CHECKED_FRAMES)]]
        held_out = np.arange(len(recent))[::-1] // STRETCH_FRAMES % HELD_OUT_EVERY == 0
        generator, noise = self.seeds.for_torch(self.champion.network.device), self.seeds.draw()
        before = self._evidence(self.champion, held_out, known, noise)
        if before.steadiness == 1:  # No challenger can be steadier. That is always so with one class.
            return ChallengeResult(None, 0)
        slices = math.ceil(ADAPTING_STEPS * effort / SLICE)
        network = self._adapt(self._values(recent[~held_out]), self._values(known), slices, generator)
        after = self._evidence(Expert(network, self.champion.depths), held_out, known, noise)
        won = wins(before, after, torch.as_tensor(known.targets.argmax(axis=1)))
        return ChallengeResult(network if won else None, slices * SLICE)

    def _values(self, rows: FrameRows) -> Tensor:
        return as_read(rows.values, self.memory.layout, self.champion.network, self.present)

    def _emphasis(self, frames: Tensor) -> np.ndarray:
        """Step 1: weigh the evolving frames towards the current ones, and the previous frames towards the evolving."""
        champion, kept, complete = self.champion, self.memory.kept, self.drift.complete
        emphasis, target = np.ones(len(kept)), champion.blend(champion.codes(frames))
        for places in (complete, np.delete(np.arange(len(kept)), complete)):
            places = places[-WEIGHED_FRAMES:]
            codes = champion.blend(champion.codes(self._values(kept[places])))
            # Half of each weight stays even, so that a class that is away for a while is not forgotten.
            emphasis[places] = 0.5 + 0.5 * edm.sample_weights(codes, target, bound=3.0, steps=10).cpu().numpy()
            target = codes
        return emphasis

    def _adapt(self, frames: Tensor, known: Tensor, slices: int, generator: torch.Generator) -> Network:
        """Step 2: minimise the weighted risk and the evolving discrepancy, against an auxiliary classifier."""
        challenger = self.champion.network.copy()
        displacement = _displacement(challenger, frames, known) if self.drift.drifting else None
        optimiser, table = Optimiser(challenger, LEARNING_RATE), self.table(self._emphasis(frames), displacement)
        network, size = optimiser.trained, challenger.recipe.batch
        depths = frames.new_tensor(self.champion.depths)
        adversary, bias = challenger.weights["class"].clone().requires_grad_(), challenger.weights["class.bias"]
        clarify = self.drift.drifting or table.separation >= CLUSTERED_SEPARATION
        mix = self._class_mix(frames)
        for _ in range(slices):
            picks = torch.randint(len(frames), (SLICE * size,), generator=generator, device=frames.device)
            current = [part.unflatten(0, (SLICE, size)) for part in challenger.inputs(_noisy(frames[picks], generator))]
            for parts, flat, cells in zip(zip(*table.draw(SLICE, generator), strict=True), *current, strict=True):
                batch = TrainingBatch(*parts)
                codes = network.encode(Inputs(torch.cat([batch.flat, flat]), torch.cat([batch.cells, cells]))).mean
                source, target = network.classify(codes).chunk(2, dim=1)
                opposed = torch.baddbmm(bias, edm.reverse_gradient(codes, REVERSAL_STRENGTH), adversary)
                on_source, on_target = opposed.chunk(2, dim=1)
                loss = depth_losses(network, batch, table.shift, table.aligned) @ depths
                loss = loss + edm.discrepancy_loss(source, on_source, target, on_target)
                optimiser.step(loss + CLARITY_WEIGHT * _vagueness(target, mix) if clarify else loss)
                assert adversary.grad is not None
                adversary.data.sub_(adversary.grad, alpha=ADVERSARY_RATE)
                adversary.grad = None
        return challenger

    def _class_mix(self, frames: Tensor) -> Tensor:
        """The champion's mix of classes, drawn towards the labelled mix as far as the two are alike already."""
        seen, frequency = self.champion.probabilities(self.champion.codes(frames)).mean(0), self.memory.frequency
        usual = frames.new_tensor(frequency[: len(seen)] / max(frequency.sum(), 1))
        pull = (2 * torch.minimum(seen, usual).sum() - 1).clamp(0, 0.5)
        mix = seen ** (1 - pull) * usual.clamp(min=TINY) ** pull
        return mix / mix.sum()

    def _evidence(self, expert: Expert, held_out: np.ndarray, known: FrameRows, seed: int) -> Evidence:
        def answers(values: Tensor) -> Tensor:
            return expert.probabilities(expert.codes(values)).argmax(1).cpu()

        recent = self.drift.recent
        frames = self._values(recent)
        every, generator = answers(frames), torch.Generator(frames.device).manual_seed(seed)
        own, noisy = every[held_out], answers(_noisy(frames[held_out].repeat(NOISY_COPIES, 1), generator))
        right = answers(self._values(known)) == torch.as_tensor(known.targets.argmax(axis=1))
        fresh = float((every.numpy() == recent.label).sum() / max((recent.label != NO_LABEL).sum(), 1))
        return Evidence(own, _share(noisy == own.repeat(NOISY_COPIES)), _share(every[1:] != every[:-1]), right, fresh)


def wins(champion: Evidence, challenger: Evidence, classes: Tensor) -> bool:
    """The challenger has to be steadier, and must not have paid for it anywhere that can be checked."""
    gain = challenger.right.float() - champion.right.float()
    by_class = [gain[classes == number] for number in classes.unique()]
    return (
        challenger.steadiness > champion.steadiness
        and challenger.flicker <= champion.flicker * FLICKER_GROWTH + FLICKER_SLACK
        and challenger.fresh >= champion.fresh
        and _share(challenger.answers != champion.answers) <= MOST_CHANGED
        and float(gain.mean()) >= -ACCURACY_LOSS
        and all(float(part.sum()) >= -max(CLASS_LOSS_FRAMES, CLASS_LOSS * len(part)) for part in by_class)
    )


def _noisy(frames: Tensor, generator: torch.Generator) -> Tensor:
    borrowed = torch.rand(frames.shape, generator=generator, device=frames.device) < FEATURE_NOISE
    others = frames[torch.randperm(len(frames), generator=generator, device=frames.device)]
    return torch.where(borrowed, others, frames)


def _displacement(network: Network, frames: Tensor, known: Tensor) -> Tensor:
    """How far each feature typically is from its value in the nearest known frame."""
    twins = nearest(*(network.scaling.scaled(values).nan_to_num_(0) for values in (frames, known)))[1]
    return (frames - known[twins]).nan_to_num_(0, 0, 0).median(0).values


def _vagueness(logits: Tensor, mix: Tensor) -> Tensor:
    """Low when each answer is sure of itself and all together keep to `mix`, which stops one class taking over."""
    probabilities = logits.softmax(-1)
    entropy = -(probabilities * logits.log_softmax(-1)).sum(-1).mean()
    return entropy - (mix * (probabilities.mean(1) + TINY).log()).sum(-1).mean()


def _share(flags: Tensor) -> float:
    return float(flags.float().mean())
