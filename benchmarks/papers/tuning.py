"""Choose each reference method's one setting: `python -m benchmarks.papers.tuning DATA [METHOD ...]`.

It tries one argument at a time, on short streams with seeds, languages, sensors and images that no reported
experiment has. No row is repeated.
The defaults in trainer/baselines and trainer/catalogue.py were chosen with it.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

from benchmarks.papers import datasets, experiments
from benchmarks.papers.driving import accuracies
from benchmarks.papers.streams import Stream, doubly_streaming, three_stages
from trainer.interface import Options
from trainer.methods import create

SEED = 100
CANDIDATES = {
    "fobos": {"rate": (0.3, 1, 2, 4, 8), "sparsity": (0, 1e-4, 1e-3, 1e-2)},
    "olsf": {"aggression": (0.03, 0.1, 0.3, 1, 3), "radius": (1, 3, 10, 30), "kept": (0.5, 0.8, 1)},
    "fesl": {"rate": (0.3, 1, 2, 4, 8), "ridge": (0.1, 1, 10, 100, 300)},
    "fesl-sw": {"window": (200, 400, 800, 1600)},
    "fesl-ff": {"forgetting": (0.99, 0.997, 0.999, 0.9997)},
    "old3s-one-pass": {"variational": (1, 0.1, 0.01), "rate": (1e-3, 3e-3)},
    "tsiw": {"decay": (5e-4, 5e-3, 2e-2), "rate": (1e-3, 4e-3, 1e-2), "noise": (0, 0.3, 0.6, 1), "bound": (1.2, 2, 5)},
    "edm": {"noise": (0, 0.3, 0.6, 1), "strength": (0.03, 0.1, 0.3, 1), "bound": (1.2, 2, 5)},
}


def labelled_streams(data: Path, frames: int) -> list[Stream]:
    tables = [datasets.tabular(data, name, SEED) for name in datasets.TABLES]
    images = [datasets.fashion(data, changes, "t10k") for changes in (0, 1)]
    sets = [*tables, ([view for view, _ in images], images[0][1])]
    streams = [doubly_streaming(views, truth, np.arange(frames), frames // 10, repeat=False) for views, truth in sets]
    return [*streams, experiments.reuters("sp-gr", False, data, SEED)]


def blind_streams(data: Path) -> list[Stream]:
    views, truth = datasets.tabular(data, "magic04", SEED)
    return [
        three_stages(views, truth, np.arange(2000), previous=1000, evolving=300),
        experiments.reuters_stages("sp-gr", False, data, SEED),
        experiments.reuters_stages("gr-en", True, data, SEED),
        experiments.gas((3, 5), data, SEED, old=range(0, 16, 2)),
        experiments.gas((2, 4), data, SEED, old=range(1, 16, 2)),
    ]


def streams_for(method: str, data: Path) -> list[Stream]:
    """Of the protocols that the method is reported under."""
    frames = 2000 if method == "old3s-one-pass" else 5000
    labelled = labelled_streams(data, frames) if method in experiments.TABLE_2 else []
    return labelled + (blind_streams(data) if method in experiments.TABLE_4 else [])


def tune(method: str, streams: list[Stream]) -> dict[str, float]:
    best: dict[str, float] = {}
    for argument, values in CANDIDATES[method].items():
        means = {}
        for value in values:
            learners = (create(method, Options(seed=SEED), **best, **{argument: value}) for _ in streams)
            scores = [1 - each["errors"] / each["frames"] for each in map(accuracies, learners, streams)]
            means[value] = round(float(np.mean(scores)), 3)  # the first of equals wins
            print(f"{method} {argument}={value}: {means[value]:.3f} of", *(f"{s:.3f}" for s in scores), flush=True)
        best[argument] = max(means, key=means.__getitem__)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("methods", nargs="*", metavar="METHOD", help=", ".join(CANDIDATES))
    arguments = parser.parse_args()
    for method in arguments.methods or CANDIDATES:
        print(f"{method} is best with", tune(method, streams_for(method, arguments.data)))


if __name__ == "__main__":
    main()
