"""Long logs to time a replay on. Each is written to a folder, as map.yaml and log.csv."""

from __future__ import annotations

import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks.scenarios.scenario import START, Scenario, Sensor, spans, table_sensor

WEEK = 7 * 86400
LABELLED = 600  # frames, half of each class


def _worn(frames: int, chance: np.random.Generator) -> np.ndarray:
    """After the labelled minutes, the machine is worn for some minutes every few hours."""
    starts = np.cumsum(chance.integers(2 * 3600, 6 * 3600, size=frames // 7200))
    return spans(frames, (LABELLED // 2, LABELLED), *((start, start + chance.integers(120, 1200)) for start in starts))


def _write(folder: Path, sensors: dict[str, Sensor], worn: np.ndarray, features: str | None = None) -> None:
    labelled = spans(len(worn), (0, LABELLED))
    Scenario("pump", sensors, np.where(worn, "worn", "ok"), labelled, ~labelled, features=features).write(folder)


def write_week(folder: Path, frames: int = WEEK) -> None:
    """A simulated pump at 1 Hz, with two sensors of three channels and ten labelled minutes."""
    chance = np.random.default_rng(0)
    worn, day = _worn(frames, chance), np.sin(2 * np.pi * np.arange(frames) / 86400)[:, None]
    values = chance.normal(size=(frames, 6)) + worn[:, None] * [3, 2, 0, 0, 2, 1] + 0.3 * day + [0, 0, 0, 50, 20, 5]
    live = np.ones(frames, bool)
    sensors = {"motor": table_sensor(values[:, :3].round(3), live), "pipe": table_sensor(values[:, 3:].round(3), live)}
    _write(folder, sensors, worn)


def write_vibration(folder: Path, frames: int = 60_000, rate: int = 25) -> None:
    """Three simulated axes with a window of a second and `features: auto`. Wear adds a higher tone."""
    chance = np.random.default_rng(0)
    worn, times = _worn(frames, chance), np.arange(frames * rate).reshape(frames, rate, 1) / rate
    tones = np.sin(2 * np.pi * 3.1 * times + [0, 1, 2]) + 0.6 * worn[:, None, None] * np.sin(2 * np.pi * 8.3 * times)
    values = tones * [1, 0.7, 0.4] + chance.normal(0, 0.3, tones.shape) + [0, 0, 9.8]
    _write(folder, {"motor": Sensor(["x", "y", "z"], values.round(3), np.ones(frames, bool))}, worn, "auto")


def write_tennessee(folder: Path, data: Path) -> None:
    """Tennessee Eastman, with no labels: two runs with no fault as the baseline, and then all 21 faults in turn."""
    with tarfile.open(data / "tep.tar.xz") as files:
        runs = [np.loadtxt(files.extractfile("d00.dat")).T]
        runs += [np.loadtxt(files.extractfile(f"d{fault:02}_te.dat")) for fault in range(22)]
    table, every = pd.DataFrame(np.vstack(runs)).add_prefix("x"), 180
    task = {"name": "plant", "every": every, "baseline": every * (len(runs[0]) + len(runs[1]))}
    sensors = {"plant": {"channels": list(table), "timeout": 3 * every}}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "map.yaml").write_text(yaml.safe_dump({"version": 1, "task": task, "sensors": sensors}))
    table.index = pd.Index(START + every * np.arange(1, len(table) + 1), name="time")
    table.add_prefix("plant.").to_csv(folder / "log.csv", float_format="%.7g")
