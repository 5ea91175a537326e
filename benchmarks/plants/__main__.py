"""Prints the tables of plants in docs/measurements.md: python -m benchmarks.plants DATA_FOLDER [TABLE ...]"""

from __future__ import annotations

import argparse
import logging
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import yaml

from benchmarks.plants.by_hand import BY_HAND
from benchmarks.plants.recordings import FAULT, HEALTHY, OTHER_CUTS, PLANTS, START, Plant
from benchmarks.scenarios.__main__ import show
from benchmarks.scenarios.measuring import Listener
from edge_runtime.common.runs import runs
from edge_runtime.replay import open_input, replay
from edge_runtime.sensor_map import load_map
from sensor_adapters.rejects import Rejects

MONTH = 30 * 86400
OVERLAP = 0.2  # of the baseline's length
TWIN_NOISE = 0.3  # of the old sensor's change from frame to frame
#: The channel that a twin takes over. The last is one of the context.
REPLACED = [
    *(("tennessee", "x8"), ("water-network", "L_T1"), ("waterworks", "Redox"), ("bearing-life", "b0")),
    *(("engines", "x15"), ("chiller", "energy"), ("gas-turbine", "CDP"), ("wind-turbine", "power")),
    ("chiller", "load"),
]


class Said(NamedTuple):
    """A flag for each frame."""

    flagged: np.ndarray
    unknown: np.ndarray  # neither flagged nor called normal
    starts: np.ndarray  # of episodes
    raised: np.ndarray  # alarms
    alarmed: np.ndarray  # while one stands that is not for being blind


def replayed(plant: Plant, table: pd.DataFrame, context: list[str]) -> Said:
    """The table's columns are named `sensor.channel`."""
    times, listener = START + plant.every * np.arange(1, len(table) + 1), Listener()
    listener.report_every = 0
    task = {"every": plant.every, "baseline": plant.every * plant.baseline, "context": context}
    sensors: dict[str, Any] = {}
    for sensor, channel in (each.split(".") for each in table):
        sensors.setdefault(sensor, {"channels": [], "timeout": 3 * plant.every})["channels"].append(channel)
    if "new" in sensors:
        sensors["new"]["replaces"], task["longest_overlap"] = "old", task["baseline"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "map.yaml").write_text(yaml.safe_dump({"task": task, "sensors": sensors}))
        table.set_axis(pd.Index(times, name="time")).to_csv(folder / "log.csv", float_format="%.7g")
        with open_input([folder / "log.csv"], load_map(folder / "map.yaml"), Rejects()) as (log, sensor_map):
            replay(log, sensor_map, [listener])
    flagged = np.isin(times, [each.time for each in listener.predictions if each.unfamiliar])
    normal = np.isin(times, [each.time for each in listener.predictions if each.prediction == "normal"])
    starts = np.isin(times, [each.time for each in listener.events if each.event == "unfamiliar_started"])
    raised = {each.details["alarm"]: each for each in listener.events if each.event == "alarm_raised"}
    cleared = {each.details["alarm"]: each.time for each in listener.events if each.event == "alarm_cleared"}
    alarmed = np.zeros(len(times), bool)
    for number, each in raised.items():
        alarmed |= (times >= each.time) & (times < cleared.get(number, np.inf)) & (each.details["kind"] != "blind")
    return Said(flagged, ~flagged & ~normal, starts, np.isin(times, [each.time for each in raised.values()]), alarmed)


def product(plant: Plant, has_context: bool = True) -> Said:
    return replayed(plant, plant.table.add_prefix("plant."), [f"plant.{x}" for x in plant.context] * has_context)


def shares(flagged: np.ndarray, truth: np.ndarray) -> list[float]:
    return [flagged[truth == each].mean() if (truth == each).any() else np.nan for each in (FAULT, HEALTHY)]


def figures(plant: Plant, said: Said, truth: np.ndarray) -> list[float]:
    """The shares found and false, the share of the healthy frames that are unknown, and false episodes a month."""
    healthy = truth == HEALTHY
    months = healthy.sum() * plant.every / MONTH or np.nan
    return [*shares(said.flagged, truth), shares(said.unknown, truth)[1], said.starts[healthy].sum() / months]


