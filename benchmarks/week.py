"""A simulated week of a pump at 1 Hz, with two sensors of three channels and ten labelled minutes."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from benchmarks.scenarios.scenario import Scenario, spans, table_sensor

WEEK = 7 * 86400
LABELLED = 600  # frames, half of each class


def write_week(folder: Path, frames: int = WEEK) -> Scenario:
    """After the labelled minutes, it is worn for some minutes every few hours."""
    chance = np.random.default_rng(0)
    starts = np.cumsum(chance.integers(2 * 3600, 6 * 3600, size=frames // 7200))
    worn = spans(frames, (LABELLED // 2, LABELLED), *((start, start + chance.integers(120, 1200)) for start in starts))
    day = np.sin(2 * np.pi * np.arange(frames) / 86400)[:, None]
    values = chance.normal(size=(frames, 6)) + worn[:, None] * [3, 2, 0, 0, 2, 1] + 0.3 * day + [0, 0, 0, 50, 20, 5]
    live = np.ones(frames, bool)
    sensors = {"motor": table_sensor(values[:, :3].round(3), live), "pipe": table_sensor(values[:, 3:].round(3), live)}
    labelled = spans(frames, (0, LABELLED))
    scenario = Scenario("week", sensors, np.where(worn, "worn", "ok"), labelled, ~labelled)
    scenario.write(folder)
    return scenario
