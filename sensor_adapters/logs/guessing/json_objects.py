"""Drafts for decoded fields: flat or nested records, and records of one value."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from sensor_adapters.decoders.values import to_number
from sensor_adapters.logs import vocabulary
from sensor_adapters.logs.context import MOST_COLUMNS, PARTS, Column, FileContext
from sensor_adapters.logs.guessing.draft import Draft
from sensor_adapters.logs.guessing.paths import NESTED, named_leaves, owner_and_name
from sensor_adapters.logs.guessing.senml import Pack
from sensor_adapters.logs.names.bookkeeping import is_unix
from sensor_adapters.logs.time.dates import parse_stamp

_MOST_CELLS = 8  # a longer array is of samples, and not a vector
_WRAPPERS = ("fields.", "values.", "data.", "readings.", "measurements.", "payload.")
_BESIDE_ONE_VALUE = ("id", "seq", "sequence", "qos", "quality")
_IDENTITY = (
    *(word for word in vocabulary.SENSOR if word not in ("source", "location", "site", "room")),
    *("name", "channel", "location", "site", "room"),
)
_ADDRESSES = ("address", "addr")  # on a bus
_NUMBERED = ("node", "device", "station", "channel", *_ADDRESSES)
_NESTED_IDS = ("deviceid", "devicename", "deveui", "sensorid")  # as LoRaWAN servers have them
_BY_PLACE = re.compile(r"(.*?)\[(\d+)\]")
_ID = re.compile(r'\bid"?\s*[:=]\s*("[^"]*"|[\w-]+)', re.IGNORECASE)


class _Roles(NamedTuple):
    """What the keys of a record are for."""

    time: list[str]
    identity: list[str]
    value: str | None
    channel: str | None
    unit: str | None


def _called(keys: Mapping[str, Any], words: tuple[str, ...]) -> list[str]:
    return [key for word in words for key in keys if "." not in key and vocabulary.fold(key) == word]


def is_moment(value: Any) -> bool:
    if isinstance(value, str) and (stamp := parse_stamp(value)):
        return stamp.day is not None and stamp.seconds is not None
    return is_unix(to_number(value) or 0)


def _is_small(value: Any) -> bool:
    return (number := to_number(value)) is not None and abs(number) < 1e9


def time_keys(flat: Mapping[str, Any], context: FileContext) -> list[str]:
    """Names say which keys may be the time, and their values which of them is."""
    if given := context.options.time:
        return [key for key in flat if vocabulary.fold(key) == vocabulary.fold(given)]
    ranks = {key: vocabulary.time_rank(key.removesuffix(".$date").rpartition(".")[2]) for key in flat}
    named = sorted((key for key in flat if ranks[key] is not None), key=lambda key: (key.count("."), ranks[key]))
    near = [key for key in named if key.count(".") == named[0].count(".")]
    others = [key for key in flat if key in vocabulary.MAYBE_TIME or to_number(flat[key]) is None]
    if moments := [key for key in near or others if is_moment(flat[key])]:
        return moments[:1]
    unsure = _called(flat, vocabulary.UNSURE_TIME)
    found = [key for key in named if key not in unsure] or [key for key in others if is_moment(flat[key])]
    found = found or ([] if context.options.rate else unsure)
    return (_called(flat, ("date",)) if found and vocabulary.fold(found[0]) == "time" else []) + found[:1]


def _text(value: Any) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()


@lru_cache(maxsize=1024)
def _channels(origin: str, paths: tuple[str, ...], live: bool) -> tuple[tuple[Column, str], ...]:
    """The series of each path, with the path."""
    channels = []
    for path in paths:
        owner, name = owner_and_name(path)
        if not live and name.startswith(_WRAPPERS):
            name = name.partition(".")[2]
        channels.append(((PARTS.join(filter(None, (origin, owner))), name), path))
    return tuple(channels)


class JsonObjects:
    """Tells the time, the device and the series of each record of one file.

    `live` keeps to what a map's `field` can reach in a payload.
    """

    def __init__(self, context: FileContext, sample: str, *, live: bool = True) -> None:
        self._context, self._live, self._pack = context, live, Pack(context)
        ids = _ID.findall(sample[:200_000])
        # An id that never comes again numbers the records, unless it is a short name.
        self._ids_name = len(set(ids)) <= 0.8 * len(ids) or all(
            re.fullmatch(r'"?(?=.*[^\d"]).{1,12}"?', i) for i in ids
        )
        sensors = {} if live else context.sensors or {}
        self._by_place = vocabulary.fold(
            " ".join(f"{name} {c} {each.field}" for name in sensors for c, each in sensors[name].channels.items())
        )
        self._known_roles: dict[tuple[str, ...], _Roles] = {}
        self._lengths: dict[str, int] = {}  # of the lists that are read by place
        self._usual = vocabulary.Spellings().usual
        self._counts: Counter[tuple[str, bool]] = Counter()  # records by origin, and by whether they name a device
        self._unnamed: dict[Column, str] = {}

    def drafts(self, value: Any, origin: str = "", now: float | None = None) -> Iterator[Draft]:
        """One for each record in a decoded value."""
        if self._pack.takes(value):
            yield from filter(None, [self._pack.draft(value, now)])
        elif isinstance(value, list):
            self._pack.base = {}
            named = self._live and value and not self._pack.takes(value[0]) and dict(named_leaves(value))
            if named and not any(re.match(r"\[\d", path) for path in named):
                yield self.draft(named, origin)
                return
            for element in value:
                for draft in self.drafts(element, origin, now):
                    if self._live and not draft.payload:
                        draft.payload = json.dumps(element)
                    yield draft
        elif isinstance(value, dict):
            drafts = [self.draft(each, origin) for each in self._unwrapped(value)]
            names_device = bool(drafts and drafts[-1].match)
            self._counts[origin, names_device] += 1
            if not names_device and len(self._unnamed) < MOST_COLUMNS:
                for draft in drafts:
                    for column, _ in draft.channels:
                        self._unnamed[column] = origin
            yield from drafts

    def finish(self) -> None:
        """A few records that name no device, among those that do, are the receiver's reports on itself."""
        for column, origin in self._unnamed.items():
            if 3 * self._counts[origin, False] <= self._counts[origin, True]:
                self._context.findings.aside[column] = "from the few records that name no device"

    def _roles(self, flat: Mapping[str, Any]) -> _Roles:
        if (roles := self._known_roles.get(keys := tuple(flat))) is None:
            nested = (k for k in flat if "." in k and vocabulary.fold(k.rpartition(".")[2]) in _NESTED_IDS)
            identity = _called(flat, _IDENTITY + _ADDRESSES * self._live) + sorted(
                {*(k for k in flat if k.startswith("tags.")), *nested}
            )
            value, unit = (next(iter(_called(flat, each)), None) for each in (vocabulary.VALUE, vocabulary.UNIT))
            channel = next((key for key in _called(flat, vocabulary.CHANNEL) + identity[-1:] if key != value), None)
            if len(self._known_roles) > 1000:
                self._known_roles, self._lengths = {}, {}
            for path, last in {m[1]: int(m[2]) for key in flat if (m := _BY_PLACE.match(key))}.items():
                if self._lengths.setdefault(path, last) != last:
                    self._context.note(f"the list {path} changes its length, so values may move to another's channel")
            roles = self._known_roles[keys] = _Roles(time_keys(flat, self._context), identity, value, channel, unit)
        return roles

    def _unwrapped(self, value: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """The records in an object. A device's payload is one."""
        yield value

    def _flat(self, value: dict[str, Any]) -> tuple[dict[str, Any], dict[str, list[Any]]]:
        """Single values by path, and the arrays of samples."""
        if NESTED.isdisjoint(map(type, value.values())):
            return value, {}
        arrays = {
            key: each
            for key, each in value.items()
            if isinstance(each, list) and len(each) > _MOST_CELLS and NESTED.isdisjoint(map(type, each))
        }
        single = {key: each for key, each in value.items() if key not in arrays} if arrays else value
        return dict(named_leaves(single, "", self._by_place)), arrays

    def draft(self, value: dict[str, Any], origin: str) -> Draft:
        flat, arrays = self._flat(value)
        roles = self._roles(flat)
        time, timing = self._time(flat, roles.time) if roles.time else (None, [])
        match = {key: self._usual(_text(flat[key])) for key in roles.identity if self._identifies(key, flat)}
        others = [key for key in flat if key not in match and key not in timing and key != roles.unit]
        if roles.value and roles.channel and isinstance(channel := flat[roles.channel], str):
            rest = [key for key in others if key not in (roles.value, roles.channel)]
            if not self._live and all(
                isinstance(flat[key], str)
                or vocabulary.fold(key) in _BESIDE_ONE_VALUE
                or vocabulary.time_rank(key) is not None
                for key in rest
            ):
                column = (PARTS.join(text for key, text in match.items() if key != roles.channel), self._usual(channel))
                if roles.unit and isinstance(flat[roles.unit], str):
                    self._context.findings.units.setdefault(column, flat[roles.unit])
                labels = [(("", key), key) for key in rest if self._context.is_label(key)]
                return Draft([(column, roles.value), *labels], flat, match, time=time, time_key="".join(roles.time))
            if vocabulary.fold(roles.value) != "state":
                match[roles.channel] = self._usual(channel)
                others = [roles.value, *rest]
        if not others and not arrays:  # `Channel: 6` tells nothing apart
            match, others = {}, list(match) * self._live
        origin = PARTS.join(filter(None, [origin, *match.values()]))
        channels = list(_channels(origin, tuple(others), self._live))
        for key in arrays:
            if not any(sensor.sample_rate for sensor in (self._context.sensors or {}).values()):
                self._context.note(
                    f"the array {key} is taken as samples of one channel; see sample_rate and shape in the map"
                )
            channels.append(((origin, key), key))
        return Draft(channels, flat | arrays if arrays else flat, match, time=time, time_key="".join(roles.time))

    def _time(self, flat: dict[str, Any], keys: list[str]) -> tuple[str | None, list[str]]:
        """A record's time as written, and which of the keys for it are no series."""
        stamps = [str(flat[key]) for key in keys if flat[key] is not None]
        whole = stamps and not re.match(r"\d\d?:", stamps[-1])  # or else a time of day, with the date before it
        # A capture has its own clock, so a small number under a time's name may be anything.
        timing = [key for key in keys if not (self._live and _is_small(flat[key]))]
        return (stamps[-1] if whole else " ".join(stamps)) or None, timing

    def _identifies(self, key: str, flat: dict[str, Any]) -> bool:
        value, word = flat[key], vocabulary.fold(key)
        if value is None or (word == "id" and not self._ids_name and "model" not in flat):
            return False
        if isinstance(value, str):
            return not re.fullmatch(r"-?\d+\.\d+.*", value) or value.count(".") > 1  # `"sensor": "21.5"` is a reading
        return key.startswith("tags.") or (not value % 1 and (word.endswith("id") or word in _NUMBERED))
