"""Which frames a label is for. The pipeline and the report must agree on it. Times are microseconds."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Times = TypeVar("Times", int, NDArray[Any])


def reach(first: Times, last: Times, every: int) -> tuple[Times, Times]:
    """A label's first frame, and how far it reaches. One that ends before that frame still takes it.

    >>> reach(12, 13, every=10), reach(12, 35, every=10)
    ((20, 20), (20, 35))
    """
    frame = first + -first % every
    return frame, max(last, frame) if isinstance(last, int) else np.maximum(last, frame)
