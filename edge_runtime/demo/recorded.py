"""The demo as a replay of a log that it writes first."""

from __future__ import annotations

import csv
import math
import shlex
from pathlib import Path

from edge_runtime.demo.maps import map_text
from edge_runtime.demo.narration import Narrator, make_folder
from edge_runtime.demo.pump import RATE, SECONDS, SENSORS, Run, simulate
from edge_runtime.records import Record, iso_time
from edge_runtime.replay import EventFile, Observer, PredictionFile, open_input, replay
from edge_runtime.sensor_map import load_map
from sensor_adapters.rejects import Rejects

START = 1_735_718_400  # 2025-01-01T08:00:00Z


class _Listener(Observer):
    def __init__(self, narrator: Narrator) -> None:
        self._narrator = narrator

    def record(self, record: Record) -> None:
        self._narrator.hear(record.time - START, record.as_json())


def write_files(run: Run, folder: Path, seed: int) -> None:
    make_folder(folder)
    (folder / "map.yaml").write_text(map_text(seed))
    with (folder / "log.csv").open("w", newline="") as file:
        write = csv.writer(file, lineterminator="\n").writerow
        write(["time", *(f"{name}.{channel}" for name in SENSORS for channel in SENSORS[name].channels), "label"])
        for step in range(1, SECONDS * RATE + 1):
            cells = ["" if math.isnan(value) else value for name in SENSORS for value in run.readings[name][step - 1]]
            write([iso_time(START + step / RATE), *cells, run.label(step) or ""])
    truth = (f"{iso_time(START + second)},{run.truth(second)}\n" for second in range(1, SECONDS + 1))
    (folder / "truth.csv").write_text("time,label\n" + "".join(truth))


def run_recorded(folder: Path, seed: int) -> None:
    run, rejects = simulate(seed), Rejects()
    write_files(run, folder, seed)
    narrator = Narrator(run)
    observers = [_Listener(narrator), PredictionFile(folder / "predictions.csv"), EventFile(folder / "events.jsonl")]
    with open_input([folder / "log.csv"], load_map(folder / "map.yaml"), rejects) as (log, sensor_map):
        replay(log, sensor_map, observers, rejects=rejects)
    narrator.conclude()
    where = shlex.quote(str(folder))
    print(
        f"\nThe map, the log and the predictions are in {where}. Try:\n"
        f"  edge-runtime inspect {where}/log.csv\n"
        f"  edge-runtime replay {where}/log.csv --config {where}/map.yaml\n"
        "  edge-runtime demo --live"
    )
