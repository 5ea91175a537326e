"""The order in which a person expects names."""

from __future__ import annotations

import re


def natural(name: str) -> list[tuple[float, str]]:
    """A sort key. Names that differ only in case or in leading zeros still have a fixed order.

    >>> sorted(["pump10", "pump2", "Pump3", "pump", "pump02"], key=natural)
    ['pump', 'pump02', 'pump2', 'Pump3', 'pump10']
    """
    parts = [(float(part), "") if part.isdecimal() else (-1, part.lower()) for part in re.split(r"(\d+)", name)]
    return [*parts, (-2, name)]
