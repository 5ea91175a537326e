"""What a guess gives."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sensor_adapters.logs.context import Column


@dataclass(slots=True)
class Draft:
    """The settings of a sensor that would read one record."""

    channels: list[tuple[Column, str]]  # each series, with its `field`
    record: Mapping[str, Any]  # as decoded, by field
    match: Mapping[str, str] = field(default_factory=dict)  # the fields that tell its sensor from others
    settings: Mapping[str, Any] = field(default_factory=dict)  # its other keys, such as `format` and `prefix`
    time: str | None = None  # as written
    time_key: str = ""
    payload: str | None = None  # the record by itself, where a message holds several
