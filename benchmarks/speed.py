"""Each cost beside its peer, in one run: python -m benchmarks.speed DATA_FOLDER [PART ...]

The two take turns in every round. A figure is the median over the rounds, with their range.
"""

from __future__ import annotations

import argparse
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from river import forest

from benchmarks import pipeline, serving
from benchmarks.long_logs import WEEK, write_tennessee, write_vibration, write_week
from benchmarks.release import ROOT, last_release, python
from benchmarks.scenarios.baselines import features
from benchmarks.scenarios.cuts import SCENARIOS
from benchmarks.serving import Figures, spread
from edge_runtime import replay_table
from edge_runtime.common.collecting import seldom_collecting
from edge_runtime.pipeline import Pipeline
from edge_runtime.predictor import Predictors
from edge_runtime.replay import PredictionFile, open_input
from edge_runtime.replay import replay as replay_log
from edge_runtime.sensor_map import load_map
from sensor_adapters.rejects import Rejects
from trainer.devices import check, choice, timing
from trainer.export.predictor import export
from trainer.interface import Sensor
from trainer.layout import Layout
from trainer.network.ensemble import Ensemble, Expert
from trainer.recipe import Recipe

COMMAND = [sys.executable, "-m", "edge_runtime"]
CLASSES = check.CLASSES


def race(ours: Callable[[], object], peer: Callable[[], object], rounds: int, repeat: int = 1) -> np.ndarray:
    """Seconds a call, for ours and for the peer, in each round."""
    seconds = np.zeros((2, rounds))
    for number in range(rounds):
        for side, work in enumerate((ours, peer)):
            start = time.perf_counter()
            for _ in range(repeat):
                work()
            seconds[side, number] = (time.perf_counter() - start) / repeat
    return seconds


def compared(seconds: np.ndarray, unit: str = "s") -> str:
    ours, peer = seconds * {"s": 1, "ms": 1e3, "µs": 1e6}[unit]
    return f"{spread(ours)} {unit}; peer {spread(peer)} {unit}; the peer takes {spread(peer / ours)} times as long"


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


def replay(data: Path, rounds: int) -> Figures:
    scenario = SCENARIOS["paper-magic"](data, "paper-magic")
    values, seen = features(scenario)
    frames = [{int(i): float(row[i]) for i in np.flatnonzero(mask)} for row, mask in zip(values, seen, strict=True)]

    def river() -> None:
        model = forest.ARFClassifier(seed=0)
        for frame, label in zip(frames, scenario.truth.tolist(), strict=True):
            model.predict_one(frame)
            model.learn_one(frame, label)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scenario.write(folder)
        seconds = race(partial(_replay, ROOT, folder), river, rounds)
        return {f"replay of {len(frames):,} frames, beside River's ARF": f"{compared(seconds)}; {_accuracy(folder)}"}


def _replay(checkout: Path, folder: Path) -> None:
    files = folder / "log.csv", "--config", folder / "map.yaml", "--out", folder / f"{checkout.name}.csv"
    python(checkout, "-m", "edge_runtime", "replay", *files)


def _accuracy(folder: Path, checkout: Path = ROOT) -> str:
    """Of the last replay. A frame with no prediction counts as wrong."""
    truth, said = pd.read_csv(folder / "truth.csv"), pd.read_csv(folder / f"{checkout.name}.csv")
    predicted = said["prediction"].set_axis(pd.to_datetime(said["time"]).dt.as_unit("s").astype("int64"))
    return f"accuracy {(predicted.reindex(truth['time']).to_numpy() == truth['label'].to_numpy()).mean():.4f}"


def beside_the_release(what: str, write: Callable[[Path], None], rounds: int) -> Figures:
    with tempfile.TemporaryDirectory() as name, last_release() as release:
        write(folder := Path(name))
        seconds = race(partial(_replay, ROOT, folder), partial(_replay, release, folder), rounds)
        scored = (folder / "truth.csv").exists()
        scores = f"; {_accuracy(folder)}; the peer's {_accuracy(folder, release)}" if scored else ""
    return {f"replay of {what}, beside the last release": compared(seconds) + scores}


def data_frame(_: Path, rounds: int) -> Figures:
    """Both in this process, so neither pays for imports."""

    def from_the_file() -> None:
        with seldom_collecting(), open_input([folder / "log.csv"], sensor_map, Rejects()) as (log, _):
            replay_log(log, sensor_map, [PredictionFile(folder / "out.csv")])

    figures = {}
    for what, frames in (("an hour", 3600), ("a week", WEEK)):
        with tempfile.TemporaryDirectory() as name:
            write_week(folder := Path(name), frames)
            table, sensor_map = pd.read_csv(folder / "log.csv", dtype={"label": str}), load_map(folder / "map.yaml")
            seconds = race(partial(replay_table, table, sensor_map), from_the_file, rounds + (frames < WEEK))
        figures[f"replay_table of {what} at 1 Hz, beside the same as CSV"] = compared(seconds[:, -rounds:])
    return figures


