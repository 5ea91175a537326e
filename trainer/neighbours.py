"""How far frames are from the kept ones."""

from __future__ import annotations

import torch
from torch import Tensor

BLOCKS = 8


def nearest(frames: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """For each of `frames`, the distance to the nearest of `known`, and which that is."""
    distances, places = torch.cdist(frames, known).min(dim=1)
    return distances, places


def usual_distance(known: Tensor) -> float:
    """The same among the known frames, in time order, leaving out those close in time, which are always alike."""
    block = torch.arange(len(known), device=known.device) * BLOCKS // len(known)
    distances = torch.cdist(known, known).masked_fill_(block[:, None] == block, torch.inf).amin(dim=1)
    return float(distances.quantile(0.75))
