"""Carries each channel's last value forward through the readings that lack it."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray


def last_present(absent: NDArray[np.bool_]) -> NDArray[np.intp]:
    """For each row and column: the last row up to that one in which the column is not absent, or else the first row.

    >>> last_present(np.array([[False, False], [True, False], [True, True]])).tolist()
    [[0, 0], [0, 1], [0, 1]]
    """
    return np.maximum.accumulate(np.where(absent, 0, np.arange(len(absent))[:, None]), axis=0)
