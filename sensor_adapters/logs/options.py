"""The `log` section of the sensor map."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, ValidationError, field_validator

from sensor_adapters.errors import InputError
from sensor_adapters.logs.time.dates import parse_stamp
from sensor_adapters.settings import Settings
from sensor_adapters.value_types import MapPath, Name, find_zone

LogFormat = Literal["auto", "table", "wide", "long", "influx", "json", "mqtt", "serial"]


class LogOptions(Settings):
    """How to read logs, where recognition is not enough. Each key is also an option of replay, inspect and init."""

    format: LogFormat = "auto"
    """The kind of log. `table` is `wide` (a column for each channel) or `long` (a row for each value)."""
    encoding: str | None = None
    """The text encoding, such as `cp1250`. UTF-8, UTF-16 and Windows-1252 are recognised."""
    separator: str | None = Field(default=None, min_length=1)
    """The character between a table's cells, or `tab` or `space`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    time: Name | None = None
    """The column or JSON key that holds the time."""
    time_format: str | None = None
    """How times are written: `s`, `ms`, `us`, `ns`, `excel` (days since 1900), or a strptime pattern."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """The order of day, month and year in dates such as 03/04/26."""
    timezone: str | None = None
    """The zone of times that name none, such as `Europe/Berlin` or `+01:00`. UTC unless the log states one."""
    rate: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Rows a second, for a log with no times."""
    start: str | None = None
    """When a log with no dates began, as an ISO 8601 date or time. Otherwise 1970-01-01."""
    channels: str | None = None
    """Names for the channels of a WAV or `.npy` file, with commas: `x,y,z`, or `vib.x,vib.y` to name the sensor too."""
    label: Name | None = None
    """The column or JSON key that holds labels. Otherwise the one called `label`."""
    labels: MapPath | None = None
    """A separate table of labels, with the columns `time,label` or `start,end,label`."""
    columns: dict[Name, str] = Field(default_factory=dict)
    """Names in the log, each with the `sensor.channel` that it holds, where the two differ."""

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        if name is not None:
            find_zone(name)
        return name

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f"unknown encoding {name!r}") from None
        return name

    @field_validator("separator")
    @classmethod
    def _one_character(cls, text: str | None) -> str | None:
        text = {"tab": "\t", "\\t": "\t", "space": " "}.get(text or "", text)
        if text is not None and (len(text) != 1 or text in '\r\n"'):
            raise ValueError("a separator is one character, or `tab` or `space`")
        return text

    @field_validator("start", mode="before")
    @classmethod
    def _whole_date(cls, value: object) -> str | None:
        if value is None:
            return None
        stamp = parse_stamp(text := str(value))
        if not (text[:4].isdecimal() and stamp and isinstance(stamp.day, int)):
            raise ValueError(f"{text!r} is not a date; write it like 2026-03-14 or 2026-03-14T13:00:00Z")
        return text

    @field_validator("time_format")
    @classmethod
    def _known_time_format(cls, text: str | None) -> str | None:
        if text not in (None, "s", "ms", "us", "ns", "excel") and "%" not in (text or ""):
            raise ValueError("write s, ms, us, ns, excel, or a pattern such as %d.%m.%Y %H:%M")
        return text


def merge_log_flags(options: LogOptions | None, log_flags: Mapping[str, Any]) -> LogOptions:
    """The map's `log` section, overridden by the command line."""
    try:
        return LogOptions.model_validate({**(options.model_dump() if options else {}), **log_flags})
    except ValidationError as error:
        problem = error.errors()[0]
        flag = "--" + str(problem["loc"][0]).replace("_", "-")
        raise InputError(f"{flag}: {problem['msg'].removeprefix('Value error, ')}") from None
