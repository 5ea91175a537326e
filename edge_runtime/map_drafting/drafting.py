"""Writes a commented map for what a log holds."""

from __future__ import annotations

import json
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from edge_runtime.common.natural_order import natural
from edge_runtime.map_drafting.context import likely_context
from edge_runtime.map_drafting.survey import MOST_CLASSES, Survey, survey
from edge_runtime.map_drafting.timeouts import fit_frames, fit_timeout, is_fast
from edge_runtime.readings.counters import named_counter
from edge_runtime.sensor_map import SensorMap, parse_map
from edge_runtime.sensor_map.class_names import is_reserved, plain_spelling
from edge_runtime.sensor_map.placeholders import escaped
from sensor_adapters.errors import InputError
from sensor_adapters.logs import Log
from sensor_adapters.logs.names.binding import listed
from sensor_adapters.logs.names.naming import clean
from sensor_adapters.value_types import LONGEST_NAME, format_duration

_BARE = re.compile(r"[^\W\d][\w./-]*|/[\w./-]+")
_NOT_TEXT = ("true", "false", "null", "yes", "no", "on", "off", "y", "n", "nan", "inf")
_PLACEHOLDERS = ("normal", "fault")
WEEK = 7 * 86400
_BEYOND_MEASURES = 1e6  # few quantities but totals are this large
_SENSOR_KEYS = ("topic", "format", "prefix", "match", "sentence", "separator", "decimal")


