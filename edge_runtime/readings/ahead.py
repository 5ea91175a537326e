"""What a buffer holds for frames that are yet to be made."""

from __future__ import annotations

from typing import Any, NamedTuple

from numpy.typing import NDArray

from edge_runtime.features.extractor import Times


class Ahead(NamedTuple):
    """The arrays may be views of the buffer."""

    times: Times
    series: NDArray[Any]  # a row for each channel
    #: A column for each frame: the place of its first reading, of its first new one, and after its last.
    bounds: Times
