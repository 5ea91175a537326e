"""Makes a confidence mean what it says, from frames that had not been trained on."""

from __future__ import annotations

import numpy as np

from trainer.interface import Floats
from trainer.network.ensemble import TINY

POWERS = np.geomspace(1 / 3, 3, 17)
FADING_FRAMES = 300.0  # frames, over which a loss is forgotten
LOSS_BOUND = 8  # stops one wrong label from flattening every confidence
CAUTION_LOSS = 3.0  # how much log loss it takes to move away from leaving the probabilities as they are


class Calibration:
    """Keeps the discounted log loss of the probabilities raised to each of some powers, and picks the best."""

    def __init__(self) -> None:
        self.risks = np.zeros(len(POWERS))

    def update(self, probabilities: Floats, truth: np.ndarray) -> None:
        logits = POWERS[:, None, None] * np.log(np.maximum(probabilities, TINY, dtype=np.float64))
        losses = np.log(np.exp(logits).sum(axis=2)) - logits[:, np.arange(len(truth)), truth]
        self.risks = self.risks * (1 - 1 / FADING_FRAMES) ** len(truth) + np.minimum(losses, LOSS_BOUND).sum(axis=1)

    @property
    def sharpness(self) -> float:
        return float(POWERS[np.argmin(self.risks + CAUTION_LOSS * np.log(POWERS) ** 2)])