def _yaml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_yaml(key)}: {_yaml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    value = escaped(value) if isinstance(value, str) else value
    if isinstance(value, str) and _BARE.fullmatch(value) and value.lower() not in _NOT_TEXT:
        return value
    if isinstance(value, str) and "\\" in value and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def _comment(text: str) -> str:
    return "# " + "".join(character if character.isprintable() else " " for character in text)


def _task(found: Survey, name: str, every: float, window: float | None, baseline: float) -> Iterator[str]:
    spellings: dict[str, list[str]] = defaultdict(list)  # the commonest first
    for each, _ in found.classes.most_common():
        if each.isprintable() and len(each) <= LONGEST_NAME and not is_reserved(each, off=False):
            spellings[plain_spelling(each)].append(each)
    classes = sorted((names[0] for names in spellings.values()), key=natural)
    if len(classes) > MOST_CLASSES or len(classes) > max(100, found.classes.total() / 2):
        raise InputError(f"the labels have too many different values to be classes, such as {', '.join(classes[:4])}")
    yield from ("task:", f"  name: {_yaml(name)}")
    if not classes:
        yield f"  baseline: {format_duration(baseline)}  # no labels were seen, so this first stretch counts as normal"
        yield "  # Make it long enough for all that the machine usually does."
        yield "  # To label from the start, write your own classes in its place:  classes: [ok, worn]"
    else:
        if len(classes) < 2:
            yield "  # Only one class was seen. Put your own classes here."
            classes = [*classes, *(each for each in _PLACEHOLDERS if each not in spellings)][:2]
        yield f"  classes: {_yaml(classes)}"
        for names in (names for names in spellings.values() if len(names) > 1):
            yield "  " + _comment(
                f"{' and '.join(map(repr, names))} are taken for one class. If they differ, list each."
            )
        yield "  unfamiliar: unknown  # for a frame that is like none of them"
    if context := likely_context(sorted(map(".".join, found.channels), key=natural)):
        yield "  # These look like load or weather. If they are causes, and never a fault, take the # away:"
        yield f"  # context: {_yaml(context)}"
    yield f"  every: {format_duration(every)}  # one frame, and one prediction, per period"
    if window:
        yield f"  window: {format_duration(window)}  # the readings are fast, so each frame summarises this span"


def _baseline(found: Survey, every: float, live: bool) -> float:
    """A third of a log. Live it is an hour, or 400 frames if that is more."""
    frames = max(3600 / every, 400) if live else min((found.end - found.start) / 3, WEEK) / every
    return round(max(round(frames), 1) * every, 6)


def _live_settings(channels: dict[str, dict[str, Any]]) -> tuple[dict[str, Any], dict[str, str]]:
    """A sensor's settings and its channels' fields, from how each channel's payloads looked."""
    first = next(iter(channels.values()))
    settings = {key: each[key] for key in _SENSOR_KEYS for each in reversed(channels.values()) if each.get(key)}
    fields = {name: str(each["field"]) for name, each in channels.items()}
    formats = {each["format"] for each in channels.values()}
    if len(formats) > 1:
        del settings["format"]
    elif formats == {"number"} and len(fields) > 1:
        settings["topic"] = first["siblings"]
    elif formats == {"number"} or list(fields.values()) == first.get("places"):
        fields = {name: name for name in fields}
    return settings, fields


def _may_take(settings: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether a sensor with these settings may take the payloads of another on its topic or port."""
    prefix, match = settings.get("prefix", ""), settings.get("match", {})
    other_prefix, other_match = other.get("prefix", ""), other.get("match", {})
    if prefix != other_prefix:
        return bool(other_prefix.startswith(prefix))
    if match != other_match:
        return bool(match.items() < other_match.items())
    return settings.get("format") != other.get("format")


def _live_sensors(log: Log) -> dict[str, tuple[dict[str, Any], dict[str, str]]]:
    """The settings and the fields of each sensor that a gateway could read."""
    looks: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    for column, (sensor, channel) in log.channels.items():
        looks[sensor][channel] = log.findings.live.get(column, {})
    sensors = {}
    by_topic: dict[str | None, list[dict[str, Any]]] = defaultdict(list)
    for sensor, channels in looks.items():
        if all(channels.values()):
            sensors[sensor] = _live_settings(channels)
            for topic in {each["topic"] for each in channels.values()}:
                by_topic[topic].append(sensors[sensor][0])
    for sharing in by_topic.values():
        for settings in sharing:
            if any(_may_take(settings, other) for other in sharing):
                settings["defers"] = True
    return sensors


def _is_counter(found: Survey, column: tuple[str, str], unit: str | None) -> bool | None:
    """None for one that only rose, as a temperature may while a machine warms up."""
    named = named_counter(column[1], unit)
    if named is False or column not in found.proofs or not (proof := found.proofs[column][bool(named)]).rising:
        return False
    return bool(named or (proof.holds and found.channels[column].max >= _BEYOND_MEASURES)) or None


def _channels(
    fields: Mapping[str, str], units: Mapping[str, str], counters: Mapping[str, bool | None]
) -> Iterator[str]:
    if doubtful := [name for name, counter in counters.items() if counter is None]:
        yield "    " + _comment(f"{', '.join(doubtful)} only rose. Give a channel `counter: true` if it is a counter.")
    if not units and not any(counters.values()) and all(name == field for name, field in fields.items()):
        names = _yaml(list(fields))
        yield from textwrap.wrap(
            names,
            116,
            initial_indent="    channels: ",
            subsequent_indent=" " * 6,
            break_long_words=False,
            break_on_hyphens=False,
        )
        return
    yield "    channels:"
    for name, field in fields.items():
        settings = {"field": field != name and field, "unit": units.get(name), "counter": counters[name]}
        remark = "  # it only counted up, so its rate is used" if counters[name] else ""
        yield f"      {_yaml(name)}: {_yaml({key: value for key, value in settings.items() if value})}{remark}"


def _sensors(found: Survey, log: Log | None, every: float, window: float | None, source: str | None) -> Iterator[str]:
    units, live = (log.units, _live_sensors(log)) if log else ({}, {})
    sensors: dict[str, list[str]] = defaultdict(list)
    for sensor, channel in dict.fromkeys(log.channels.values()) if log else found.channels:
        sensors[sensor].append(channel)
    yield "sensors:  # a sensor is a group of channels that come and go together"
    for sensor in sorted(
        sensors, key=lambda name: (found.sensors[name].first > found.start + 10 * every, natural(name))
    ):
        channels, rhythm = sensors[sensor], found.sensors[sensor]
        settings, fields = live.get(sensor) or ({}, {channel: channel for channel in channels})
        yield f"  {_yaml(sensor)}:"
        if source and settings:
            yield f"    source: {source}"
        elif source:
            yield "    # `run` cannot read it yet: give it a source, and a `field` for each channel"
        yield from (f"    {key}: {_yaml(value)}" for key, value in settings.items())
        counters = {c: _is_counter(found, (sensor, c), units.get((sensor, c))) for c in channels}
        yield from _channels(fields, {c: units[sensor, c] for c in channels if (sensor, c) in units}, counters)
        period = rhythm.interval()
        if rhythm.block and period:
            rate = float(f"{rhythm.block / period:.4g}")
            yield f"    sample_rate: {rate:.15g}  # assumed: {rhythm.block:.0f} samples fill the time between blocks"
        if is_fast(rhythm, window):
            yield "    features: auto  # its level, its shape and its spectrum"
        seen = f"it reported every {format_duration(period)}" if period else "a guess, as it reported only once"
        yield f"    timeout: {format_duration(fit_timeout(rhythm, every))}  # dead after this long in silence; {seen}"


def _offers(log: Log) -> Iterator[str]:
    """Each by what a channel's `field` would be."""
    for why in dict.fromkeys(log.offered.values()):
        columns = [column for column in log.offered if log.offered[column] == why]
        fields = dict.fromkeys(_yaml(log.findings.live.get(each, {}).get("field", each[1])) for each in columns)
        text = f"Not used, as they are {why}: {listed(fields, 60)}. To use one, add a channel with it as the `field`."
        yield from map(_comment, textwrap.wrap(text, 116, break_long_words=False, break_on_hyphens=False))


def _log_section(log: Log) -> Iterator[str]:
    given = log.options.model_dump(exclude_defaults=True)
    if log.options.labels:
        given["labels"] = str(log.options.labels.resolve())
    if given:
        yield "log:  # how the log was read"
        yield from (f"  {key}: {_yaml(value)}" for key, value in given.items())


def draft_map(
    found: Survey, log: Log | None, origin: str, name: str, source: tuple[str, Mapping[str, object]] | None = None
) -> str:
    """`log` has been read through, and is None for a recording. `source` is the one that was listened to, by name."""
    every, window = fit_frames(found)
    sections: list[Iterable[str]] = [
        [_comment(f"Inferred from {origin}. `edge-runtime check` tests it after an edit."), "version: 1"],
        _task(found, clean(name) or "task", every, window, _baseline(found, every, live=source is not None)),
    ]
    listened, topics = source is not None, log and any(each["topic"] for each in log.findings.live.values())
    if source is None and topics:
        source = ("broker", {"type": "mqtt", "host": "localhost"})
    if source:
        sections.append(
            [
                "sources:" + "  # replay needs none; edit it for `run`" * (not listened),
                f"  {source[0]}: {_yaml(source[1])}",
            ]
        )
    else:
        usb = "#   usb: {type: serial, port: /dev/ttyACM0, baud: 115200}"
        sections.append(["# To run live, list the sources and give each sensor one:", "# sources:", usb])
    sections.append(_sensors(found, log, every, window, source and source[0]))
    sections.append(_offers(log) if log else [])
    if source and log and log.findings.label_topic:
        sections.append([f"labels: {_yaml({'source': source[0], 'topic': log.findings.label_topic})}"])
    if listened:
        sections.append(["outputs:", "  - {type: jsonl, path: predictions.jsonl}"])
    elif log:
        sections.append(_log_section(log))
    return "\n\n".join(text for lines in sections if (text := "\n".join(lines))) + "\n"


def assumptions(inferred: SensorMap) -> Iterator[str]:
    """What a drafted map takes for granted."""
    if baseline := inferred.task.baseline:
        yield f"No labels were seen, so the first {format_duration(baseline)} of running count as normal."
    spellings: dict[str, list[str]] = defaultdict(list)
    for name in inferred.task.classes:
        spellings[plain_spelling(name).rstrip(".")].append(name)
    for names in (names for names in spellings.values() if len(names) > 1):
        yield f"{' and '.join(map(repr, names))} are taken for different classes. If they are one, spell them alike."
    for name, sensor in inferred.sensors.items():
        if sensor.sample_rate:
            yield (
                f"{name} sends blocks of samples, with no rate. {sensor.sample_rate:g} a second is assumed, as if the "
                "blocks left no gaps. For true frequencies, give its sample_rate in a map before you label."
            )
        for channel in (channel for channel, each in sensor.channels.items() if each.counter):
            yield f"{name}.{channel} is taken for a counter, so its rate is used in place of its total."


def task_name(path: str) -> str:
    return Path(path).name.partition(".")[0]


def infer_map(log: Log) -> tuple[SensorMap, str]:
    """The map that `init --from` would write, and its text. `log` is one that was opened without sensors."""
    text = draft_map(survey(log), log, ", ".join(log.names[:3]), task_name(log.names[0]))
    return parse_map(text, "the inferred map"), text