def _cells(row: np.ndarray) -> list[str]:
    """Pairs of shares, and then the last two of `figures`."""
    pairs = [f"{found:.0%} / {false:.1%}" for found, false in row[:-2].reshape(-1, 2)]
    return [*pairs, f"{row[-2]:.0%}", f"{row[-1]:.1f}"]


def _show(header: list[str], rows: Mapping[str, list[float]]) -> None:
    every = {**rows, "mean": np.nanmean(list(rows.values()), axis=0)}
    header = ["found / false", *header, "unknown", "false episodes a month"]
    show(header, [[name, *_cells(np.array(row))] for name, row in every.items()])


def beside_others(data: Path, plants: Mapping[str, Callable[[Path], Plant]]) -> None:
    rows = {}
    for name, make in plants.items():
        plant = make(data)
        others = [share for detect in BY_HAND.values() for share in shares(detect(plant), plant.truth)]
        said = product(plant)
        plain = product(plant, has_context=False) if plant.context else said
        rows[name] = [*others, *shares(plain.flagged, plant.truth), *figures(plant, said, plant.truth)]
    _show([*BY_HAND, "without `context`", "edge-runtime"], rows)


def twins(data: Path) -> None:
    """Half way through, one channel's sensor gives way to a twin in other units. Only what follows is scored."""
    rows = {}
    for name, channel in REPLACED:
        plant = PLANTS[name](data)
        frames, true = np.arange(len(plant.table)), plant.table[channel].to_numpy()
        first = (plant.baseline + len(frames)) // 2 if name != "bearing-life" else plant.baseline + 20
        last = first + int(OVERLAP * plant.baseline)
        noise = np.random.default_rng(0).normal(0, TWIN_NOISE * np.median(np.abs(np.diff(true))), len(true))
        table = plant.table.drop(columns=channel).add_prefix("plant.")
        table[f"old.{channel}"] = np.where(frames < last, true, np.nan)
        table[f"new.{channel}"] = np.where(frames >= first, 1.8 * (true + noise) + 32, np.nan)
        said = replayed(plant, table, [f"{'old' if each == channel else 'plant'}.{each}" for each in plant.context])
        truth = np.where(frames >= last, plant.truth, -1)
        rows[f"{name}, {channel}"] = [*shares(product(plant).flagged, truth), *figures(plant, said, truth)]
    _show(["the old sensor stays", "a twin takes over"], rows)


def alarms(data: Path) -> None:
    """A fault is a run of faulty frames. It is found if an alarm stands at some time in it."""
    rows = []
    for name, make in {**PLANTS, **OTHER_CUTS}.items():
        said = product(plant := make(data))
        faults = [run for truth, run in runs(plant.truth.tolist()) if truth == FAULT]
        healthy = plant.truth == HEALTHY
        found = (sum(each[run].any() for run in faults) for each in (said.starts, said.alarmed))
        false = (each[healthy].sum() for each in (said.starts, said.raised))
        days, share = healthy.sum() * plant.every / 86400, shares(said.alarmed, plant.truth)[1]
        rows.append([name, *map(str, (len(faults), *found, round(days), *false)), f"{share:.0%}"])
    found_header = ["faults", "with an episode", "with an alarm"]
    show(["", *found_header, "healthy days", "false episodes", "false alarms", "healthy time in alarm"], rows)


TABLES: dict[str, Callable[[Path], None]] = {
    "plants": lambda data: beside_others(data, PLANTS),
    "other-cuts": lambda data: beside_others(data, OTHER_CUTS),
    "twins": twins,
    "alarms": alarms,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with the data sets that docs/measurements.md lists")
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(TABLES)}; all by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(TABLES):
        parser.error(f"no such table: {', '.join(sorted(unknown))}")
    logging.basicConfig(level=logging.ERROR)
    for name in arguments.tables or TABLES:
        TABLES[name](arguments.data)


if __name__ == "__main__":
    main()
