"""Prints the table of random machines in docs/measurements.md: python -m benchmarks.machines

Each result is stored under --work as it is measured, so a run can be stopped and resumed.
"""

from __future__ import annotations

import argparse
import json
import logging
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.ablations import PARTS, without
from benchmarks.machines.stories import STORIES, play


def stored(work: Path, parts: list[str], seed: int) -> dict[str, Any]:
    path = work / f"{'+'.join([str(seed), *parts])}.json"
    if not path.exists():
        with without(*parts):
            path.write_text(json.dumps(play(seed)))
    return json.loads(path.read_text())


def row(name: str, runs: list[dict[str, Any]]) -> str:
    def total(key: str) -> int:
        return sum(run[key] for run in runs)

    doubted, healthy = sum(sum(run["doubted"].values()) for run in runs), total("healthy_frames")
    shares = total("called_healthy") / total("fault_frames"), doubted / healthy, total("called_faulty") / healthy
    missed = [run for run in runs if 2 * run["called_healthy"] > run["fault_frames"]]
    unsafe = f"{sum(run['about']['safe'] for run in missed)} of {sum(run['about']['safe'] for run in runs)}"
    return f"| {name} | {len(runs)} | {' | '.join(f'{each:.2%}' for each in shares)} | {len(missed)} | {unsafe} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=1000, help="the first seed. The defaults were chosen below 1000")
    parser.add_argument("--machines", type=int, default=506)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--without", nargs="+", default=[], choices=PARTS, help="parts of the learner to switch off")
    parser.add_argument("--work", type=Path, default=Path("build/machines"), help="delete it to measure afresh")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.ERROR)
    arguments.work.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(arguments.jobs) as pool:
        seeds = range(arguments.first, arguments.first + arguments.machines)
        runs = list(pool.map(partial(stored, arguments.work, arguments.without), seeds))
    print("| what happens | machines | wrong healthy | needless unknown | false faults | faults missed | wrong safe |")
    print("|---|---|---|---|---|---|---|")
    for story in STORIES:
        if own := [run for run in runs if run["story"] == story]:
            print(row(story, own))
    print(row("all", runs))


if __name__ == "__main__":
    main()
