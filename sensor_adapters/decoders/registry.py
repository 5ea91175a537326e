"""Finds the decoder for a sensor's format."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from sensor_adapters.decoders.binary import PacketDecoder
from sensor_adapters.decoders.json import decode_json, split_after_words
from sensor_adapters.decoders.nmea import decode_nmea
from sensor_adapters.decoders.pairs import decode_pairs, has_pairs
from sensor_adapters.decoders.text import decode_delimited, decode_pattern
from sensor_adapters.decoders.values import to_number, to_text
from sensor_adapters.plugins import load_plugin
from sensor_adapters.sensors import SensorSettings

#: Returns a dict of fields by name, a list of them by position, or one value. Returns None for a payload that is sound
#: but not this sensor's, and raises BadPayload for one that is not sound.
Decoder = Callable[[bytes], Any]


def sniff(text: str) -> str:
    """Which of `json`, `kv`, `number` and `csv` a payload looks like."""
    if text.startswith(("{", "[")):
        return "json"
    if has_pairs(text):
        return "kv"
    return "csv" if to_number(text) is None else "number"


def fit(format_name: str | None, text: str) -> int:
    """How much it says about a payload that this format could decode it, from 0 to 3.

    The four that are told by their looks decode most text. Any other takes only its own.
    """
    if format_name not in (None, "json", "kv", "number", "csv"):
        return 3
    looks = "csv" if text.startswith("[") and "{" not in text else sniff(text)
    if looks == format_name or (format_name is None and looks in ("json", "kv")):
        return 2
    return int(format_name == "csv" and looks == "number")  # a row of one cell


def _decode_any(text: str, separator: str | None, decimal: str) -> Any:
    kind = sniff(text)
    if kind == "json":
        return decode_json(text)
    if kind == "kv":
        return decode_pairs(text, separator)
    return text if kind == "number" else decode_delimited(text, separator, decimal)


def _decode_json_in_text(payload: bytes) -> Any:
    parts = split_after_words(to_text(payload))
    return parts and decode_json(parts[1])


def _pattern_decoder(sensor: SensorSettings) -> Decoder:
    try:
        pattern = re.compile(sensor.pattern or "")
    except re.error as error:
        raise ValueError(f"`pattern` is not a regular expression: {error}") from None
    if not pattern.groups:
        raise ValueError("the regex format needs a `pattern` with a group in brackets for each channel")
    return lambda payload: decode_pattern(to_text(payload), pattern)


def _nmea_decoder(sensor: SensorSettings) -> Decoder:
    if not (sentence := sensor.sentence):
        raise ValueError("the nmea format needs a `sentence`, such as MWV")
    return lambda payload: decode_nmea(to_text(payload), sentence)


#: What makes each built-in format's decoder from a sensor's settings, as a plugin's entry point does.
FORMATS: dict[str, Callable[[SensorSettings], Decoder]] = {
    "json": lambda sensor: lambda payload: decode_json(to_text(payload)),
    "json-in-text": lambda sensor: _decode_json_in_text,
    "csv": lambda sensor: lambda payload: decode_delimited(to_text(payload), sensor.separator, sensor.decimal),
    "kv": lambda sensor: lambda payload: decode_pairs(to_text(payload), sensor.separator),
    "number": lambda sensor: to_text,
    "regex": _pattern_decoder,
    "nmea": _nmea_decoder,
    "binary": PacketDecoder,
}


def make_decoder(sensor: SensorSettings) -> Decoder:
    """Raises ValueError where the sensor's settings do not suit its format."""
    if sensor.format is None:
        return lambda payload: _decode_any(to_text(payload), sensor.separator, sensor.decimal)
    make = FORMATS.get(sensor.format) or load_plugin("edge_runtime.decoders", sensor.format)
    return make(sensor)
