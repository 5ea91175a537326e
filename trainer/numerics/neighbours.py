"""How far frames are from the kept ones."""

from __future__ import annotations

import math

import torch
from torch import Tensor

TIME_BLOCKS = 8  # A frame's neighbours in time are always alike, so those of its own block do not count.


def nearest(frames: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """For each of `frames`, the distance to the nearest of `known`, and which that is."""
    distances, places = torch.cdist(frames, known).min(dim=1)
    return distances, places


def typical_distance(frames: Tensor, known: Tensor) -> float:
    """The median of those distances. It is quicker, since it need not find out which frames they are to."""
    squares = torch.addmm(known.square().sum(dim=1), frames, known.T, alpha=-2).amin(dim=1) + frames.square().sum(dim=1)
    return math.sqrt(max(float(squares.median()), 0))


def _twins(known: Tensor) -> tuple[Tensor, Tensor]:
    """The same among the known frames, in time order, leaving out those close in time, which are always alike."""
    block = torch.arange(len(known), device=known.device) * TIME_BLOCKS // len(known)
    distances, places = torch.cdist(known, known).masked_fill_(block[:, None] == block, torch.inf).min(dim=1)
    return distances, places


def usual_distance(known: Tensor) -> float:
    return float(_twins(known)[0].quantile(0.75))


def separation(known: Tensor, classes: Tensor) -> float:
    """How far classes form clusters: 1 if each frame's nearest is of its class, and 0 if that is only luck."""
    luck = float((classes.bincount() / len(classes)).square().sum())
    return (float((classes[_twins(known)[1]] == classes).float().mean()) - luck) / (1 - luck) if luck < 1 else 0.0
