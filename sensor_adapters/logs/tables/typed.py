"""A table whose columns have types already, such as a data frame. Its numbers never become text."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sensor_adapters.logs.files import LogFile

TypedColumn = NDArray[Any]


class TypedTable(LogFile):
    """It stands where a file does. A column has numbers, text, durations, or times on a wall clock.

    The times of the columns that are `in_utc` name that zone.
    """

    def __init__(self, name: str, columns: Mapping[str, TypedColumn], in_utc: frozenset[str] = frozenset()) -> None:
        self.name, self.columns, self.in_utc = name, columns, in_utc
        self.size, self.position, self.damage = min(map(len, columns.values()), default=0), 0, None  # in rows

    def without(self, *names: str | None) -> TypedTable:
        return TypedTable(self.name, {key: each for key, each in self.columns.items() if key not in names}, self.in_utc)

    def texts(self, name: str, rows: slice) -> list[str]:
        """As a CSV file would have them."""
        values = self._values(name, rows)
        if values.dtype.kind == "M":
            zone: Any = "UTC" if name in self.in_utc else "naive"
            cells = np.where(np.isnat(values), "", np.datetime_as_string(values, "us", zone))
        else:
            cells = np.where(values == values, values.astype(str), "")
        return list(cells.tolist())

    def numbers(self, name: str, rows: slice) -> NDArray[np.float64] | None:
        """None unless each is a number or missing."""
        values = self._values(name, rows)
        return values.astype(np.float64) if values.dtype.kind in "biuf" and not np.isinf(values).any() else None

    def is_duration(self, name: str) -> bool:
        """Its values are given in seconds, whatever unit its name has."""
        return self.columns[name].dtype.kind == "m"

    def _values(self, name: str, rows: slice) -> TypedColumn:
        values = self.columns[name][rows]
        return values / np.timedelta64(1, "s") if self.is_duration(name) else values
