"""Prints the accuracy tables of docs/measurements.md: python -m benchmarks.scenarios DATA_FOLDER [TABLE ...]

Each result is stored under --work as it is measured, so a run can be stopped, resumed or split between processes.
"""

from __future__ import annotations

import argparse
import json
import logging
from collections.abc import Callable, Iterable
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.ablations import PARTS, without
from benchmarks.scenarios.cuts import OTHER_CUTS, SCENARIOS
from benchmarks.scenarios.field import FIELD, OTHER_FIELD
from benchmarks.scenarios.measuring import Asking, measure, score
from benchmarks.scenarios.rig import OTHER_RIG, RIG, refitted_forest
from benchmarks.scenarios.scenario import Scenario
from trainer.interface import Learner, Options
from trainer.methods import create

MAIN = [name for name in SCENARIOS if not name.startswith("paper-")]
UNLABELLED = ["activity-blind", "gas-blind", "robot-blind"]
QUICK = ["activity-few", "bearing", "office-downgrade", "robot-blind", "room-night", "rig-leak", "rig-valve"]
TWINNED = ["pump-twin", "pump-moved", "gas-twins", "activity-mirror"]
ASK_EVERY = 50


class Bench:
    def __init__(self, data: Path, work: Path, seeds: int, device: str) -> None:
        self.data, self.work, self.seeds, self.device = data, work, range(seeds), device
        self.scenario = cache(self._scenario)

    def _scenario(self, name: str) -> Scenario:
        scenario, folder = (
            (SCENARIOS | OTHER_CUTS | FIELD | OTHER_FIELD | RIG | OTHER_RIG)[name](self.data, name),
            self.work / "logs" / name,
        )
        if not (folder / "truth.csv").exists():
            scenario.write(folder)
        return scenario

    def stored(self, key: str, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        path = self.work / "results" / f"{key}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(compute()))
        return json.loads(path.read_text())

    def runs(self, name: str, variant: str = "default", make: Callable[[Options], Learner] | None = None) -> list[dict]:
        def run(seed: int) -> dict[str, Any]:
            options = Options(seed=seed, device=self.device)
            learner = make(options) if make else create("old3s-l", options)
            return measure(self.scenario(name), self.work / "logs" / name, learner)

        return [self.stored(f"{variant}/{name}-{seed}", lambda seed=seed: run(seed)) for seed in self.seeds]

    def recall_without(self, name: str, *parts: str) -> float:
        with without(*parts):
            return mean(self.runs(name, "+".join(parts) or "default"), "recall")

    def baselines(self, name: str) -> dict[str, float]:
        def run() -> dict[str, float]:
            from benchmarks.scenarios.baselines import BASELINES

            scenario = self.scenario(name)
            return {key: score(scenario, baseline(scenario))["accuracy"] for key, baseline in BASELINES.items()}

        return self.stored(f"baselines/{name}", run)

    def one_rule(self, name: str) -> dict[str, float]:
        def run() -> dict[str, float]:
            from benchmarks.scenarios.one_rule import one_rule

            return score(self.scenario(name), one_rule(self.scenario(name)))

        return self.stored(f"one-rule/{name}", run)


def mean(runs: list[dict], key: str = "accuracy") -> float:
    return float(np.mean([run[key] for run in runs]))


def show(header: list[str], rows: list[list[Any]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row) + " |")
    print(flush=True)


def accuracy(bench: Bench, names: list[str] = MAIN) -> None:
    rows = []
    for name in names:
        runs, others = bench.runs(name), bench.baselines(name)
        low, high = (pick(run["accuracy"] for run in runs) for pick in (min, max))
        rows.append([name, mean(runs), f"{low:.3f}-{high:.3f}", mean(runs, "recall"), *others.values()])
    means = [np.mean(column) if isinstance(column[0], float) else "" for column in zip(*rows, strict=True)]
    show(["scenario", "accuracy", "over seeds", "mean recall", *others], [*rows, ["mean", *means[1:]]])


def field(bench: Bench, names: Iterable[str] = FIELD) -> None:
    rows = []
    for name in names:
        runs, rule = bench.runs(name), bench.one_rule(name)
        low, high = (pick(run["recall"] for run in runs) for pick in (min, max))
        ready = f"{sum(run['swaps'][0]['ready'] for run in runs)} of {len(runs)}"
        delays = f"{mean(runs, 'delay'):.1f} / {rule['delay']:.1f}"
        noticed = f"{mean(runs, 'noticed'):.0%} / {rule['noticed']:.0%}"
        rows.append([name, mean(runs, "recall"), f"{low:.3f}-{high:.3f}", rule["recall"], noticed, delays, ready])
    means = [np.mean(column) if isinstance(column[0], float) else "" for column in zip(*rows, strict=True)]
    header = ["scenario", "mean recall", "over seeds", "one rule", "changes noticed", "delay in frames", "ready"]
    show(header, [*rows, ["mean", *means[1:]]])


def rig(bench: Bench) -> None:
    def forest(name: str) -> float:
        scenario = bench.scenario(name)
        return bench.stored(f"forest/{name}", lambda: score(scenario, refitted_forest(scenario)))["recall"]

    rows = []
    for cut, names in (("reported", RIG), ("tuned on", OTHER_RIG)):
        rows.append([cut, "edge-runtime", *(mean(bench.runs(name), "recall") for name in names)])
        rows.append([cut, "refitted forest", *map(forest, names)])
    show(["labels", "", *RIG, "mean"], [[*row, np.mean(row[2:])] for row in rows])


def classes(bench: Bench) -> None:
    """What a standing `handover_ready` said of each class, beside the share of it that was found after the swap."""
    rows = []
    for name, state in product([*FIELD, *(name for name in MAIN if name != "robot-rolling")], ("ready", "carried")):
        swaps = (swap for run in bench.runs(name) for swap in run["swaps"] if swap["ready"])
        if own := [each for swap in swaps for each in swap["classes"] if each["state"] == state]:
            missed = sum(each["estimate"] - each["outcome"] > 0.2 for each in own)
            rows.append([name, state, mean(own, "estimate"), mean(own, "outcome"), f"{missed} of {len(own)}"])
    show(["scenario", "classes", "estimate", "outcome", "more than 0.2 under"], rows)


def bridge(bench: Bench) -> None:
    rows = [[" ".join(parts), *(bench.recall_without(name, *parts) for name in TWINNED)] for parts in ([], ["twins"])]
    show(["without", *TWINNED, "mean"], [[*row, np.mean(row[1:])] for row in rows])


def swaps(bench: Bench) -> None:
    rows = []
    for name in (name for name in MAIN if name != "robot-rolling"):
        runs = bench.runs(name)
        for number, seeds in enumerate(zip(*(run["swaps"] for run in runs), strict=True), 1):
            estimate = "" if any(swap["estimate"] is None for swap in seeds) else mean(seeds, "estimate")
            ready = f"{sum(swap['ready'] for swap in seeds)} of {len(seeds)}"
            outcome = (mean(seeds, key) for key in ("next_500", "accuracy"))
            rows.append(
                [name, number, estimate, ready, *outcome, mean(runs, "calibration"), mean(seeds, "calibration")]
            )
    header = ["scenario", "death", "estimate", "ready at the death", "next 500 frames", "until the next change"]
    show([*header, "calibration error before", "after"], rows)


def ablations(bench: Bench) -> None:
    """Novelty is left out of every row. It takes a quarter of the time, and does not change the classifier."""
    rows = [
        [part, *(bench.recall_without(name, *dict.fromkeys(["novelty", part])) for name in QUICK)] for part in PARTS
    ]
    show(["without", *QUICK, "mean"], [[*row, np.mean(row[1:])] for row in rows])


def requests(bench: Bench) -> None:
    def asked(name: str, doubtful: bool) -> float:
        def make(options: Options) -> Learner:
            return Asking(options, bench.scenario(name), ASK_EVERY, doubtful)

        return mean(bench.runs(name, "requested" if doubtful else "random", make))

    rows = [[name, mean(bench.runs(name)), asked(name, False), asked(name, True)] for name in UNLABELLED]
    show(["scenario", "no labels", f"1 in {ASK_EVERY} at random", f"1 in {ASK_EVERY} as requested"], rows)


TABLES: dict[str, Callable[[Bench], None]] = {
    "field": field,
    "accuracy": accuracy,
    "rig": rig,
    "swaps": swaps,
    "classes": classes,
    "other-field": lambda bench: field(bench, OTHER_FIELD),
    "bridge": bridge,
    "other-cuts": lambda bench: accuracy(bench, list(OTHER_CUTS)),
    "ablations": ablations,
    "requests": requests,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with the data sets that docs/measurements.md lists")
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(TABLES)}; the first two by default")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--work", type=Path, default=Path("build/scenarios"), help="delete it to measure afresh")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(TABLES):
        parser.error(f"no such table: {', '.join(sorted(unknown))}")
    logging.basicConfig(level=logging.ERROR)
    bench = Bench(arguments.data, arguments.work, arguments.seeds, arguments.device)
    for name in arguments.tables or ["field", "accuracy"]:
        TABLES[name](bench)


if __name__ == "__main__":
    main()
