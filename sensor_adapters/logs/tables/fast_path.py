"""The quickest way through a table, for chunks whose columns of readings are each all plain numbers or all empty."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from sensor_adapters.samples import as_numbers


class Grid(NamedTuple):
    columns: list[Sequence[str]]  # blank but for those asked for as text
    used: list[int]  # the columns of readings that are not empty
    values: NDArray[np.float64]


def _numbers(
    data: NDArray[np.uint8], marks: NDArray[np.intp], sizes: NDArray[np.intp], used: list[int]
) -> NDArray[np.float64] | None:
    """The cells of these columns, read as one JSON array, which takes less than half the time of `numpy.loadtxt`."""
    listed, wanted = data.copy(), np.zeros(sizes.shape, bool)
    listed[marks], wanted[:, used] = ord(","), True
    try:  # an empty cell among numbers is an error too
        values = as_numbers(from_json(b"[%b]" % listed[np.repeat(wanted.ravel(), sizes.ravel())][:-1].tobytes()))
    except ValueError:
        return None
    if values is None or len(values) != len(sizes) * len(used) or np.isinf(values).any():
        return None
    return values.reshape(-1, len(used))[:, np.searchsorted(sorted(used), used)]


def read_grid(lines: list[str], separator: str, width: int, numeric: list[int], texts: list[int]) -> Grid | None:
    """None for a chunk that needs more care. No string is made of a reading, which is where the time would go."""
    text = "\n".join(lines) + "\n"
    if separator == " " or '"' in text or not (text + separator).isascii():
        return None
    data = np.frombuffer(text.encode(), np.uint8)
    marks = np.flatnonzero((data == ord(separator)) | (data == ord("\n")))
    if len(marks) != width * len(lines) or (data[marks[width - 1 :: width]] != ord("\n")).any():
        return None
    ends, sizes = marks.reshape(-1, width), np.diff(marks, prepend=-1).reshape(-1, width)  # each cell with its mark
    filled = (np.ascontiguousarray(sizes.T).max(axis=1) > 1).tolist()
    used = [index for index in numeric if filled[index]]
    if not used or (values := _numbers(data, marks, sizes, used)) is None:
        return None
    columns: list[Sequence[str]] = [[""] * len(lines)] * width
    for index in texts:
        if filled[index]:
            starts = ends[:, index] - sizes[:, index] + 1
            spans = zip(starts.tolist(), ends[:, index].tolist(), strict=True)
            columns[index] = [text[start:stop] for start, stop in spans]
    return Grid(columns, used, values)
