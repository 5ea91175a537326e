"""The lines of a recording: a header, then one JSON object for each entry."""

from __future__ import annotations

import json
import math
import re
from typing import Any, Literal, NamedTuple

import numpy as np

from edge_runtime.recording.packing import pack, pack_times, unpack, unpack_whole
from sensor_adapters.readings import Availability, Block, Item, Label, Reading

FOLDER = "recordings"  # in the state directory
SUFFIX = ".rec.gz"
VERSION = 2  # Version 1 is the same without blocks and holes.
HEADER_KEY = "edge_runtime_recording"
MOST_VALUES = 1 << 18  # of a block in one line

_dump = json.JSONEncoder(separators=(",", ":")).encode
_OUTLINE = re.compile(rb'\{"time":([^,]+),(?:"start":([^,]+),"sensor":("(?:[^"\\]|\\.)*"))?')


class Mark(NamedTuple):
    """The service started, after a gap that is no sensor's silence, or its clock had come this far.

    Or from this time on it was behind with the readings of just these `sensors`. Or, from this time on, the
    recording has a hole in place of the samples of just these.
    """

    time: float
    kind: Literal["start", "tick", "behind", "hole"]
    sensors: tuple[str, ...] = ()


Entry = Item | Mark


def encode(entry: Entry) -> str:
    if isinstance(entry, Reading):
        return _dump({"time": entry.time, "sensor": entry.sensor, "values": dict(entry.values)})
    if isinstance(entry, Block):
        step = max(MOST_VALUES // len(entry.channels), 1)
        if len(entry.ages) <= step:
            return _encode_block(entry)
        return "\n".join(_encode_block(entry.rows(slice(at, at + step))) for at in range(0, len(entry.ages), step))
    if isinstance(entry, Label):
        return _dump({"time": entry.time, "label": entry.name, "start": entry.start, "end": entry.end})
    if isinstance(entry, Availability):
        return _dump({"time": entry.time, "sensor": entry.sensor, "online": entry.online})
    sensors = {"sensors": entry.sensors} if entry.kind in ("behind", "hole") else {}
    return _dump({"time": entry.time, "mark": entry.kind, **sensors})


def _encode_block(block: Block) -> str:
    scaling = block.scaling or [(1.0, 0.0)] * len(block.channels)
    columns = zip(block.channels, block.values.T, scaling, strict=True)
    head = {"time": block.time, "start": block.start, "sensor": block.sensor, "count": len(block.ages)}
    samples = {channel: pack(values, *how) for channel, values, how in columns}
    return _dump({**head, "steps": pack_times(block.ages), "samples": samples})


def outline(line: bytes) -> tuple[float, float, str | None] | None:
    """A line's first and last time, and its sensor if it is a block, at a fraction of the cost of `decode`."""
    if (match := _OUTLINE.match(line)) is None:
        return None
    try:
        return float(match[2] or match[1]), float(match[1]), json.loads(match[3]) if match[3] else None
    except ValueError:
        return None


def decode(line: bytes) -> Entry:
    """Raises ValueError for anything that `encode` does not write."""
    try:
        fields = json.loads(line)
        return _entry(_number(fields["time"]), fields)
    except (KeyError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError("not an entry") from error


def _entry(time: float, fields: dict[str, Any]) -> Entry:
    match fields:
        case {"sensor": str(sensor), "values": dict(values)}:
            return Reading(time, sensor, {channel: _number(value) for channel, value in values.items()})
        case {"sensor": str(sensor), "count": int(count), "steps": dict(steps), "samples": dict(samples)}:
            return _block(time, sensor, count, steps, samples)
        case {"label": str() | None as name, "start": start, "end": end}:
            return Label(time, name, None if start is None else _number(start), None if end is None else _number(end))
        case {"sensor": str(sensor), "online": bool(online)}:
            return Availability(time, sensor, online)
        case {"mark": "start" | "tick" as kind}:
            return Mark(time, kind)
        case {"mark": "behind" | "hole" as kind, "sensors": list(sensors)}:
            return Mark(time, kind, tuple(map(str, sensors)))
    raise ValueError("not an entry")


def _block(time: float, sensor: str, count: int, steps: dict[str, Any], samples: dict[str, Any]) -> Block:
    if not (0 < count * len(samples) <= MOST_VALUES and abs(time) < 1e12):
        raise ValueError("not a block")
    micros = unpack_whole(steps, count).cumsum()
    values = np.array([unpack(packed, count) for packed in samples.values()]).T
    if micros[0] or (np.diff(micros) < 0).any() or np.isnan(values).all(axis=1).any():
        raise ValueError("not a block")
    return Block(time, sensor, tuple(samples), micros[-1] - micros, values)


def _number(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError("not a finite number")
    return float(value)
