"""Notices when the frames no longer look like those that the model was trained on."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trainer.interface import Floats, Notice
from trainer.layout import Ints, Layout
from trainer.memory.store import NO_LABEL, FrameRows, Memory
from trainer.network.vae import Network
from trainer.numerics.arrays import spread_out
from trainer.numerics.neighbours import typical_distance, usual_distance
from trainer.saving import Unsaved


@dataclass(frozen=True)
class DriftThresholds:
    interval: int = 200  # frames between two looks, and so the frames that one look scores
    recent_frames: int = 600  # that a challenger adapts to
    known_frames: int = 512  # of the kept ones, to compare with
    drifted: float = 2.0  # scores
    recovered: float = 1.3
    worsened: float = 2.0  # times the score last announced
    least_distance: float = 0.05  # of a scaled feature; keeps a rock-steady signal from making much of nothing
    unlabelled_share: float = 0.5  # above which frames count as unlabelled
    patience_after_win: float = 1.2  # times the last wait for a challenge
    patience_after_loss: float = 2.0
    longest_wait: int = 20_000  # frames


class DriftVerdict(NamedTuple):
    score: float  # how many times further than usual the frames are from the known ones
    drifting: bool
    news: bool  # the drift has begun, or has worsened
    challenge: bool  # a challenger should try
    recent: FrameRows  # for a challenger: the frames since the sensors last changed
    complete: Ints  # the places of the kept frames that have a target and all the present sensors

    def notice(self, adapted: bool) -> Notice:
        return Notice("drift", None, {"score": round(self.score, 2), "adapted": adapted})


@dataclass
class DriftWatch:
    """Scores the newest frames against the kept ones. A change in the mix of classes is no drift."""

    thresholds: Unsaved[DriftThresholds] = field(default_factory=DriftThresholds)
    since: int = 0  # the frame at which the sensors last changed
    next_look: int = 0
    next_challenge: int = 0
    patience: int = 0  # frames between two challenges
    level: float = 0.0  # the score last announced, while the drift lasts

    def __post_init__(self) -> None:
        self._usual = torch.empty(0), 0.0  # the known frames of the last look, and their usual distance
        self.restart(0)

    def restart(self, frame: int) -> None:
        """The sensors changed at this frame."""
        self.since, self.next_look = frame, frame + self.thresholds.interval
        self.next_challenge, self.patience = 0, self.thresholds.interval
        self.level = 0.0

    def due(self, frame: int) -> bool:
        return frame >= self.next_look

    def look(self, memory: Memory, network: Network, present: Collection[str]) -> DriftVerdict | None:
        """None if there are too few frames. Asks for a challenge under drift, or if the sensors had few labels."""
        limits, kept = self.thresholds, memory.kept
        self.next_look = memory.count + limits.interval
        lineup = network.layout.names.intersection(present)
        recent = memory.since(max(self.since, memory.count - limits.interval))
        complete = np.flatnonzero(kept.witnesses[:, memory.layout.flags(lineup)].all(axis=1) & kept.useful)
        earlier = complete[kept.serial[complete] < memory.count - limits.interval]
        if not lineup or min(len(recent), len(earlier)) < limits.interval // 2:
            return None
        known = kept.values[earlier[spread_out(len(earlier), limits.known_frames)]]
        both = as_read(np.concatenate([recent.values, known]), memory.layout, network, present)
        scaled = network.scaling.scaled(both).nan_to_num_(0)
        score = self._score(scaled[: len(recent)], scaled[len(recent) :])
        news, drifting = self._is_news(score), bool(self.level)
        challenge = memory.count >= self.next_challenge and (drifting or self._lacks_labels(kept.label[complete]))
        if challenge:
            recent = memory.since(max(self.since, memory.count - limits.recent_frames))
        return DriftVerdict(score, drifting, news, challenge and self._lacks_labels(recent.label), recent, complete)

    def _lacks_labels(self, labels: Ints) -> bool:
        return bool((labels == NO_LABEL).mean() > self.thresholds.unlabelled_share)

    def _score(self, frames: Tensor, known: Tensor) -> float:
        floor: float = self.thresholds.least_distance * frames.shape[1] ** 0.5
        if not torch.equal(self._usual[0].to(known.device), known):
            self._usual = known, usual_distance(known)
        return typical_distance(frames, known) / max(self._usual[1], floor)

    def _is_news(self, score: float) -> bool:
        limits = self.thresholds
        if score < limits.recovered:
            self.level = 0.0
        if score < max(limits.drifted, limits.worsened * self.level):
            return False
        self.level, self.next_challenge, self.patience = score, 0, limits.interval
        return True

    def challenged(self, frame: int, won: bool) -> None:
        """Plan the next challenge. The wait grows, most after a loss, so that a settled gateway trains seldom."""
        limits = self.thresholds
        self.next_challenge = frame + self.patience
        growth = limits.patience_after_win if won else limits.patience_after_loss
        self.patience = min(limits.longest_wait, int(self.patience * growth))


def as_read(frames: Floats, source: Layout, network: Network, present: Collection[str]) -> Tensor:
    """The frames in the network's layout, with nothing but the present sensors."""
    values = network.layout.take(frames, source)
    values[:, ~network.layout.mask(present)] = np.nan
    return torch.as_tensor(values, device=network.device)
