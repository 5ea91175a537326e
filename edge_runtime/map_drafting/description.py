"""What `inspect` says about a log, as data and as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from edge_runtime.common.natural_order import natural
from edge_runtime.map_drafting.survey import Rhythm, Survey
from edge_runtime.map_drafting.timeouts import fit_frames, fit_timeout
from edge_runtime.records import iso_time
from edge_runtime.sensor_map import SensorMap
from sensor_adapters.logs import Log
from sensor_adapters.logs.names.naming import shown
from sensor_adapters.rejects import Rejects
from sensor_adapters.value_types import format_duration

_TIMELINE = 40  # characters
_SHOWN_GAPS = 5


def _timeline(rhythm: Rhythm, timeout: float, start: float, end: float) -> str:
    """`#` is alive throughout, `+` for a part, and `.` not at all."""
    edges = [rhythm.first, *(edge for gap in rhythm.gaps(timeout) for edge in gap), rhythm.last]
    step = (end - start) / _TIMELINE
    spans = list(zip(edges[::2], edges[1::2], strict=True))
    cells = []
    for left in (start + step * cell for cell in range(_TIMELINE)):
        shares = [min(until, left + step) - max(since, left) for since, until in spans]
        cells.append("#" if max(shares) >= 0.99 * step else "+" if max(shares) >= 0 else ".")
    return "".join(cells)


def describe(found: Survey, log: Log | None, rejects: Rejects, sensor_map: SensorMap | None) -> dict[str, Any]:
    every, _ = fit_frames(found)
    units = log.units if log else {}
    order = [name for name in log.channels.values() if name in found.channels] if log else list(found.channels)
    order = sorted(dict.fromkeys(order), key=lambda name: natural(name[0]))
    sensors: dict[str, Any] = {}
    for name in dict.fromkeys(sensor for sensor, _ in order):
        rhythm, settings = found.sensors[name], sensor_map and sensor_map.sensor(name)
        timeout = settings.timeout if settings else fit_timeout(rhythm, every)
        sensors[name] = {
            "channels": [channel for sensor, channel in order if sensor == name],
            "start": iso_time(rhythm.first),
            "end": iso_time(rhythm.last),
            "period": rhythm.interval(),
            "gaps": [
                {"start": iso_time(a), "end": iso_time(b), "seconds": round(b - a, 6)} for a, b in rhythm.gaps(timeout)
            ],
            "timeline": _timeline(rhythm, timeout, found.start, found.end),
        }
    causes: Counter[str] = Counter()
    for counts in rejects.counts().values():
        causes.update(counts)
    return {
        "formats": list(log.findings.formats) if log else ["recording"],
        "start": iso_time(found.start),
        "end": iso_time(found.end),
        "skipped": rejects.total,
        "skipped_by_cause": dict(causes),
        "skipped_examples": rejects.examples,
        "channels": {".".join(name): {**vars(found.channels[name]), "unit": units.get(name)} for name in order},
        "sensors": sensors,
        "labels": {name: found.classes[name] for name in sorted(found.classes, key=natural)},
        "offered": [shown(column) for column in log.offered] if log else [],
        "notes": log.notes if log else [],
    }


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    yield ""
    for row in (head, *rows):
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def _rate(period: float | None) -> str:
    if period is None:
        return "once"
    return f"{1 / period:.4g} Hz" if period < 1 else f"every {format_duration(period)}"


def _span(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.3g} s"


def _lines(facts: Mapping[str, Any]) -> Iterator[str]:
    channels, sensors, labels = facts["channels"], facts["sensors"], facts["labels"]
    readings = sum(channel["count"] for channel in channels.values())
    yield f"{', '.join(facts['formats'])}: {readings:,} readings from {facts['start']} to {facts['end']}"
    rows = [(n, f"{c['count']:,}", f"{c['min']:.7g}", f"{c['max']:.7g}", c["unit"] or "") for n, c in channels.items()]
    yield from _table(("channel", "readings", "min", "max", "unit"), rows)
    alive = [(name, _rate(s["period"]), str(len(s["gaps"])), s["timeline"]) for name, s in sensors.items()]
    yield from _table(("sensor", "rate", "gaps", "alive (# throughout, + in part, . not)"), alive)
    gaps = sorted(
        ((gap["seconds"], name, gap["start"]) for name, s in sensors.items() for gap in s["gaps"]),
        key=lambda gap: -gap[0],
    )
    if gaps:
        yield from _table(("longest gaps", "sensor", "from"), [(_span(s), *rest) for s, *rest in gaps[:_SHOWN_GAPS]])
    if labels:
        yield from _table(("class", "labels"), [(name, f"{count:,}") for name, count in list(labels.items())[:50]])
    else:
        yield from ("", "No labels. --label names their column, and --labels a file of them.")
    causes = ", ".join(f"{count:,} {cause}" for cause, count in facts["skipped_by_cause"].items())
    yield from ("", f"Skipped: {causes or 'nothing'}")
    yield from (f"  {example}" for example in facts["skipped_examples"])
    yield from (f"Note: {note}" for note in facts["notes"])


def render(facts: Mapping[str, Any]) -> str:
    """A log's own text cannot steer the terminal."""
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in _lines(facts))
