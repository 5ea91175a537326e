"""What the frame store costs, for 30 noisy features at 1 Hz: python -m benchmarks.history [--days 32]"""

from __future__ import annotations

import argparse
import json
import tempfile
import time
from pathlib import Path
from timeit import repeat

import numpy as np

from edge_runtime.common.micros import micros
from edge_runtime.predictor import Predictors
from edge_runtime.records import Prediction
from edge_runtime.sensor_map import parse_map
from edge_runtime.store.frames import FrameStore
from edge_runtime.store.history import History, Past
from sensor_adapters.rejects import Rejects
from trainer.interface import Frames, Sensor

START, HOUR, DAY, FEATURES = 1_767_225_600, 3600, 86400, 30
MAP = parse_map("version: 1\ntask: {classes: [ok, worn]}\nsensors: {a: {channels: [x]}}")


def written() -> int:
    """Bytes that this process has made the kernel send to a disk."""
    return int(dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())["write_bytes"])


def fill(store: FrameStore, first: int, last: int, live: bool) -> None:
    """Live it is written as often as by the service. Otherwise that is left to `when_due`."""
    random = np.random.default_rng(first)
    for start in range(first, last, HOUR):
        rows, size = random.normal(20, 1, (HOUR, FEATURES + 1)).astype(np.float32), 3 if live else HOUR
        for offset in range(0, HOUR, size):
            own, stamps = rows[offset : offset + size], np.arange(size) + float(start + offset)
            said = [Prediction(0, "ok", first / 30, 1, "steady", 1, first / 50) for first in own[:, 0].tolist()]
            store.add([*map(micros, stamps.tolist())], Frames(stamps, {"a": own[:, 1:]}), said)
            if live and not store.can_wait:
                store.write()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=32)
    end = START + parser.parse_args().days * DAY
    with tempfile.TemporaryDirectory(dir=".") as folder:
        store = FrameStore(path := Path(folder) / "history", MAP.service.history)
        store.when_due = store.write
        store.declare([Sensor("a", tuple(f"a.c{n}" for n in range(FEATURES)))])
        fill(store, START, end - DAY, live=False)
        size, before, began = path.stat().st_size, written(), time.process_time()
        fill(store, end - DAY, end, live=True)
        print(f"a live day grows it by {(path.stat().st_size - size) / 1e6:.1f} MB, and writes", end=" ")
        print(f"{(written() - before) / 1e6:.0f} MB in {time.process_time() - began:.0f} s of processor time")
        oldest = int(next(store.blocks(0, micros(end))).times[0]) / 1e6
        print(f"{path.stat().st_size / 1e6:.0f} MB hold {(end - oldest) / DAY:.1f} days of frames")
        past = Past(History(store), Predictors("cpu", Rejects()), lambda: MAP, lambda _: None)
        for name, span in {"hour": HOUR, "day": DAY, "week": 7 * DAY, "month": 30 * DAY}.items():
            best = min(repeat(lambda span=span: json.dumps(past.view(end - span, end)), number=1, repeat=7))
            print(f"a view of one {name}: {best * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
