"""Prints the tables on teaching of docs/measurements.md: python -m benchmarks.teach DATA_FOLDER [PAIR ...]"""

from __future__ import annotations

import argparse
import logging
import shutil
import tarfile
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge_runtime.backup import back_up
from edge_runtime.common.tables import table
from edge_runtime.records import UNFAMILIAR, UNKNOWN, Prediction, Record
from edge_runtime.replay import Observer, replay
from edge_runtime.sensor_map import SensorMap
from edge_runtime.store.state import StateDir
from edge_runtime.teaching import Refused, open_pupil
from sensor_adapters.readings import Batch, Label

START = 1_767_225_600
UNITS, PLACES = ["torso", "right_arm", "left_arm", "right_leg", "left_leg"], ["drive_end", "fan_end", "base"]
OK = "ok"
WALKING = "a09"  # in a car park
#: Stairs up and down, running, a stepper, a cross trainer and jumping. The last two are taught by nobody.
OTHER_ACTIVITIES = ["a05", "a06", "a12", "a13", "a14", "a18", "a15", "a19"]
UNTAUGHT = {"a15", "a19", "ball21", "inner14"}


class Machine(NamedTuple):
    """For each class: frames x readings x channels. Of its six stretches, every other one is scored."""

    spells: dict[str, np.ndarray]
    channels: list[str]
    every: int

    def part(self, names: list[str], scored: bool) -> dict[str, np.ndarray]:
        return {name: np.concatenate(np.array_split(self.spells[name], 6)[scored::2]) for name in names}

    @property
    def faults(self) -> list[str]:
        return [name for name in self.spells if name != OK and name not in UNTAUGHT]


@cache
def _activities(data: Path) -> dict[str, np.ndarray]:
    with tarfile.open(data / "daily_activities_p1-p3.tar.xz") as archive:
        wanted = (each for each in archive if each.isfile() and each.name[:3] in (WALKING, *OTHER_ACTIVITIES))
        files = {each.name: np.loadtxt(archive.extractfile(each), delimiter=",") for each in wanted}
    return dict(sorted(files.items()))


def person(data: Path, who: int, unit: str) -> Machine:
    """Walking is healthy. A frame is 2 s of one unit."""
    files, first = _activities(data), 9 * UNITS.index(unit)
    spells = {}
    for name in [WALKING, *OTHER_ACTIVITIES]:
        signal = np.concatenate([each for file, each in files.items() if file.startswith(f"{name}/p{who}")])
        spells[OK if name == WALKING else name] = signal[:, first : first + 9].reshape(-1, 50, 9)
    return Machine(spells, [kind + axis for kind in "agm" for axis in "xyz"], 2)


def load(data: Path, which: int, place: str) -> Machine:
    """The data has no healthy bearing, so the mildest ball fault stands for one. A frame is 500 samples."""
    files, column = np.load(data / "bearings.npz"), PLACES.index(place)
    spells = {key.split("_")[0]: files[key][:, column].reshape(-1, 500, 1) for key in files if key.endswith(str(which))}
    return Machine({OK: spells.pop("ball7"), **spells}, ["mg"], 1)


def pair(kind: Callable[..., Machine], twin: int, pupil: int, where: str, data: Path) -> tuple[Machine, Machine]:
    return kind(data, twin, where), kind(data, pupil, where)


def regauged(make: Callable[[Path], tuple[Machine, Machine]], data: Path) -> tuple[Machine, Machine]:
    """Made up: the twin's sensor has twice the gain, and an offset of two healthy spreads."""
    twin, pupil = make(data)
    offset = 2 * twin.spells[OK].std(axis=(0, 1))
    return twin._replace(spells={name: 2.0 * each + offset for name, each in twin.spells.items()}), pupil


#: Defaults were chosen on these.
TUNING = {
    "person-1-2-torso": partial(pair, person, 1, 2, "torso"),
    "person-2-1-right-leg": partial(pair, person, 2, 1, "right_leg"),
    "load-0-1-drive-end": partial(pair, load, 0, 1, "drive_end"),
    "load-1-0-fan-end": partial(pair, load, 1, 0, "fan_end"),
}
#: In each of these, one of the machines or both had no part in that.
REPORTED = {
    "person-1-3-torso": partial(pair, person, 1, 3, "torso"),
    "person-3-2-left-leg": partial(pair, person, 3, 2, "left_leg"),
    "person-2-3-right-arm": partial(pair, person, 2, 3, "right_arm"),
    "load-2-3-drive-end": partial(pair, load, 2, 3, "drive_end"),
    "load-0-3-drive-end": partial(pair, load, 0, 3, "drive_end"),
    "load-3-2-fan-end": partial(pair, load, 3, 2, "fan_end"),
}
REPORTED |= {
    f"{name}-regauged": partial(regauged, REPORTED[name]) for name in ("person-1-3-torso", "load-2-3-drive-end")
}


