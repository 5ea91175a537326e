"""Tells readings near the end of float32's range from the garbage and the error codes that also lie there."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

LARGEST = float(np.finfo(np.float32).max)  # features are float32
LARGE, SUSPECT = 1e30, 1e37
COMPANY, REACH = 3, 16  # so many different large values, each within so many readings of the last, are no accident


class Magnitudes:
    """Hears only of the values beyond `LARGE`, so that others cost nothing."""

    def __init__(self, channels: int) -> None:
        # For each channel: the last such value, its reading's number, and how many different ones led up to it.
        self._table = np.tile(np.array([np.nan, -np.inf, 0]), (channels, 1))

    def allows(self, position: int, number: int, value: float) -> bool:
        """`number` counts the sensor's readings from 0. A channel that starts out large is taken at its word."""
        if not abs(value) <= LARGEST:
            return False
        last, at, company = self._table[position].tolist()
        company = company + (value != last) if number - at <= REACH else 1 if number else COMPANY
        self._table[position] = value, number, company
        return bool(abs(value) <= SUSPECT or company >= COMPANY)

    def state(self) -> dict[str, NDArray[Any]]:
        return {"large": self._table.copy()}

    def restore(self, state: dict[str, NDArray[Any]]) -> None:
        self._table = state["large"].copy()
