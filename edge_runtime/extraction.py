"""How an exported predictor's features are made: the text for its metadata, and making them from raw samples."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edge_runtime.common.micros import LONG_AGO, micros
from edge_runtime.features.extractor import Basis, Times
from edge_runtime.frames.block import MOST_FRAMES
from edge_runtime.readings.intake import Intake, Rows, describe
from edge_runtime.readings.intakes import Intakes
from edge_runtime.sensor_map import SensorMap
from sensor_adapters.rejects import Rejects
from sensor_adapters.sensors import SensorSettings
from trainer.interface import Floats, State
from trainer.layout import rearranged

KEY = "extraction"
_LOCAL = {"topic", "enrol", "replaces"}  # say nothing of features, and the file may leave the plant


def extraction(runtime: State) -> dict[str, Any]:
    """For the sensors that have reported, from a pipeline's state."""
    sensor_map = SensorMap.model_validate(runtime.meta["map"])
    intakes, sensors = Intakes(sensor_map, Rejects()), {}
    intakes.restore(runtime.part("intakes"))
    for name, intake in intakes.items():
        if settings := sensor_map.sensor(name):
            keys = settings.model_dump(exclude_defaults=True, exclude=_LOCAL)
            if keys.get("timeout") == np.inf:
                keys["timeout"] = "never"
            basis = intake.rate.basis if settings.features else None
            sensors[name] = {"settings": keys, "basis": basis and basis._asdict(), "counters": intake.derived.found}
    return {"version": 1, "window": sensor_map.task.window, "sensors": sensors}


def features_made(made: Mapping[str, Any]) -> set[str]:
    """The names of all that an `extraction` gives."""
    return {feature for name in made["sensors"] for feature in _sensor(made, name)[1]}


def make_features(
    metadata: Mapping[str, str], readings: Mapping[str, tuple[ArrayLike, ArrayLike]], times: ArrayLike
) -> Floats:
    """The input of an exported predictor: a row for each of the rising `times`, as the service would make it.

    `metadata` is the file's. `readings` has, for each sensor that is there, its rising times and its values, with a
    row for each time and a column for each channel. Times are in seconds, and values are after `scale` and `offset`.
    """
    if KEY not in metadata:
        raise ValueError("the file does not say how its features are made; write it again with `edge-runtime export`")
    made, wanted, frames = json.loads(metadata[KEY]), json.loads(metadata["features"]), _micros(times, "the frames")
    result = np.full((len(frames), len(wanted)), np.nan, np.float32)
    for name, (own_times, values) in readings.items():
        if name not in made["sensors"]:
            raise ValueError(f"the file knows the sensors {', '.join(made['sensors'])}, and not {name}")
        (intake, names), at = _sensor(made, name), _micros(own_times, name)
        rows = np.array(values, np.float64)
        rows = rows[:, None] if rows.ndim == 1 else rows
        if rows.shape != (len(at), len(intake.positions)):
            raise ValueError(f"{name} needs a row for each time, with the columns {', '.join(intake.positions)}")
        spells = intake.extend(intake.checked(Rows(at, rows, np.arange(len(at)))), LONG_AGO).spells(intake.timeout)
        deaths, start = [last + intake.timeout for *_, last in spells], 0
        while start < len(frames):
            while deaths and deaths[0] <= frames[start]:
                intake.forget(deaths.pop(0))
            change = min([intake.next_change(frames.item(start)), *deaths[:1]])
            stop = min(max(int(frames.searchsorted(change)), start + 1), start + MOST_FRAMES)
            if own := intake.frames(np.concatenate([[LONG_AGO], frames[start:stop]])):
                result[start:stop] = np.fmax(result[start:stop], rearranged(own.features, names, wanted, np.nan))
            start = stop
    return result


def _sensor(made: Mapping[str, Any], name: str) -> tuple[Intake, tuple[str, ...]]:
    """A fresh intake, and the names of its features."""
    own, window = made["sensors"][name], made["window"]
    settings = SensorSettings.model_validate(own["settings"])
    intake = Intake(name, settings, window, Rejects())
    if own["basis"]:
        intake.rate.basis = Basis(**own["basis"])
    intake.derived.adopt(own["counters"])
    return intake, describe(name, settings, window, own["counters"]).features


def _micros(seconds: ArrayLike, of: str) -> Times:
    times = np.rint(np.atleast_1d(np.asarray(seconds, np.float64)) * micros(1))
    if not np.isfinite(times).all() or (np.diff(times) < 0).any():
        raise ValueError(f"the times of {of} must be numbers that never fall")
    return times.astype(np.int64)
