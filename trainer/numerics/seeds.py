"""Randomness that can be saved and repeated."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from trainer.saving import Unsaved


@dataclass
class Seeds:
    """The source of the seeds for every random choice. So a counter is all the state that randomness needs."""

    origin: Unsaved[int]
    draws: int = 0

    def draw(self) -> int:
        self.draws += 1
        return int(np.random.SeedSequence([self.origin % 2**64, self.draws]).generate_state(1)[0])

    def for_numpy(self) -> np.random.Generator:
        return np.random.default_rng(self.draw())

    def for_torch(self, device: torch.device) -> torch.Generator:
        return torch.Generator(device).manual_seed(self.draw())
