"""Prints the novelty tables of docs/measurements.md: python -m benchmarks.novelty DATA_FOLDER [TABLE ...]"""

from __future__ import annotations

import argparse
import logging
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from timeit import repeat
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
import yaml
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

from benchmarks.scenarios import field
from benchmarks.scenarios.__main__ import show
from benchmarks.scenarios.measuring import Listener
from benchmarks.scenarios.one_rule import summaries
from benchmarks.scenarios.scenario import Scenario, spans, table_sensor
from edge_runtime.predictor.session import Session
from edge_runtime.replay import open_input, replay
from edge_runtime.sensor_map import load_map
from sensor_adapters.rejects import Rejects
from trainer.interface import ExportedPredictor, Frame, Frames, Options
from trainer.novelty.reference import Compared
from trainer.old3s import Old3s

SKAB_BASELINE = 400  # rows, as in SKAB's own protocol
HOUR, DAY = 3600, 86400
#: A scenario, and the classes that stay away until its old sensors are gone.
NEW: dict[str, tuple[Callable[[Path, str], Scenario], str]] = {
    "activity-new": (field.activity, "a04 a13 a15 a18"),
    "bearing-new": (field.bearing, "inner14 ball21"),
    "activity-new-other": (field.OTHER_FIELD["spells-other"], "a02 a08 a12 a16"),
    "bearing-new-other": (lambda data, name: field.bearing(data, name, "fan_end", "base", 2), "outer7 inner21"),
}


class Watched(Old3s):
    """Keeps each frame, and the last predictor."""

    def __init__(self, device: str) -> None:
        super().__init__(Options(seed=0, device=device))
        self.frames: list[Frame] = []

    def observe(self, frame: Frame) -> None:
        self.frames.append(frame)
        super().observe(frame)

    def observe_all(self, frames: Frames) -> None:
        self.frames += map(frames.frame, range(len(frames.stamps)))
        super().observe_all(frames)

    def take_updates(self) -> list[Any]:
        updates = super().take_updates()
        for update in updates:
            if isinstance(update, ExportedPredictor):
                self.exported = update
        return updates


class Run(NamedTuple):
    novelty: np.ndarray  # of each of the scenario's frames, and 0 where there is none
    episodes: int
    learner: Watched


def played(scenario: Scenario, device: str, **task: Any) -> Run:
    listener, learner = Listener(), Watched(device)
    listener.report_every = 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scenario.write(folder)
        written = yaml.safe_load((folder / "map.yaml").read_text())
        (folder / "map.yaml").write_text(yaml.safe_dump(written | {"task": written["task"] | task}))
        with open_input([folder / "log.csv"], load_map(folder / "map.yaml"), Rejects()) as (log, sensor_map):
            replay(log, sensor_map, [listener], learner=learner)
    said = {round(each.time): each.novelty or 0 for each in listener.predictions}
    episodes = sum(each.event == "unfamiliar_started" for each in listener.events)
    return Run(np.array([said.get(time, 0) for time in scenario.frame_times]), episodes, learner)


def unlabelled(table: pd.DataFrame, baseline: int, device: str, every: int = 1) -> Run:
    """Each column is a sensor, and the first `baseline` rows are the baseline."""
    n = len(table)
    sensors = {
        f"s{k}": table_sensor(table.iloc[:, [k]].to_numpy(float), np.ones(n, bool)) for k in range(table.shape[1])
    }
    scenario = Scenario("task", sensors, np.full(n, "normal"), spans(n), spans(n, (baseline, None)), every)
    return played(scenario, device, classes=[], baseline=f"{baseline * every}s")


def skab(data: Path, device: str) -> None:
    runs = [each for each in field.tables(data / "skab.tar.xz", sep=";").values() if "anomaly" in each]
    truth = np.concatenate([each["anomaly"].to_numpy()[SKAB_BASELINE:] > 0 for each in runs])
    novelties = (unlabelled(each.iloc[:, 1:9], SKAB_BASELINE, device).novelty for each in runs)
    said = np.concatenate([each[SKAB_BASELINE:] >= 1 for each in novelties])
    f1 = float(2 * (truth & said).sum() / (truth.sum() + said.sum()))
    show(["F1", "false alarms", "missed"], [[f1, f"{said[~truth].mean():.1%}", f"{1 - said[truth].mean():.1%}"]])


