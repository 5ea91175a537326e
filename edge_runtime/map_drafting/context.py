"""Suggests the channels that are causes, by their names."""

from __future__ import annotations

import re
from collections.abc import Iterable

_LOAD = {"load", "rpm", "speed", "setpoint", "demand", "throttle"}
_WEATHER = {"ambient", "outside", "outdoor", "weather", "room", "wind", "dew", "irradiance"}


def likely_context(channels: Iterable[str]) -> list[str]:
    """
    >>> likely_context(["drive.motorRpm", "room.temp", "motor.winding_temp", "pump.payload"])
    ['drive.motorRpm', 'room.temp']
    """
    names = list(channels)
    found = [
        name for name in names if (_LOAD | _WEATHER) & set(map(str.lower, re.findall("[A-Z]?[a-z]+|[A-Z]+", name)))
    ]
    return found if len(found) < len(names) else []
