"""Draws training batches from the kept frames, on the device."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainer.channels import channel_numbers
from trainer.layout import Bools, rearranged
from trainer.memory.store import NO_LABEL, Memory
from trainer.network.telling import most_noise
from trainer.network.vae import Network
from trainer.network.wandering import wandering
from trainer.numerics.arrays import spread_out
from trainer.numerics.neighbours import separation
from trainer.numerics.scaling import Scaling

Lineups = Mapping[frozenset[str], float]  # sets of sensors to train for, each with its share; the present one first

DROPOUT_SHARE = 0.15  # of the frames lose some sensors at random, in case those die
CHANNEL_DROPOUT_SHARE, MOST_CHANNELS_DROPPED = 0.15, 0.6  # and as many lose up to this share of the channels
FRESH_FRAMES = 1000  # frames, over which a label's extra weight fades
DRIFT_OVERSHOOT = 2.0  # frames are moved up to this many displacements, as nearest neighbours understate a drift
PLENTIFUL_LABELS = 2000  # labels, beyond which ever less noise is needed against overfitting
NARROW_FEATURES, MOST_NOISE_FACTOR = 24, 4  # features, beyond which the noise grows with their number; to this multiple
WELL_SEPARATED = 0.9  # the separation from which classes count as lying well apart
FEWEST_FOR_SEPARATION, MOST_FOR_SEPARATION = 64, 512  # frames
MOST_FRESH_BOOST = 20.0  # of one frame's odds, so that one wrong label cannot fill a batch
OWN_FRAMES = 60  # of a class, at which a newcomer's frames halve the weight of its twin's history of that class


class TrainingBatch(NamedTuple):
    """Each tensor has the steps as its first axis, or is one step's."""

    flat: Tensor
    cells: Tensor
    scaled: Tensor  # what to reconstruct: the frame's own sensors, and those hidden from the encoder
    weight: Tensor  # of each feature in that reconstruction
    target: Tensor
    noise: Tensor
    teacher_mean: Tensor  # the teacher's posterior
    teacher_log_variance: Tensor
    anchored: Tensor  # 1 where that posterior is known