def map_of(machine: Machine) -> SensorMap:
    task = {"classes": [OK, *machine.faults], "every": machine.every, "window": machine.every, "unfamiliar": "unknown"}
    sensor = {"channels": machine.channels, "features": "auto", "timeout": 3 * machine.every}
    return SensorMap.model_validate({"task": task, "sensors": {"unit": sensor}, "learner": {"device": "cpu"}})


class Listener(Observer):
    def __init__(self) -> None:
        self.said: dict[int, str] = {}

    def record(self, record: Record) -> None:
        if isinstance(record, Prediction):
            self.said[round(record.time)] = record.prediction


def play(machine: Machine, spells: dict[str, np.ndarray], folder: Path, start: int, labelled: bool) -> np.ndarray:
    """Returns the prediction for each frame."""
    values, names = np.concatenate([*spells.values()]), truth_of(spells)
    ends, count = START + machine.every * (start + np.arange(1, len(values) + 1)), values.shape[1]
    times = (ends[:, None] - machine.every * np.arange(count)[::-1] / count).ravel()
    labels = tuple(Label(float(time), str(name)) for time, name in zip(ends, names, strict=True)) if labelled else ()
    columns, listener = tuple(("unit", channel) for channel in machine.channels), Listener()
    batch = Batch(times, columns, values.reshape(len(times), -1).astype(float), labels)
    replay([batch], map_of(machine), [listener], state_dir=StateDir(folder))
    return np.array([listener.said.get(time, UNKNOWN) for time in ends])


def truth_of(spells: dict[str, np.ndarray]) -> np.ndarray:
    return np.repeat(list(spells), [len(each) for each in spells.values()])


def scores(machine: Machine, folder: Path, start: int) -> list[float]:
    spells = machine.part(list(machine.spells), scored=True)
    said, truth = play(machine, spells, folder, start, labelled=False), truth_of(spells)
    fault, new, named = (
        np.isin(truth, machine.faults),
        np.isin(truth, list(UNTAUGHT)),
        ~np.isin(said, [OK, UNKNOWN, UNFAMILIAR]),
    )
    shares = (said == truth)[fault], (named & (said != truth))[fault], said[fault] == OK
    return [float(each.mean()) for each in (*shares, said[truth == OK] == OK, said[new] == OK, named[new])]


COLUMNS = ["named", "misnamed", "called ok", "healthy: ok", "untaught: called ok", "untaught: named"]
WAYS = ["not taught", "taught", "taught, not matched", "own labels"]


def measure(twin: Machine, pupil: Machine, folder: Path) -> dict[str, tuple[int, list[float]]]:
    """For each way: the classes that the check left out, and the scores. Both machines have the same times."""
    play(twin, twin.part([OK, *twin.faults], scored=False), folder / "twin", 0, labelled=True)
    back_up(StateDir(folder / "twin"), folder / "twin.tar.gz")
    played, found = len(play(pupil, pupil.part([OK], scored=False), folder / "healthy", 0, labelled=True)), {}
    for way in WAYS:
        state, start, left_out = shutil.copytree(folder / "healthy", folder / way), played, 0
        if way == "own labels":
            start += len(play(pupil, pupil.part(pupil.faults, scored=False), state, start, labelled=True))
        elif way != "not taught":
            with open_pupil(StateDir(state)) as own:
                try:
                    taught = own.learn_from(folder / "twin.tar.gz", match=way == "taught")
                    left_out = len(twin.faults) - len(taught.classes)
                except Refused:
                    left_out = len(twin.faults)
        found[way] = left_out, scores(pupil, state, start)
    return found


def main() -> None:
    pairs, parser = TUNING | REPORTED, argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with the data sets that docs/measurements.md lists")
    parser.add_argument(
        "pairs", nargs="*", metavar="PAIR", help=f"of {', '.join(pairs)}; by default all but the first four"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.pairs) - set(pairs):
        parser.error(f"no such pair: {', '.join(sorted(unknown))}")
    logging.basicConfig(level=logging.ERROR)
    rows = []
    for name in arguments.pairs or REPORTED:
        with tempfile.TemporaryDirectory() as folder:
            for way, (left_out, shares) in measure(*pairs[name](arguments.data), Path(folder)).items():
                rows.append([name, way, left_out, *(f"{share:.0%}" for share in shares)])
    print(table(["pair", "way", "left out", *COLUMNS], rows))


if __name__ == "__main__":
    main()