def healthy(data: Path, device: str) -> None:
    [pump] = (each for each in field.tables(data / "skab.tar.xz", sep=";").values() if "anomaly" not in each)
    office = pd.concat(field.tables(data / "occupancy_detection.tar.xz").values()).sort_values("date")
    cases = [("SKAB's fault-free run", pump.iloc[:, 1:9], 1, each) for each in (SKAB_BASELINE, HOUR // 2, HOUR)]
    cases += [("the office", office[["Temperature", "Humidity", "Light", "CO2"]], 60, n * DAY) for n in (1, 3, 7)]
    rows = []
    for name, table, every, baseline in cases:
        run = unlabelled(table, baseline // every, device, every)
        after = run.novelty[baseline // every :]
        days = len(after) * every / DAY
        rows.append([name, baseline, days, run.episodes, f"{run.episodes / days:.1f}", f"{np.mean(after >= 1):.1%}"])
    show(["recording", "baseline, s", "days after it", "episodes", "a day", "unfamiliar frames"], rows)


def with_new(scenario: Scenario, classes: Sequence[str]) -> Scenario:
    return field.only(scenario, ~np.isin(scenario.truth, classes) | scenario.scored)


def nearest_five(known: np.ndarray, asked: np.ndarray) -> np.ndarray:
    return NearestNeighbors(n_neighbors=5).fit(known).kneighbors(asked)[0].mean(axis=1)


def other_scores(scenario: Scenario, learner: Watched) -> dict[str, np.ndarray]:
    """Of the scored frames, against those of the overlap."""
    overlap, scored = np.all([each.live for each in scenario.sensors.values()], axis=0), scenario.scored
    remaining = {name: each for name, each in scenario.sensors.items() if each.live[-1]}
    plain = summaries(list(remaining.values()))
    plain = (plain - plain[overlap].mean(axis=0)) / (plain[overlap].std(axis=0) + 1e-9)
    network, frames = learner._state.model.network, {round(each.stamp): each.features for each in learner.frames}
    values = np.full((len(scored), network.layout.width), np.nan, np.float32)
    for row, time in zip(values, scenario.frame_times, strict=True):
        for name in remaining.keys() & frames.get(time, {}).keys():
            row[network.layout.slices[name]] = frames[time][name]
    with torch.no_grad():
        given = torch.tensor(values, device=network.device)
        codes = network.encode(network.inputs(given)).mean
        error = (network.decode(codes).mean(dim=0) - network.scaling.scaled(given)).square().cpu()
    latent = codes.transpose(0, 1).flatten(1).cpu().numpy()
    return {
        "reconstruction": error.nanmean(dim=1).nan_to_num().numpy()[scored],
        "latent distance": nearest_five(latent[overlap], latent[scored]),
        "nearest five": nearest_five(plain[overlap], plain[scored]),
    }


def cost(learner: Watched) -> str:
    """Of the last predictor, for one frame. ONNX Runtime runs the whole graph, whatever is asked of it."""
    from onnx import load_from_string, utils

    whole = load_from_string(learner.exported.model)
    plain = utils.Extractor(whole).extract_model(["features"], ["probabilities"])
    plain.metadata_props.extend(whole.metadata_props)
    sessions = (
        Session(plain.SerializeToString(), "cpu", ["probabilities"]),
        Session(learner.exported.model, "cpu", ["probabilities", *Compared._fields]),
    )
    row = learner.exported.probe[:1]
    without, whole = (min(repeat(lambda s=each: s.run(row), number=200, repeat=9)) / 200e-6 for each in sessions)
    return f"{whole:.0f} against {without:.0f}, with {row.shape[1]} features"


def new(data: Path, device: str) -> None:
    rows = []
    for name, (make, hidden) in NEW.items():
        scenario = with_new(make(data, name), hidden.split())
        run = played(scenario, device, classes=sorted(set(map(str, scenario.truth)).difference(hidden.split())))
        is_new, own = np.isin(scenario.truth, hidden.split())[scenario.scored], run.novelty[scenario.scored]
        scores = {"novelty": own, **other_scores(scenario, run.learner)}
        flagged = f"{np.mean(own[is_new] >= 1):.0%} / {np.mean(own[~is_new] >= 1):.0%}"
        rows.append([name, *(roc_auc_score(is_new, each) for each in scores.values()), flagged, cost(run.learner)])
    show(["scenario", *scores, "new / known frames flagged", "a prediction with and without, µs"], rows)


TABLES = {"skab": skab, "new": new, "healthy": healthy}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with the data sets that docs/measurements.md lists")
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(TABLES)}; all by default")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(TABLES):
        parser.error(f"no such table: {', '.join(sorted(unknown))}")
    logging.basicConfig(level=logging.ERROR)
    for name in arguments.tables or TABLES:
        TABLES[name](arguments.data, arguments.device)


if __name__ == "__main__":
    main()
