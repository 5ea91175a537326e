"""A `sensor_changed` event in words. They say first that it may be a fault, which readings cannot rule out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

SHOWN_CHANNELS = 8


def jump_text(sensor: str | None, details: Mapping[str, Any]) -> str:
    if "replaces" in details:
        return _mismatch_text(sensor, details)
    channels = list(details.get("channels", {}).items())
    lines = [f"{name}: {{scale: {_yaml(each['scale'])}, offset: {_yaml(each['offset'])}}}" for name, each in channels]
    settings = ", ".join(lines[:SHOWN_CHANNELS]) + (" and more" if len(lines) > SHOWN_CHANNELS else "")
    warning = f"The readings of {sensor} jumped, which may be a real fault: look at the machine."
    if details.get("corrected") and all(each == {"gain": 1, "offset": 0} for each in details["changes"].values()):
        return f"{warning} They are back in their first unit's range, and are no longer converted."
    if details.get("corrected"):
        return f"{warning} They fit another unit exactly, and are now converted back."
    ended = " They were converted until now, and no longer are." if details.get("taken_back") else ""
    advice = f" If only the unit or the device changed, set in the map {settings}." if settings else ""
    return warning + ended + advice


def _mismatch_text(sensor: str | None, details: Mapping[str, Any]) -> str:
    line = " {name} is {level:.4g} with a spread of {spread:.2g}, and was {old_level:.4g} with {old_spread:.2g}."
    readings = [line.format(name=name, **each) for name, each in details["readings"].items()][:SHOWN_CHANNELS]
    return (
        f"{sensor} does not read as {details['replaces']} usually did.{''.join(readings)} That may be a real fault: "
        "look at the machine. If the gain or the offset is another, set `scale` and `offset` in the map. "
        + ("The old model is used all the same." if details["inherits"] else "Until then the old model is not trusted.")
    )


def _yaml(number: float) -> str:
    """YAML takes `1e-06` for text.

    >>> _yaml(1e-6), _yaml(-40.0)
    ('1.0e-06', '-40')
    """
    text = f"{number:.7g}"
    return text if "." in text else text.replace("e", ".0e")
