"""Many frames, generations and predictors through one `edge-runtime run`, watching the memory of both processes.

    python -m benchmarks.soak [--frames 5000000] [--generations 50] [--swaps 2000]

Simulated sensors share a pseudo-terminal, and send as fast as the service keeps up. Each generation lasts until it has
had its share of the frames and the swaps. It exits with status 1 if memory grows by over 10% after the first fifth.
The pages of libraries are left out, since the kernel drops and reloads those as it likes.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tests.support import SerialDevice
from tests.support.gateway import LEVELS, Gateway, megabytes

BURST = 100  # frames of one condition
MOST_BEHIND = 2000
WARM_UP = 0.2
FLAT = 0.10


def soak_map(device: SerialDevice, generations: int, timeout: float, journal: str) -> dict[str, Any]:
    sensor = {"source": "usb", "format": "csv", "channels": ["x", "y", "z"], "timeout": timeout}
    return {
        "task": {"classes": list(LEVELS), "every": "message", "settle": timeout / 4},
        "learner": {"cpu_budget": 1, "effort": 0.1},
        "sources": {"usb": {"type": "serial", "port": str(device.path)}},
        "sensors": {f"s{number}": {**sensor, "prefix": f"{number}:"} for number in range(1, generations + 1)},
        "labels": {"source": "usb", "prefix": "label:"},
        "outputs": [{"type": "jsonl", "path": "records.jsonl", "max_size": "4MB"}],
        "service": {"record": "8MB", "journal": journal},
        "dashboard": {"enabled": False},
    }


class Feeder:
    def __init__(self, gateway: Gateway, device: SerialDevice) -> None:
        self._gateway, self._device, self._random = gateway, device, np.random.default_rng(0)
        self._bursts = self._sent = 0
        self.status = gateway.wait(lambda status: status["sources"]["usb"]["connected"])

    def feed(self, sensors: list[int], until: Callable[[dict[str, Any]], bool], label_every: int = 0) -> None:
        while not until(self.status):
            # No sensor dies while readings wait to be taken, so the next burst waits for the last but one.
            self.status = self._gateway.wait(lambda status: status["readings"] >= self._sent - BURST)
            self._bursts += 1
            name, level = list(LEVELS.items())[self._bursts % 2]
            # A trainer that is behind gets a trickle, which keeps the sensors alive.
            behind = self.status["trainer"]["behind"] > MOST_BEHIND
            rows = self._random.normal(level, 0.3, (len(sensors) if behind else BURST, 3))
            turns = (sensors[index % len(sensors)] for index in range(len(rows)))
            lines = [f"{n}:{x + n:.3f},{y * n:.3f},{-z:.3f}\n" for n, (x, y, z) in zip(turns, rows, strict=True)]
            if label_every and self._bursts % label_every == 0 and not behind:
                lines.insert(BURST // 2, f"label:{name}\n")
            self._device.write("".join(lines))
            self._sent += len(rows)
            time.sleep(0.05 if behind else 0)


def soak(
    folder: Path,
    frames: int,
    generations: int,
    swaps: int,
    *,
    timeout: float = 2.0,
    standin: bool = False,
    journal: str = "4MB",
) -> dict[str, Any]:
    device = SerialDevice(folder / "probe").plug()
    gateway = Gateway(folder, soak_map(device, generations, timeout, journal), standin=standin)
    began, memory = time.monotonic(), []
    try:
        gateway.start().wait_trainer()
        feeder = Feeder(gateway, device)
        for number in range(1, generations + 1):
            share, since = number / generations, feeder.status["uptime"]
            feeder.feed([number], lambda s, n=share: s["model_version"] >= swaps * n, label_every=3)
            feeder.feed([number], lambda s, n=share, t=since: s["frames"] >= frames * n and s["uptime"] > t + timeout)
            pids = feeder.status["pid"], feeder.status["trainer"]["pid"]
            memory.append([megabytes(pid, "RssAnon") for pid in pids])
            print(number, feeder.status["frames"], feeder.status["model_version"], *memory[-1], file=sys.stderr)
            if number < generations:
                end = feeder.status["frames"] + 10 * BURST
                feeder.feed([number, number + 1], lambda s, end=end: s["frames"] >= end)
                feeder.feed([number + 1], lambda s, number=number: s["generation"] > number)
    finally:
        gateway.kill()
        device.unplug()
    status, warm = feeder.status, np.array(memory[int(WARM_UP * generations) :])
    return {
        "frames": status["frames"],
        "generations": status["generation"],
        "swaps": status["model_version"],
        "refused_models": status["refused_models"],
        "trainer_restarts": status["trainer"]["restarts"],
        "frames_not_learned": status["trainer"]["dropped"],
        "megabytes_warm": dict(zip(("serving", "trainer"), warm[0].tolist(), strict=True)),
        "megabytes_most": dict(zip(("serving", "trainer"), warm.max(axis=0).tolist(), strict=True)),
        "growth": round(float((warm.max(axis=0) / warm[0]).max() - 1), 3),
        "seconds": round(time.monotonic() - began),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for option, default in {"--frames": 5_000_000, "--generations": 50, "--swaps": 2000}.items():
        parser.add_argument(option, type=int, default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        result = soak(Path(folder), options.frames, options.generations, options.swaps)
    print(json.dumps(result))
    sys.exit(result["growth"] > FLAT or result["trainer_restarts"] > 0)


if __name__ == "__main__":
    main()
