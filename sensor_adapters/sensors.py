"""The settings of a sensor, its channels, and the labels."""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat, PositiveInt, field_validator, model_validator

from sensor_adapters import limits
from sensor_adapters.feature_settings import Entry, check_features
from sensor_adapters.settings import BadKey, Settings, Shorthand
from sensor_adapters.topics import check_filter
from sensor_adapters.value_types import Duration, Name, Timeout, find_zone

NumberType = Literal["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]
Order = Literal["big", "little"]

#: Joins the name of a wildcard's entry in the map to the name of a sensor that it has enrolled.
ENROLLED_MARK = ":"
#: The keys of a sensor, beside its channels, that shape frames. They are saved with the state.
FRAME_KEYS = {"timeout", "replaces", "shape", "stuck", "enrol", "topic", "features", "sample_rate"}
#: The keys of a channel that decide what its values mean.
CONVERSION_KEYS = {"field", "scale", "offset"}
#: Those of a channel.
CHANNEL_FRAME_KEYS = {"unit", "counter", "wrap", "rests"} | CONVERSION_KEYS

_TEXT = {"type": "string"}
_POSITION = {"type": "integer", "x-kind": "text"}
_CHANNEL_LIST = {"type": "array", "items": {"type": ["string", "number", "boolean", "object"]}}


def _from_hex(value: object) -> object:
    return int(value, 16) if isinstance(value, str) and re.fullmatch("0[xX][0-9a-fA-F]{1,16}", value) else value


def _checked_topic(topic: str) -> str:
    check_filter(topic)
    return topic


@lru_cache(maxsize=64)
def _cell_names(channel: str, shape: tuple[int, ...]) -> tuple[str, ...]:
    return tuple("_".join([channel, *map(str, cell)]) for cell in itertools.product(*map(range, shape)))


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


Topic = Annotated[str, AfterValidator(_checked_topic)]
FieldName = Annotated[str, Field(min_length=1), Shorthand(_POSITION)]
_Hex = BeforeValidator(_from_hex)


class ChannelSettings(Settings):
    """One quantity that a sensor measures."""

    field: FieldName | None = None
    """Where the payload holds it: a JSON path such as `AM2301.Temperature`, `axes[0]` or `probes[id=A7].temp`, a key, a
    named group, or a position counted from 1. The default is the channel's name, or the position after the previous
    channel's."""
    scale: FiniteFloat = 1.0
    """The reading is the raw value times `scale` plus `offset`."""
    offset: FiniteFloat = 0.0
    """Added after scaling."""
    unit: str | None = None
    """The unit of the reading. A payload may repeat it after the number."""
    range: tuple[float, float] | None = None
    """The lowest and highest plausible reading, after scaling. Others are dropped and counted."""
    invalid: Annotated[tuple[Annotated[float, _Hex], ...], Shorthand({"type": "number"})] = ()
    """Raw values that stand for an error, such as a DS18B20's 85 and -127. They are dropped and counted."""
    states: dict[Name, FiniteFloat] = Field(default_factory=dict)
    """Numbers for words, beyond the usual true, on, open and their opposites."""
    counter: bool | None = None
    """It counts up, as energy or hours do, so its [rate](#counters-and-angles) is used in place of its total. With
    `false`, it is never taken for a counter."""
    wrap: Annotated[FiniteFloat, Field(gt=0)] | None = None
    """The reading at which it is 0 again, after scaling: 360 for an angle in degrees, 65536 for a 16-bit counter."""
    rests: bool = False
    """It may stay at one value, as a valve does, so it is never taken for [stuck](events.md#a-stuck-channel)."""
    type: NumberType = "uint16"
    """Binary and Modbus: how the number is stored."""
    address: Annotated[int, Field(ge=0, le=65535), _Hex] | None = None
    """Binary: the offset in bytes from the start of the packet. Modbus: the register, from 0. The default is straight
    after the previous channel."""

    @field_validator("invalid", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return [value] if isinstance(value, int | float | str) else value

    @field_validator("range")
    @classmethod
    def _low_first(cls, value: tuple[float, float] | None) -> tuple[float, float] | None:
        if value is not None and not value[0] < value[1]:
            raise ValueError("write the lower limit first")
        return value


class AvailabilitySettings(Settings):
    """The topic on which a sensor says whether it is there."""

    topic: Topic
    """With a wildcard sensor, its `+` levels stand for the same ones as in the sensor's topic."""
    online: Name = "online"
    """The payload, or the `state` in a JSON payload, that means present. Case is ignored."""
    offline: Name = "offline"
    """The one that means absent."""


class TimeSettings(Settings):
    """The device's own timestamp in a payload."""

    field: FieldName
    """Where the payload holds it: Unix time in s, ms, µs or ns, or ISO 8601."""
    timezone: str = "UTC"
    """The zone of timestamps that name none, such as `Europe/Berlin`."""
    tolerance: Duration = 60.0
    """A timestamp further than this from the gateway's clock is counted, and the time of arrival used."""

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        find_zone(name)
        return name


class PacketSettings(Settings):
    """The layout of a fixed binary packet."""

    length: Annotated[int, Field(ge=1, le=limits.PAYLOAD_BYTES)]
    """Bytes in a packet, header and checksum included."""
    header: str = ""
    """The bytes that start a packet, in hexadecimal: `"42 4D"`. A serial port needs them to find the start."""
    checksum: Literal["none", "sum8", "sum16", "xor8", "crc16-modbus"] = "none"
    """Held in the last bytes of the packet, and taken over all the bytes before."""
    samples: PositiveInt | None = None
    """How many samples of each channel it holds. By default one, or with `sample_rate` as many as fill it."""
    samples_at: Annotated[int, Field(ge=0), _Hex] | None = None
    """The offset of the first sample. A channel that lies before it has one value in a packet, as has the `time`."""
    stride: PositiveInt | None = None
    """Bytes from a channel's sample to its next. By default, what one sample of all channels takes."""

    @field_validator("header")
    @classmethod
    def _hexadecimal(cls, header: str) -> str:
        try:
            return bytes.fromhex(header.lower().replace("0x", "")).hex(" ")
        except ValueError:
            raise ValueError('write two hexadecimal digits for each byte, as in "42 4D"') from None


class SensorSettings(Settings):
    """A group of channels that come and go together."""

    source: Name | None = None
    """The source that it is read from. Replay needs none."""
    topic: Topic | None = None
    """MQTT: its topic, which may have wildcards."""
    format: str | None = None
    """`json`, `csv`, `kv`, `number`, `regex`, `nmea`, `binary`, `json-in-text`, or a decoder from another package.
    By default each payload is taken as whichever of the first four it looks like."""
    channels: Annotated[
        dict[Name, Annotated[ChannelSettings, Shorthand(_TEXT, _POSITION, {"type": "null"})]], Shorthand(_CHANNEL_LIST)
    ]
    """A list of names, or a mapping from each name to its `field` or to its settings."""
    timeout: Timeout = 60.0
    """It is dead after this long without a reading. Use `never` with `availability` if it reports only on change."""
    replaces: Name | None = None
    """The old sensor that it takes over from. See [when to write it](replace-a-sensor.md#when-to-write-replaces)."""
    shape: Annotated[tuple[PositiveInt, ...], Field(min_length=1, max_length=3)] | None = None
    """Makes its one channel an array, such as `[8, 8]` for a thermal camera. One payload fills all cells."""
    features: Literal["auto"] | Annotated[tuple[Entry, ...], Field(min_length=1)] | None = None
    """How its window is summarised: `auto`, or a list of [extractors](features.md). By default, eight statistics."""
    stuck: Duration | None = None
    """Readings that have repeated exactly for this long are dropped, so that a frozen sensor times out."""
    availability: Annotated[AvailabilitySettings, Shorthand(_TEXT)] | None = None
    """MQTT: its availability topic, alone or with the settings below."""
    enrol: Annotated[int, Field(ge=0, le=limits.ENROLLED)] = 0
    """MQTT: each topic that matches the wildcards becomes a sensor of its own, named `NAME:LEVEL`, up to this many."""
    prefix: str | None = None
    """Only payloads that start with this text are its own. The text is removed before decoding."""
    match: dict[str, Name] = Field(default_factory=dict)
    """Only payloads in which these fields have these values are its own, as in `{model: Acurite-606TX, id: 42}`."""
    defers: bool = False
    """It leaves a payload to another sensor that describes it more closely, by `prefix`, `match` or `format`."""
    separator: Annotated[str, Field(min_length=1)] | None = None
    """`csv` and `kv`: what stands between fields. By default a semicolon, tab, comma or spaces."""
    decimal: Literal[".", ","] = "."
    """The decimal mark of numbers in text."""
    pattern: str | None = None
    """`regex`: a regular expression with a group for each channel."""
    sentence: str | None = None
    """`nmea`: the sentence, with its talker (`WIMWV`) or without (`MWV`)."""
    packet: PacketSettings | None = None
    """`binary`: the layout of a packet."""
    byte_order: Order = "big"
    """Binary and Modbus: the order of bytes in a number, or in a register."""
    word_order: Order = "big"
    """Modbus: the order of registers in a longer number."""
    device_id: Annotated[int, Field(ge=0, le=255), _Hex] = 1
    """Modbus: the device's address on the bus."""
    table: Literal["holding", "input", "coil", "discrete"] = "holding"
    """Modbus: the table that its channels are in."""
    sample_rate: Annotated[FiniteFloat, Field(gt=0)] | None = None
    """Samples a second, where a payload holds several, in an array or a packet. The last is at the payload's time."""
    time: Annotated[TimeSettings, Shorthand(_TEXT, _POSITION)] | None = None
    """The field with the device's own timestamp, alone or with the settings below."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Passed to a decoder or source from another package."""

    @property
    def channel_names(self) -> tuple[str, ...]:
        """In the order of the map. The cells of an array are `NAME_ROW_COLUMN`, from 0 and in row order."""
        if self.shape is None or len(self.channels) > 1:
            return tuple(self.channels)
        return _cell_names(next(iter(self.channels)), self.shape)

    @field_validator("channels", mode="before")
    @classmethod
    def _channels_as_mapping(cls, value: object) -> object:
        if isinstance(value, list | tuple):
            if any(item is None or isinstance(item, list) for item in value):
                raise ValueError("each item is a name, or a name with its settings")
            pairs = [
                pair for item in value for pair in (item.items() if isinstance(item, dict) else [(_text(item), None)])
            ]
            value = dict(pairs)
            if len(value) < len(pairs):
                raise ValueError(f"{Counter(name for name, _ in pairs).most_common(1)[0][0]!r} is listed twice")
        if not isinstance(value, dict) or not value:
            raise ValueError("list at least one channel, as in [x, y, z]")
        return {name: {"field": to} if isinstance(to, str | int) else to or {} for name, to in value.items()}

    @field_validator("features", mode="before")
    @classmethod
    def _features_as_list(cls, value: object) -> object:
        if value is None or value == "auto":
            return value
        entries = [{name: given} for name, given in value.items()] if isinstance(value, dict) else value
        entries = [entries] if isinstance(entries, str) else entries
        if not (isinstance(entries, list | tuple) and entries and all(isinstance(e, str | dict) for e in entries)):
            raise ValueError("write auto, or a list of extractors, as in [spectrum, kurtosis]")
        return entries

    @field_validator("separator")
    @classmethod
    def _separator_by_name(cls, separator: str | None) -> str | None:
        return {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)

    @field_validator("availability", mode="before")
    @classmethod
    def _topic_alone(cls, value: object) -> object:
        return {"topic": value} if isinstance(value, str) else value

    @field_validator("time", mode="before")
    @classmethod
    def _field_alone(cls, value: object) -> object:
        return {"field": value} if isinstance(value, str | int) else value

    @model_validator(mode="after")
    def _check_size(self) -> SensorSettings:
        cells = len(self.channels) if self.shape is None else math.prod(self.shape)
        if cells > limits.CHANNELS:
            raise BadKey("shape" if self.shape else "channels", f"a sensor has at most {limits.CHANNELS} channels")
        if len(self.channels) not in (1, cells):
            raise BadKey("shape", f"{cells} cells need one channel for all or one each, not {len(self.channels)}")
        return self

    @model_validator(mode="after")
    def _check_features(self) -> SensorSettings:
        if isinstance(self.features, tuple):
            if self.shape is not None:
                raise BadKey("features", "a sensor with a shape keeps its cells as they are")
            check_features(self.features, {name: channel.unit for name, channel in self.channels.items()})
        return self

    @model_validator(mode="after")
    def _check_counters(self) -> SensorSettings:
        for name, channel in self.channels.items():
            key = ("channels", name, "counter" if channel.counter else "wrap")
            if self.shape is not None and (channel.counter or channel.wrap):
                raise BadKey(key, "a sensor with a shape keeps its cells as they are")
            if channel.counter and math.isinf(self.timeout):
                raise BadKey(key, "a counter needs a timeout, or its last rate would stand for ever once it stops")
            made = (
                ("rate", "rate_spread") if channel.counter else ("sin", "cos", "angle_spread") if channel.wrap else ()
            )
            if taken := [each for each in made if f"{name}.{each}" in self.channels]:
                raise BadKey(key, f"this makes the feature {name}.{taken[0]}, so give that channel another name")
        return self


class LabelSettings(Settings):
    """Where labels arrive. A payload is a class name, or JSON with `label` and a `time`, or `from` and `to`."""

    source: Name | None = None
    """The source that they are read from."""
    topic: Topic | None = None
    """MQTT: their topic."""
    prefix: str | None = None
    """Only payloads that start with this text are labels. Needed on a port that sensors use too."""