class Table:
    """The kept frames in a network's layout, and how often each is drawn for each lineup."""

    def __init__(
        self,
        memory: Memory,
        network: Network,
        teacher: Network | None,
        lineups: Lineups,
        emphasis: np.ndarray | float = 1.0,
        displacement: Tensor | None = None,
    ) -> None:
        self.network, rows, layout = network, memory.kept, network.layout
        values = layout.take(rows.values, memory.layout)
        real = rearranged(rows.witnesses, memory.layout.sensors, layout.sensors, False)
        targets, present = rows.targets, layout.present(values)
        real &= present
        balance, shift = _balance(memory, targets)
        flags = np.array([layout.flags(lineup) for lineup in lineups])
        given = memory.layout.present(rows.values)
        odds = [_odds(memory, given, lineup, balance * emphasis, network) for lineup in lineups]
        odds = [share * o / max(o.sum(), 1e-12) for share, o in zip(lineups.values(), odds, strict=True)]
        cumulative = np.concatenate(odds).cumsum()
        self.empty = not cumulative[-1:].any()
        self.cumulative = self._put((cumulative / max(cumulative[-1:].sum(), 1e-12)).astype(np.float32))
        self.values, self.targets, self.shift = self._put(values), self._put(targets), self._put(shift)
        self.flags, self.owner, self.real = self._put(flags), self._put(layout.owner), self._put(real)
        channel = channel_numbers(layout)
        self.channel, self.channels = self._put(channel), int(channel.max(initial=0))
        self.wandering = self._put(shares) if (shares := wandering(memory, layout)).any() else None
        self.teacher = teacher if network.recipe.alignment else None
        own = np.flatnonzero(real[:, flags[0]].all(axis=1) & rows.useful)
        sample = own[spread_out(len(own), MOST_FOR_SEPARATION)]
        self.separation = _separation(
            network, values[sample] * np.where(flags[0][layout.owner], 1, np.nan), targets[sample]
        )
        # Where classes lie well apart, blends of frames put the borders midway, which helps under drift. Elsewhere
        # blends blur real borders, and it is overfitting that needs a remedy.
        self.blend = network.recipe.blend if self.separation >= WELL_SEPARATED else 0.0
        # A machine's usual condition is not blended, so that a fault which is milder than those labelled is still one.
        self.usual = self._put((2 * memory.own_frequency > memory.own_frequency.sum()).astype(np.float32)[:, None])
        labelled = max(int(np.count_nonzero(rows.label[own] != NO_LABEL)), 1)
        # Among many features most have a stand-in, and a model that uses them all outlasts a change in a few.
        width = np.count_nonzero(~np.isnan(values[sample]).all(axis=0) & flags[0][layout.owner])
        noise = network.recipe.swap_noise * float(np.clip(width / NARROW_FEATURES, 1, MOST_NOISE_FACTOR))
        self.feature_noise: Tensor | None = None  # how often each feature is taken from another frame
        if noise and not self.blend:
            most = most_noise(np.where(flags[0][layout.owner], values[own], np.nan), targets[own].argmax(axis=1))
            self.feature_noise = self._put(np.minimum(most, noise * min(1, PLENTIFUL_LABELS / labelled)))
        self.displacement = displacement  # by how much each feature has drifted
        self.aligned = self.teacher is not None
        if teacher is not None:
            self.teacher_values = self._put(teacher.layout.take(rows.values, memory.layout))
            self.anchored = self._put(memory.reported(teacher.layout.names)).float()

    def _put(self, array: NDArray[np.generic]) -> Tensor:
        return torch.as_tensor(array, device=self.network.device)

    def draw(self, steps: int, generator: torch.Generator | None, stride: int = 1) -> TrainingBatch:
        """Batches for several steps at once, since it is the number of operations that costs, not their size."""
        network, recipe = self.network, self.network.recipe
        count = steps * recipe.batch * stride

        def uniform(*shape: int) -> Tensor:
            return torch.rand(shape, generator=generator, device=network.device)

        picks = torch.searchsorted(self.cumulative, uniform(count), right=True).clamp_(max=len(self.cumulative) - 1)
        rows, shown = picks % len(self.values), self.flags[picks // len(self.values)]
        values, target = self.values[rows], self.targets[rows]
        weight = self.real[rows][:, self.owner] & ~values.isnan()
        if self.displacement is not None:
            values = values.addcmul(uniform(count, 1), self.displacement, value=DRIFT_OVERSHOOT)
        if self.blend:
            rare = 1 - target @ self.usual
            share = self.blend * uniform(count, 1) * rare
            values = values.addcmul(share, (values.roll(1, 0) - values).nan_to_num_(0, 0, 0))
            target = target.lerp(target.roll(1, 0), share * rare.roll(1, 0))
        if self.wandering is not None:  # such a feature fits the labels, and only until they end
            shuffled = (uniform(count, 1) < self.wandering) & ~values.isnan()
            values = torch.where(shuffled, values.roll(3, 0), values)
        scaled = network.scaling.scaled(values).nan_to_num_(0)
        if self.feature_noise is not None:
            borrowed = uniform(*values.shape) < self.feature_noise
            borrowed[:, network.binned + network.plain :] = False
            values = torch.where(borrowed & ~values.isnan(), values.roll(2, 0), values)
        survivors = shown & (uniform(*shown.shape) > uniform(count, 1) * (uniform(count, 1) < DROPOUT_SHARE))
        shown = torch.where(survivors.any(1, keepdim=True), survivors, shown)
        hidden = ~shown[:, self.owner]
        if self.channels:
            rate = MOST_CHANNELS_DROPPED * uniform(count, 1) * (uniform(count, 1) < CHANNEL_DROPOUT_SHARE)
            hidden |= (uniform(count, self.channels + 1) < rate)[:, self.channel] & (self.channel > 0)
        inputs = network.inputs(values.masked_fill(hidden, torch.nan))
        noise = torch.randn((count, recipe.latent), generator=generator, device=network.device)
        parts = (*inputs, scaled, weight / weight.sum(1, keepdim=True).clamp(min=1), target, noise)
        return TrainingBatch(
            *(part.unflatten(0, (steps, recipe.batch * stride)) for part in (*parts, *self._anchors(rows, noise)))
        )

    def _anchors(self, rows: Tensor, like: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if self.teacher is None:
            return torch.zeros_like(like), torch.zeros_like(like), torch.zeros_like(like[:, 0])
        posterior = self.teacher.encode(self.teacher.inputs(self.teacher_values[rows]))
        return posterior.mean.transpose(0, 1), posterior.log_variance.transpose(0, 1), self.anchored[rows]


def lineup_odds(memory: Memory, network: Network, lineup: Collection[str]) -> NDArray[np.float64]:
    """How much each kept frame counts for these sensors. 0 unless it has values for all of them."""
    given = memory.layout.present(memory.kept.values)
    odds = _odds(memory, given, lineup, _balance(memory, memory.kept.targets)[0], network)
    return np.asarray(odds * given[:, memory.layout.flags(lineup)].all(axis=1))


def _separation(network: Network, values: NDArray[np.floating], targets: NDArray[np.float32]) -> float:
    if len(values) < FEWEST_FOR_SEPARATION or network.arrays:
        return 0.0
    scaled = Scaling(network.scaling.table).scaled(torch.tensor(values, dtype=torch.float32)).nan_to_num_(0)
    return separation(scaled, torch.as_tensor(targets.argmax(axis=1)))


def _balance(memory: Memory, targets: NDArray[np.float32]) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    """Each frame's odds, so that rare classes are drawn more often, and the shift of the logits that undoes it."""
    kept = targets.sum(axis=0, dtype=np.float64) + 1e-6
    natural = kept + memory.evicted
    drawn = np.sqrt(natural) * np.minimum(1, np.sqrt(kept))
    shift = 0.5 * np.log(drawn / drawn.sum() / (natural / natural.sum())) * (kept >= 1)
    return targets @ (drawn / kept), shift.astype(np.float32)


def _odds(
    memory: Memory, given: Bools, lineup: Collection[str], balance: NDArray[np.float64], network: Network
) -> NDArray[np.float64]:
    """How often each frame is drawn for one lineup. `given` says which sensors it has values for."""
    recipe, rows, flags = network.recipe, memory.kept, memory.layout.flags(lineup)
    present = given[:, flags]
    cover, true = present.mean(axis=1), (rows.witnesses[:, flags] & present).mean(axis=1)
    translated = (cover - true) * 0.5**rows.hops
    odds = cover * (true + translated * min(1, recipe.translated / max(translated.sum(), 1))) * balance
    if (carried := (rows.carried & ~rows.real)[:, flags].any(axis=1)).any():
        odds = odds * _own_frames_first(odds, rows.targets, np.asarray(carried), np.all(rows.real[:, flags], axis=1))
    # A few fresh labels say more about the present than their number suggests.
    fresh = freshness(memory, FRESH_FRAMES) * odds * true
    wanted = recipe.recent_share * odds.sum() / max(fresh.sum(), 1e-12)
    return np.asarray(odds + fresh * np.clip(wanted - 1, 0, MOST_FRESH_BOOST))


def freshness(memory: Memory, fading_frames: int) -> NDArray[np.float64]:
    """For each kept frame: 1 if it has only just been labelled, less the older it is, and 0 without a label."""
    return np.asarray((memory.kept.label != NO_LABEL) * np.exp((memory.kept.serial - memory.count) / fading_frames))


def _own_frames_first(
    odds: NDArray[np.float64], targets: NDArray[np.float32], carried: NDArray[np.bool_], own: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Factors for the odds, under which each class keeps its weight.

    Twins differ a little, and drift apart. So a twin's history of a class gives way as the newcomer sees that class.
    Here it has seen the first class 60 times, and the second never:

    >>> targets, own = np.eye(2)[np.repeat([0, 0, 1], 60)], np.arange(180) < 60
    >>> _own_frames_first(np.ones(180), targets, ~own, own)[::60].round(2).tolist()
    [1.33, 0.67, 1.0]
    """
    shown, history = (odds * own) @ targets, (odds * carried) @ targets
    kept = OWN_FRAMES / (OWN_FRAMES + own @ targets)
    gain = (shown + history) / np.maximum(shown + kept * history, 1e-12)
    return np.where(carried, targets @ (kept * gain), np.where(own, targets @ gain, 1))
