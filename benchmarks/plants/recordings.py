"""The recordings. Those with made-up faults have no record of their real ones, so some "false" frames may be true."""

from __future__ import annotations

import tarfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

START = 1_767_225_600
HEALTHY, FAULT, UNSCORED = 0, 1, -1


@dataclass
class Plant:
    table: pd.DataFrame  # a row for each frame; gaps in the recording are closed
    truth: np.ndarray
    baseline: int  # frames
    every: int  # seconds
    context: list[str] = field(default_factory=list)  # load and weather: causes, and never faults

    def __post_init__(self) -> None:
        self.table = self.table.reset_index(drop=True).astype(float)
        self.truth = np.where(np.arange(len(self.table)) < self.baseline, UNSCORED, self.truth)


def member(archive: Path, name: str, **options: Any) -> pd.DataFrame:
    with tarfile.open(archive) as files:
        return pd.read_csv(files.extractfile(name), **options)


def with_faults(
    table: pd.DataFrame, baseline: int, length: int, faults: list[tuple[str, float]], seed: int = 0
) -> np.ndarray:
    """Made-up faults in a real signal: for `length` frames each, a channel is multiplied. Returns the truth."""
    truth, room = np.zeros(len(table), int), (len(table) - baseline) // len(faults)
    for number, (channel, gain) in enumerate(faults):
        first = (
            baseline + number * room + int(np.random.default_rng(seed + number).integers(room // 4, room - 2 * length))
        )
        table.iloc[first : first + length, table.columns.get_loc(channel)] *= gain
        truth[first : first + length] = FAULT
        truth[first + length : first + length + length // 4] = UNSCORED
    return truth


def tennessee(data: Path) -> Plant:
    """Simulated. Two fault-free runs, then all 21 faults in turn. The first 60 frames of each run are not scored."""
    runs = [member(data / "tep.tar.xz", "d00.dat", sep=r"\s+", header=None).T]
    runs += [member(data / "tep.tar.xz", f"d{k:02}_te.dat", sep=r"\s+", header=None) for k in range(22)]
    truth = np.r_[np.zeros(1460, int), np.tile(np.repeat([UNSCORED, HEALTHY, FAULT], [60, 100, 800]), 21)]
    return Plant(pd.concat(runs).add_prefix("x"), truth, 1460, 180)


def water_network(data: Path) -> Plant:
    """BATADAL, simulated: a year of normal running, then 14 manipulations."""
    table = pd.concat(
        member(data / "batadal.tar.xz", f"{name}.csv") for name in ("dataset03", "dataset04", "test_dataset")
    )
    fault = table["ATT_FLAG"].to_numpy() > 0
    after = pd.Series(fault).rolling(12, min_periods=1).max().to_numpy() > 0
    return Plant(table.iloc[:, 1:-1].round(2), np.where(fault, FAULT, np.where(after, UNSCORED, HEALTHY)), 8761, 3600)


def waterworks(data: Path, skip: int = 0) -> Plant:
    """GECCO 2018: 97 days, with 51 short events."""
    table = pd.read_csv(data / "gecco_water.csv.xz").dropna().iloc[skip:]
    after = table["EVENT"].astype(float).rolling(30, min_periods=1).max().to_numpy() > 0
    truth = np.where(table["EVENT"], FAULT, np.where(after, UNSCORED, HEALTHY))
    return Plant(table.iloc[:, 2:-1], truth, 14_400, 60, ["Tp", "Fm", "Fm_2"])


def bearing_life(data: Path, test: str = "2nd") -> Plant:
    """IMS: a quarter of the life is the baseline, the next is healthy, and the last twentieth is the fault."""
    table = member(data / "ims_bearings.tar.xz", f"{test}_test_resmaple_10minutes.csv").iloc[:-2, 2:]
    life = np.arange(len(table)) / len(table)
    truth = np.where(life < 0.5, HEALTHY, np.where(life > 0.95, FAULT, UNSCORED))
    return Plant(table.set_axis([f"b{k}" for k in range(table.shape[1])], axis=1), truth, len(table) // 4, 600)


def engines(data: Path, first: int = 1) -> Plant:
    """C-MAPSS, simulated. The youth of 60 engines, then 40 whole lives, whose last 50 cycles are the fault."""
    table = pd.read_csv(data / "cmapss_FD002.txt.xz", sep=r"\s+", header=None)
    young = table[table[0].between(first, first + 59) & (table[1] <= 40)]
    table = pd.concat([young, table[table[0].between(first + 60, first + 99)]])
    left = table.groupby(0)[1].transform("max") - table[1]
    truth = np.where(left < 50, FAULT, np.where(table[1].between(21, 50), HEALTHY, UNSCORED))
    return Plant(table.iloc[:, 2:].add_prefix("x"), truth, len(young), 3600, ["x2", "x3", "x4"])


def chiller(data: Path, seed: int = 0, skip: int = 0) -> Plant:
    """Nine months, after a baseline of 30 days. Made-up faults of three days."""
    names = ["flow", "cooling_water", "load", "energy", "outside", "dew_point", "humidity"]
    table = pd.read_csv(data / "chiller.csv.xz").iloc[skip:, 1:8].set_axis(names, axis=1).astype(float)
    truth = with_faults(
        table, 1440, 144, [("energy", 1.25), ("cooling_water", 1.1), ("energy", 1.25), ("flow", 0.75)], seed
    )
    return Plant(table, truth, 1440, 1800, ["load", "outside", "dew_point", "humidity"])


def gas_turbine(data: Path, years: tuple[int, ...] = (2011, 2012), seed: int = 0) -> Plant:
    """Two years, after a baseline of 60 days in winter. Made-up faults of five days."""
    table = pd.concat(member(data / "gas_turbine.tar.xz", f"gt_{year}.csv") for year in years).drop(
        columns=["CO", "NOX"]
    )
    truth = with_faults(table, 1440, 120, [("CDP", 0.96), ("GTEP", 1.1), ("TAT", 1.015), ("TIT", 0.985)] * 2, seed)
    return Plant(table, truth, 1440, 3600, ["AT", "AP", "AH", "TEY"])


def wind_turbine(data: Path, seed: int = 0, skip: int = 0) -> Plant:
    """A year's running hours, after a baseline of 30 days. Made-up faults of three days."""
    table = pd.read_csv(data / "wind_turbine.csv.xz").iloc[::-1, [1, 2]].set_axis(["power", "wind"], axis=1)
    table = table[table["power"] > 0].iloc[skip:].copy()
    truth = with_faults(table, 4320, 432, [("power", 0.7)] * 5, seed)
    return Plant(table, truth, 4320, 600, ["wind"])


def street(data: Path) -> Plant:
    """Five gas sensors beside a road for a year, after a baseline of 60 days. Made-up faults of three days."""
    table = pd.read_csv(data / "AirQualityUCI.csv.xz", sep=None, engine="python").replace(",", ".", regex=True)
    names = ["co", "hydrocarbons", "nox", "no2", "ozone", "temperature", "humidity"]
    table = table.iloc[:, [3, 6, 8, 10, 11, 12, 14]].set_axis(names, axis=1).astype(float)
    table = table.replace(-200, np.nan).dropna()
    truth = with_faults(table, 1440, 72, [("co", 1.3), ("no2", 0.7), ("hydrocarbons", 1.3), ("nox", 0.7)])
    return Plant(table, truth, 1440, 3600, ["temperature", "humidity"])


#: The defaults were chosen on these,
PLANTS: dict[str, Callable[[Path], Plant]] = {
    "tennessee": tennessee,
    "water-network": water_network,
    "waterworks": waterworks,
    "bearing-life": bearing_life,
    "engines": engines,
    "chiller": chiller,
    "gas-turbine": gas_turbine,
    "wind-turbine": wind_turbine,
}
#: and not on these.
OTHER_CUTS: dict[str, Callable[[Path], Plant]] = {
    "waterworks-later": partial(waterworks, skip=22_000),
    "bearing-life-3rd": partial(bearing_life, test="3rd"),
    "engines-other": partial(engines, first=161),
    "chiller-later": partial(chiller, seed=11, skip=4320),
    "gas-turbine-2014": partial(gas_turbine, years=(2014, 2015), seed=11),
    "wind-turbine-later": partial(wind_turbine, seed=11, skip=13_000),
    "street": street,
}
