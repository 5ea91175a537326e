"""Prints the table of the simulated fan in docs/measurements.md: python -m benchmarks.fan [FIRST_SEED [COUNT]]"""

from __future__ import annotations

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.scenarios.__main__ import show
from benchmarks.scenarios.measuring import Listener
from edge_runtime.replay import open_input, replay
from edge_runtime.sensor_map import load_map
from sensor_adapters.rejects import Rejects

START, DAY, EVERY = 1_769_990_400, 86400, 300  # a Monday in February
HEALTHY_DAYS, DAYS = 200, 270
MAP = """
task: {every: 5m, baseline: 160h, running: {channel: drive.current, above: 1}, context: [drive.rpm, room.temp]}
sensors:
  drive: {channels: [rpm, current], timeout: 20m}
  bearing: {channels: [velocity, envelope, temp], timeout: 20m}
  room: {channels: [temp], timeout: 20m}
"""


def _lagged(values: np.ndarray, share: float) -> np.ndarray:
    return np.asarray(lfilter([share], [1, share - 1], values))


def simulate(seed: int) -> pd.DataFrame:
    """It runs from 6 to 22 on weekdays, and changes its speed every two hours. A fourth speed comes on day 100."""
    random, times = np.random.default_rng(seed), START + np.arange(0, DAYS * DAY, EVERY)
    days = (times - START) / DAY
    runs = (days % 7 < 5) & (abs(days % 1 * 24 - 13.99) < 8)
    speeds = random.choice([0.6, 0.8, 1.0], DAYS * 12)
    speeds[(np.arange(len(speeds)) >= 100 * 12) & (random.random(len(speeds)) < 0.15)] = 0.9
    speed, noise = speeds[(times - START) // 7200] * runs, random.standard_normal((7, len(times)))
    season, afternoon = -8 * np.cos(2 * np.pi * (days + 15) / 365), 3 * np.sin(2 * np.pi * (days - 0.375))
    room = 18 + season + afternoon + _lagged(67 * noise[0], 0.001)
    wear = np.expm1((days - HEALTHY_DAYS).clip(0) / 18) / np.expm1((DAYS - HEALTHY_DAYS) / 18)
    air_density = 1 - 0.003 * (room - 18)
    readings = {
        "drive.rpm": 1480 * speed * (1 + 0.002 * noise[1]),
        "drive.current": runs * (3 + 17 * speed**2.5) * air_density * (1 + 0.015 * noise[2]),
        "bearing.velocity": (0.05 + speed**1.5 * (2 + 5 * wear**2)) * (1 + 0.04 * noise[3]),
        "bearing.envelope": (0.01 + speed * (0.5 + 3 * wear)) * (1 + 0.05 * noise[4]),
        "bearing.temp": room + _lagged(30 * speed**2 + 15 * wear * runs, 0.15) + 0.15 * noise[5],
        "room.temp": room + 0.1 * noise[6],
    }
    return pd.DataFrame(readings, pd.Index(times, name="time")).round(3)


def row(seed: int) -> list[str]:
    listener = Listener()
    listener.report_every = 0
    with tempfile.TemporaryDirectory() as name:
        (sensor_map := Path(name) / "map.yaml").write_text(MAP)
        simulate(seed).to_csv(log_path := Path(name) / "log.csv")
        with open_input([log_path], load_map(sensor_map), Rejects()) as (log, loaded):
            replay(log, loaded, [listener])
    episodes, alarms = (
        np.array([(each.time - START) / DAY for each in listener.events if each.event == event])
        for event in ("unfamiliar_started", "alarm_raised")
    )
    told = (
        (x.time - START) / DAY for x in listener.events if x.event.startswith("alarm_") and "bearing." in str(x.details)
    )
    first = next((day for day in told if day >= HEALTHY_DAYS), DAYS)
    counts = seed, np.sum(episodes < HEALTHY_DAYS), np.sum(alarms < HEALTHY_DAYS), np.sum(alarms >= HEALTHY_DAYS)
    return [*map(str, counts), f"{DAYS - first:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, nargs="?", default=100)
    parser.add_argument("count", type=int, nargs="?", default=12)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.ERROR)
    header = ["seed", "episodes while healthy", "alarms while healthy", "alarms for the wear", "days of warning"]
    show(header, [row(seed) for seed in range(arguments.first, arguments.first + arguments.count)])


if __name__ == "__main__":
    main()
