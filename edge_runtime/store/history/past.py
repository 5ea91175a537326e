"""The history as people look at it, in plain values. Times are Unix seconds on the wall clock."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from edge_runtime.common.micros import micros, seconds
from edge_runtime.features.extractor import Basis
from edge_runtime.features.measures import band_edges
from edge_runtime.predictor import Predictors
from edge_runtime.records import OFF, UNKNOWN
from edge_runtime.sensor_map import SensorMap
from edge_runtime.status.event_text import event_text
from edge_runtime.status.reason_text import reason_text
from edge_runtime.store.frames.blocks import Block
from edge_runtime.store.frames.summaries import CONFIDENCE, COUNT, HIGH, LOW, MEAN, NOVELTY, Curve, Summary
from edge_runtime.store.history.history import History, rounded
from edge_runtime.store.history.reasons import Usual, reasons
from trainer.channels import DECIBELS, LEVELS
from trainer.interface import Floats
from trainer.layout import Bools, rearranged

STEPS, MOST_CURVES, MOST_EVENTS, MOST_SPECTRA = 300, 12, 100, 6
HEALTH_STEPS = 56  # a day each, in eight weeks
FINE_STEPS, RUNNING_STEPS = 2000, 56
_BAND = re.compile(r"(?P<channel>.+)\.spectrum(?:_(?P<low>[\d_e+]+)-(?P<high>[\d_e+]+)Hz)?_\d+of(?P<count>\d+)_dB")


def _numbers(values: Floats) -> list[float | None]:
    return list(map(rounded, values.tolist()))


@dataclass(frozen=True)
class Past:
    """For any thread. Raises OSError where the history cannot be read."""

    history: History
    predictors: Predictors
    sensor_map: Callable[[], SensorMap]
    basis: Callable[[str], Basis | None]  # of a sensor
    to_wall: Callable[[float], float] = float
    from_wall: Callable[[float], float] = float

    def view(self, start: float, end: float, sensor: str | None = None, steps: int = STEPS) -> dict[str, Any]:
        """Predictions, novelty and events, and the first curves of one sensor or of all."""
        first, last = micros(self.from_wall(start)), micros(self.from_wall(end))
        summary, step, times = self._summary(start, end, steps, with_channels=True)
        columns = summary.columns
        curves = [each for each in summary.curves if each[0] == "channel" and np.nansum(columns[each][COUNT])]
        drawn = [each for each in curves if sensor in (None, each[1])]
        reported: dict[str, Bools] = {}
        for each in curves:
            reported[each[1]] = reported.get(each[1], False) | (columns[each][COUNT] > 0)
        usual, events = self._usual(), self.history.events(first, last, MOST_EVENTS)[::-1]
        bands = (
            _bands(usual, {each: columns[each][MEAN] for each in curves}, columns.get(("class", OFF))) if usual else {}
        )
        return {
            "from": start,
            "to": end,
            "step": step,
            **_predictions(summary, times),
            "times": times,
            "novelty": _numbers(columns[NOVELTY][HIGH]) if times else [],
            "mean_novelty": _numbers(columns[NOVELTY][MEAN]) if times else [],
            "sensors": {name: list(itertools.compress(times, own)) for name, own in reported.items()},
            "channels": [
                self._curve(each, columns[each], usual) | {"expected": bands.get(each)} for each in drawn[:MOST_CURVES]
            ],
            "more_channels": len(drawn[MOST_CURVES:]),
            "plotted_sensors": list(dict.fromkeys(each[1] for each in curves)),
            "events": [{**x._replace(time=self.to_wall(x.time)).as_json(), "text": event_text(x)} for x in events],
        }

    def predictions(self, start: float, end: float) -> dict[str, Any]:
        """The `step` and the `predictions` of a view, which are quicker to find than all of it."""
        summary, step, times = self._summary(start, end, STEPS, with_channels=False)
        return {"step": step, "predictions": _predictions(summary, times)["predictions"]}

    def health(self, start: float, end: float) -> dict[str, Any]:
        """For each step its mean novelty, and how many of its frames had each prediction."""
        summary, step, times = self._summary(start, end, HEALTH_STEPS, with_channels=False)
        columns = summary.columns
        counts = {x[1]: np.nan_to_num(own[COUNT]).astype(int).tolist() for x, own in columns.items() if x[0] == "class"}
        novelty = _numbers(columns[NOVELTY][MEAN]) if times else []
        return {"from": start, "to": end, "step": step, "times": times, "mean_novelty": novelty, "frames": counts}

    def while_running(self, start: float, end: float, channel: str) -> dict[str, Any]:
        """The curves of a channel or a feature, without the stops, in steps so long that the loads even out."""
        fine, step, _ = self._summary(start, end, FINE_STEPS, with_channels=True)
        columns, usual = fine.columns, self._usual()
        means = {each: own[MEAN] for each, own in columns.items() if each[0] == "channel" and np.nansum(own[COUNT])}
        chosen = [each for each in means if f"{channel}.".startswith(f"{each[1]}.{each[2]}.")]
        bands = _bands(usual, means, off := columns.get(("class", OFF))) if usual else {}
        # Each edge of a band goes through `in_steps` as a curve of its own, which counts as the channel's frames do.
        edges = {
            (*each, str(side)): _like(columns[each], bands[each][side])
            for each in chosen
            if each in bands
            for side in (0, 1)
        }
        own = {each: columns[each] for each in chosen} | edges
        runs = np.ones(len(fine.times), bool) if off is None or np.all(off[COUNT] > 0) else ~(off[COUNT] > 0)
        table = np.stack([*own.values()]).transpose(2, 1, 0) if own else fine.table[:, :, :0]
        step = max(step, (end - start) / RUNNING_STEPS)
        summary = Summary(tuple(own), fine.times[runs], table[runs]).in_steps(micros(step))
        coarse = summary.columns
        curves = [
            self._curve(each, coarse[each], usual)
            | {"expected": [_numbers(coarse[(*each, side)][MEAN]) for side in "01"] if each in bands else None}
            for each in chosen
        ]
        times = [self.to_wall(seconds(each)) for each in summary.times.tolist()]
        return {"from": start, "to": end, "step": step, "times": times, "channels": curves}

    def _summary(self, start: float, end: float, steps: int, with_channels: bool) -> tuple[Summary, float, list[float]]:
        """With its step, and the start of each."""
        first, last, wanted = micros(self.from_wall(start)), micros(self.from_wall(end)), micros(end - start) // steps
        summary, step = self.history.summary(first, last, max(wanted, 1), with_channels=with_channels)
        return summary, seconds(step), [self.to_wall(seconds(each)) for each in summary.times.tolist()]

    def moment(self, time: float, within: float) -> dict[str, Any] | None:
        """Of the frames no further than `within` from a time: a fault, or else the most novel, or else the nearest."""
        wanted, reach = micros(self.from_wall(time)), micros(within)

        def choice(block: Block) -> tuple[tuple[float, ...], Block]:
            names = [each.prediction or UNKNOWN for each in block.kinds]
            calm = np.isin(names, [*self.sensor_map().task.meanings(names)["healthy"], OFF, UNKNOWN])
            keys = (
                calm[block.kind],
                -np.where(block.scores[:, 1] >= 1, block.scores[:, 1], 0),
                np.abs(block.times - wanted),
            )
            place = int(np.lexsort(keys[::-1])[0])
            return tuple(float(each[place]) for each in keys), block.only(slice(place, place + 1))

        found = map(choice, self.history.blocks(wanted - reach, wanted + reach, most=20_000))
        if (chosen := min(found, key=lambda each: each[0], default=None)) is None:
            return None
        block, usual = chosen[1], self._usual()
        kind, (confidence, novelty) = block.kinds[block.kind[0]], _numbers(block.scores[0])
        why = reasons(usual, block, self.sensor_map().task.sensitivity, (novelty or 0) >= 1) if usual else {}
        return {
            "time": self.to_wall(seconds(int(block.times[0]))),
            "prediction": kind.prediction,
            "reason": kind.reason or "",
            "reason_text": reason_text(kind.reason),
            "confidence": confidence,
            "novelty": novelty,
            "model_version": kind.model_version,
            "now": {"model_version": usual.predictor.version, "prediction": why["says"]} if usual else None,
            "channels": [
                x | {"unit": self._unit(x["sensor"], x["channel"], x["feature"])} for x in why.get("channels", ())
            ],
            "spectra": list(itertools.islice(self._spectra(block, usual), MOST_SPECTRA)),
        }

    def _usual(self) -> Usual | None:
        if (served := self.predictors.serving) is None:
            return None
        names = self.predictors.names(served)
        return Usual(served, names, self.sensor_map().task.meanings(names)["healthy"])

    def _unit(self, sensor: str, channel: str, feature: str = "") -> str | None:
        statistic = feature.removeprefix(f"{sensor}.{channel}").removeprefix(".")
        if statistic not in ("", "spread", "peak_to_peak", *LEVELS) and not statistic.startswith("band"):
            return "dB" if statistic.endswith(DECIBELS) else {"frequency": "Hz", "velocity": "mm/s"}.get(statistic)
        settings = self.sensor_map().sensor(sensor)
        return own.unit if settings and (own := settings.channels.get(channel)) else None

    def _curve(self, curve: Curve, columns: Floats, usual: Usual | None) -> dict[str, Any]:
        (sensor, channel), name, bounds = curve[1:3], ".".join(curve[1:]), None
        if usual:
            ranges = usual.ranges([name, *(f"{name}.{each}" for each in ("mean", "min", "max"))])
            bounds = [rounded(np.fmin.reduce(ranges[0])), rounded(np.fmax.reduce(ranges[2]))]
        return {
            "name": name,
            "sensor": sensor,
            "unit": self._unit(sensor, channel),
            "usual": bounds if bounds and None not in bounds else None,
            **{key: _numbers(columns[row]) for key, row in (("low", LOW), ("high", HIGH), ("mean", MEAN))},
        }

    def _spectra(self, block: Block, usual: Usual | None) -> Iterator[dict[str, Any]]:
        values = dict(zip(block.features, block.values[0], strict=True))
        for sensor in block.sensors:
            bands = filter(None, map(_BAND.fullmatch, sensor.features))
            for (channel, low, high, count), group in itertools.groupby(bands, lambda match: match.groups()):
                names = [match[0] for match in group if np.isfinite(values[match[0]])]
                given = (float(low.replace("_", ".")), float(high.replace("_", "."))) if low else None
                edges = band_edges(int(count), given, 1 / 2, self.basis(sensor.name))
                if names and edges is not None and len(edges) == len(names) + 1:
                    ranges = usual.ranges(names) if usual else np.full((3, len(names)), np.nan, np.float32)
                    yield {
                        "name": channel,
                        "hertz": _numbers(((edges[1:] + edges[:-1]) / 2).astype(np.float32)),
                        "decibels": [rounded(values[name]) for name in names],
                        "usual": [_numbers(ranges[0]), _numbers(ranges[2])],
                    }


def _like(column: Floats, means: list[float | None]) -> Floats:
    """A column of a summary with these means."""
    own = np.array(means, np.float32)
    return np.stack([own, own, own, np.where(np.isnan(own), 0, column[COUNT])])


def _bands(usual: Usual, means: Mapping[Curve, Floats], off: Floats | None) -> dict[Curve, list[list[float | None]]]:
    """What the mean context of each step makes the predictor expect of a channel, unless the machine stood still."""
    names = {each: ".".join(each[1:]) for each in means}
    names = {each: name if name in usual.features else f"{name}.mean" for each, name in names.items()}
    if not names:
        return {}
    values = rearranged(np.column_stack(list(means.values())), names.values(), usual.features, np.nan)
    if off is not None:
        values[off[COUNT] > 0] = np.nan
    bands = usual.bands(values.astype(np.float32))
    return {each: list(map(_numbers, bands[name])) for each, name in names.items() if name in bands}


def _predictions(summary: Summary, times: list[float]) -> dict[str, list[Any]]:
    """For each step its commonest prediction, and its rarest other one, so that a short fault shows in a long view."""
    places = [place for place, curve in enumerate(summary.curves) if curve[0] == "class"]
    names = [summary.curves[place][1] for place in places]
    found: dict[str, list[Any]] = {"predictions": [], "rare": [], "rare_shares": []}
    for time, step in zip(times, summary.table, strict=True):
        if votes := {name: n for name, n in zip(names, step[COUNT, places].tolist(), strict=True) if n > 0}:
            order = sorted(votes, key=votes.__getitem__)
            found["predictions"].append(
                [time, order[-1], round(float(step[MEAN, summary.curves.index(CONFIDENCE)]), 4)]
            )
            if len(order) > 1:
                found["rare"].append([time, order[0]])
                found["rare_shares"].append(round(votes[order[0]] / sum(votes.values()), 4))
    return found
