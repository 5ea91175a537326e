"""Prints the tables on features in docs/measurements.md: python -m benchmarks.features DATA [PART ...]"""

from __future__ import annotations

import argparse
import logging
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import yaml

from benchmarks.scenarios.__main__ import show
from benchmarks.scenarios.cuts import SCENARIOS
from benchmarks.scenarios.field import PLACES, bearing
from benchmarks.scenarios.measuring import Listener, measure
from benchmarks.scenarios.scenario import START, Scenario
from edge_runtime.readings.intake import Intake, Rows
from edge_runtime.replay import open_input, replay
from edge_runtime.sensor_map import load_map
from sensor_adapters.rejects import Rejects
from sensor_adapters.sensors import SensorSettings
from trainer.interface import Options
from trainer.methods import create

LABELLED, CHANGE, END, SPELL = 240, 280, 400, 20  # seconds


@dataclass
class Tones:
    """Two classes, each a tone in noise, take turns. What the other fields describe begins after the labels end."""

    hertz: tuple[float, float] = (2, 5)
    rate: float = 25
    later_rate: float | None = None
    sampling_jitter: float = 0  # in periods
    stamp_jitter: float = 0
    lost: float = 0  # the share of packets
    packet: int = 1  # readings
    twice: bool = False

    def write(self, folder: Path, features: str | None, seed: int) -> None:
        rng, rate = np.random.default_rng(seed), self.later_rate or self.rate
        late = np.arange(CHANGE, END, 1 / rate)
        late = np.sort(late + rng.normal(0, self.sampling_jitter / rate, len(late)))
        late = late[np.repeat(rng.random(len(late)) >= self.lost, self.packet)[: len(late)]]
        times = np.r_[np.arange(0, CHANGE, 1 / self.rate), late].round(6)
        hertz = np.array(self.hertz)[(times // SPELL % 2).astype(int)]
        values = np.sin(2 * np.pi * hertz * times + times // SPELL) + rng.normal(0, 0.1, len(times))
        times[-len(late) :] = np.sort(late + rng.normal(0, self.stamp_jitter / rate, len(late)))
        rows = list(zip(times, values, strict=True))
        rows += [(at + 0.0003, value) for at, value in rows[-len(late) :] if self.twice]
        lines = [(at, f"{value:.4f},") for at, value in rows] + [(at, f",{_truth(at)}") for at in range(LABELLED)]
        text = "".join(f"{START + at:.6f},{cells}\n" for at, cells in sorted(lines))
        (folder / "log.csv").write_text(f"time,s.x,label\n{text}")
        task = {"classes": ["a", "b"], "every": 1, "window": 2}
        sensor = {"channels": ["x"], "timeout": 10, "features": features}
        (folder / "map.yaml").write_text(yaml.safe_dump({"task": task, "sensors": {"s": sensor}}))


def _truth(second: float) -> str:
    return "ab"[int(second) // SPELL % 2]


TONES = {
    "nothing": Tones(),
    "the rate rises from 25 to 64 Hz": Tones(later_rate=64),
    "the rate falls from 100 to 30 Hz": Tones((3, 8), 100, later_rate=30),
    "each reading comes twice": Tones(twice=True),
    "times of sampling jitter by 0.3 periods": Tones(sampling_jitter=0.3),
    "times of delivery jitter by a period": Tones((6, 9), stamp_jitter=1),
    "one reading in five is lost": Tones((6, 9), lost=0.2),
    "one packet of 20 in ten is lost; 60 and 64 Hz at 200 Hz": Tones((60, 64), 200, lost=0.1, packet=20),
}


def tones(data: Path, folder: Path, features: list[str | None], seeds: int) -> None:
    def run(case: Tones, chosen: str | None, seed: int) -> tuple[float, set[str]]:
        case.write(folder, chosen, seed)
        listener = Listener()
        with open_input([folder / "log.csv"], load_map(folder / "map.yaml"), Rejects()) as (log, sensor_map):
            replay(log, sensor_map, [listener], learner=create("old3s-l", Options(seed=seed)))
        said = {round(each.time - START): each.prediction for each in listener.predictions}
        scored = [second for second in range(CHANGE, END) if second % SPELL >= 2]  # windows of one class
        events = {each.event for each in listener.events} - {"sensor_online"}
        return float(np.mean([said.get(second) == _truth(second) for second in scored])), events

    rows = []
    for name, case in TONES.items():
        rows.append([name])
        for chosen in features:
            scores, events = zip(*(run(case, chosen, seed) for seed in range(seeds)), strict=True)
            rows[-1] += [np.mean(scores), ", ".join(sorted(set().union(*events)))]
    show(["what changes", *(cell for each in features for cell in (each or "default", "events"))], rows)


def _recalls(cuts: dict[str, Callable[[int], Scenario]], folder: Path, features: list[str | None], seeds: int) -> None:
    def run(scenario: Scenario, seed: int) -> float:
        scenario.write(folder)
        return measure(scenario, folder, create("old3s-l", Options(seed=seed)))["recall"]

    def over_seeds(cut: Callable[[int], Scenario], chosen: str | None) -> str:
        return ", ".join(f"{run(replace(cut(seed), features=chosen), seed):.3f}" for seed in range(seeds))

    rows = [[name, *(over_seeds(cut, chosen) for chosen in features)] for name, cut in cuts.items()]
    show(["mean recall", *(each or "default" for each in features)], rows)


def bearings(data: Path, folder: Path, features: list[str | None], seeds: int) -> None:
    moves = zip(PLACES, [*PLACES[1:], PLACES[0]], strict=True)
    cuts = {" to ".join(move): lambda seed, move=move: bearing(data, "bearing", *move, seed) for move in moves}
    _recalls(cuts, folder, features, seeds)


def activity(data: Path, folder: Path, features: list[str | None], seeds: int) -> None:
    _recalls({"activity-blind": lambda _: SCENARIOS["activity-blind"](data, "activity")}, folder, features, seeds)


def cost(data: Path, folder: Path, features: list[str | None], seeds: int) -> None:
    """Twelve channels at 12 kHz, from a second's block in an array to its frame's features."""

    def share(sensors: int, chosen: str | None, seconds: int = 60, rate: int = 12_000) -> str:
        settings = SensorSettings(channels=list(range(12 // sensors)), sample_rate=rate, features=chosen)
        intakes = [Intake("s", settings, 1.0, Rejects()) for _ in range(sensors)]
        block, began = np.random.default_rng(0).normal(size=(rate, 12 // sensors)), time.process_time()
        for now in range(0, seconds * 10**6, 10**6):
            for intake in intakes:
                intake.extend(Rows(now + np.arange(1, rate + 1) * 10**6 // rate, block, np.arange(rate)), now)
                intake.buffer.features(now + 10**6)
        return f"{(time.process_time() - began) / seconds:.1%}"

    rows = [[sensors, *(share(sensors, chosen) for chosen in features)] for sensors in (1, 4, 12)]
    show(["share of a core, by sensors", *(each or "default" for each in features)], rows)


PARTS = {part.__name__: part for part in (tones, bearings, activity, cost)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with the data sets that docs/measurements.md lists")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--features", nargs="+", choices=["default", "auto"], default=["default", "auto"])
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    logging.basicConfig(level=logging.ERROR)
    features = [None if each == "default" else each for each in arguments.features]
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.parts or PARTS:
            PARTS[name](arguments.data, Path(folder), features, arguments.seeds)


if __name__ == "__main__":
    main()