def many_sensors(_: Path, rounds: int) -> Figures:
    with last_release() as release:
        turns = [[python(each, "-m", pipeline.__name__).split() for each in (ROOT, release)] for _ in range(rounds)]
    first, later = np.array(turns, float).transpose(2, 1, 0)
    return {
        "a frame of 200 sensors with windows, beside the last release": compared(later, "ms"),
        f"each of their first {pipeline.WARM_UP} frames": compared(first, "ms"),
    }


def delay(_: Path, rounds: int) -> Figures:
    """The ratio depends on the machine, so the last release's own benchmark follows."""
    figures = serving.delay(rounds)
    with last_release() as release:
        code = f"import json; from benchmarks import serving; print(json.dumps(serving.delay({rounds})))"
        earlier = json.loads(python(release, "-c", code))
    return figures | {f"the last release: {name}": figure for name, figure in earlier.items()}


def reading(data: Path, rounds: int) -> Figures:
    def frames() -> None:
        with open_input([folder / "log.csv"], sensor_map, Rejects()) as (log, _):
            framing = Pipeline(sensor_map, pipeline.NoTrainer(), lambda record: None, Rejects())
            for batch in log:
                framing.feed_batch(batch)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        SCENARIOS["activity-blind"](data, "activity-blind").write(folder)
        sensor_map = load_map(folder / "map.yaml")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # the column of labels is mostly empty
            seconds = race(frames, lambda: pd.read_csv(folder / "log.csv"), rounds)
    return {"a log into frames, beside pandas": compared(seconds)}


class Eager(torch.nn.Module):
    """The served ensemble as torch runs it."""

    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__()
        self.ensemble = ensemble

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        model = self.ensemble
        return (model.sharpness * model.mix(values, *model.experts(values, model.new.codes(values))).log()).softmax(-1)


def predictor(_: Path, rounds: int) -> Figures:
    """30 features and both classifiers, as after a swap."""
    layout, depths = check.CASES["30 features"], (0.2, 0.3, 0.5)
    table = timing.made_up(layout, CLASSES, Recipe(), choice.choose("cpu"))[1]
    ensemble = Ensemble(Expert(table.network, depths), Expert(table.network.copy(["s0"]), depths), 0.3)
    probe, eager, predictors = table.values[:16].numpy(), Eager(ensemble).eval(), Predictors("cpu", Rejects())
    predictors.configure("cpu", CLASSES, layout.sensors)

    def swap() -> None:
        predictors.swap(predictors.prepare(export(ensemble, CLASSES, probe, None)), 0, 1)

    def trace() -> None:
        torch.onnx.export(eager, (table.values[:1],), verbose=False).model_proto.SerializeToString()

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        swaps = race(swap, trace, rounds + 1)[:, 1:]  # the exporter's first call also imports it
        frame, row = {name: probe[:1, span] for name, span in layout.slices.items()}, table.values[:1]
        answers = race(lambda: predictors.answer(frame), lambda: eager(row), rounds, 2000)
    return {
        "one prediction, beside eager torch": compared(answers, "µs"),
        "freezing, checking and swapping, beside torch.onnx.export": compared(swaps, "ms"),
    }


def help_text(_: Path, rounds: int) -> Figures:
    seconds = race(
        lambda: run(*COMMAND, "--help"), lambda: run(sys.executable, "-c", "import os, torch; os._exit(0)"), rounds
    )
    return {"--help, beside importing torch": compared(seconds)}


def growth(_: Path, rounds: int) -> Figures:
    figures = {}
    for sensors, channels in ((1, 20), (1, 200), (1, 2000), (20, 10), (200, 10)):
        layout = Layout(Sensor(f"s{n}", tuple(f"s{n}.{c}" for c in range(channels))) for n in range(sensors))
        fitter, table = timing.made_up(layout, CLASSES, Recipe(), choice.choose("cpu"))
        steps = [1e3 * timing.step_seconds(fitter, table) for _ in range(rounds)]
        size = 4e-6 * len(table.network.vector)
        figures[f"a training step, {sensors} sensors of {channels}"] = f"{spread(steps)} ms; weights {size:.1f} MB"
    return figures


PARTS: dict[str, Callable[[Path, int], Figures]] = {
    "replay": replay,
    "week": lambda _, rounds: beside_the_release("a week at 1 Hz", write_week, rounds),
    "vibration": lambda _, rounds: beside_the_release("60,000 windows at 25 Hz", write_vibration, rounds),
    "plant": lambda data, rounds: beside_the_release("Tennessee Eastman", partial(write_tennessee, data=data), rounds),
    "table": data_frame,
    "sensors": many_sensors,
    "reading": reading,
    "predictor": predictor,
    "help": help_text,
    "growth": growth,
    "pipeline": lambda _, rounds: pipeline.growth(rounds),
    "delay": delay,
    "ingest": lambda _, rounds: serving.ingest(rounds),
    "restart": lambda _, rounds: serving.restart(rounds),
    "idle": lambda _, rounds: serving.idle(100 * rounds),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with the data sets that docs/measurements.md lists")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    for part in arguments.parts or PARTS:
        for name, figure in PARTS[part](arguments.data, arguments.rounds).items():
            print(f"{name}: {figure}", flush=True)


if __name__ == "__main__":
    main()
