"""Many machines in one service: memory, processor time and delay.

    python -m benchmarks.site [--seconds 120] [MACHINESxHERTZ ...]

Each simulated machine has two MQTT sensors of three channels, a map with default settings and an MQTT output. Its
condition changes in spells. Every frame is labelled until all have a model, and on through `learning`. None is
labelled while it is `watching`.
"""

from __future__ import annotations

import argparse
import json
import math
import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.serving import reading
from edge_runtime.common.tables import table
from sensor_adapters.decoders.values import to_time
from tests.support import Broker
from tests.support.gateway import LEVELS, megabytes, processor_seconds
from tests.support.site import SiteGateway

CASES = ("1x10", "12x10", "1x1", "12x1", "30x1", "60x1", "120x1")
SPELL = 15  # frames, at least
SENSORS = ("motor", "housing")


def base_map(broker: Broker, hertz: int) -> dict[str, Any]:
    sensor = {"source": "plant", "format": "json", "channels": list("xyz")}
    return {
        "task": {"classes": list(LEVELS), "every": 1 / hertz},
        "sources": {"plant": {"type": "mqtt", "host": broker.host, "port": broker.port}},
        "sensors": {name: {**sensor, "topic": f"in/${{task}}/{name}"} for name in SENSORS},
        "labels": {"source": "plant", "topic": "in/${task}/label"},
        "outputs": [{"type": "mqtt", "source": "plant", "topic": "out/${task}"}],
        "dashboard": {"port": 0},
    }


def spells(seed: int) -> Iterator[str]:
    chance = random.Random(seed)
    while True:
        for condition in LEVELS:
            yield from [condition] * chance.randint(SPELL, 2 * SPELL)


class Plant:
    """Sends each machine's readings early in a frame's period, and knows what the frame should be called."""

    def __init__(self, broker: Broker, machines: int, hertz: int) -> None:
        self.conditions = {f"m{number}": spells(number) for number in range(machines)}
        self._hertz, self._client = hertz, broker.subscribe("unused").client
        self._heard: list[tuple[float, Any]] = []
        broker.subscribe("out/+/prediction").client.on_message = lambda *said: self._heard.append(
            (time.time(), said[2])
        )

    def run(self, seconds: int, labelled: bool) -> tuple[np.ndarray, float, float]:
        """The delays from a frame's time to its prediction here, and the shares of frames answered and right."""
        self._heard.clear()
        truth, first = {}, math.ceil(time.time() * self._hertz) + 1
        for frame in range(first, first + seconds * self._hertz):
            time.sleep(max((frame - 0.6) / self._hertz - time.time(), 0))
            for name, conditions in self.conditions.items():
                truth[name, frame] = condition = next(conditions)
                for sensor in SENSORS:
                    self._client.publish(f"in/{name}/{sensor}", reading(condition))
                if labelled:
                    self._client.publish(f"in/{name}/label", condition)
        time.sleep(1.5 / self._hertz + 0.2)
        delays, right = [], 0
        for arrived, message in list(self._heard):
            said = json.loads(message.payload)
            if expected := truth.get((message.topic.split("/")[1], round(to_time(said["time"]) * self._hertz))):
                delays.append(arrived - to_time(said["time"]))
                right += said["prediction"] == expected
        return np.array(delays), len(delays) / len(truth), right / len(truth)


def measure(machines: int, hertz: int, seconds: int) -> Iterator[list[object]]:
    with tempfile.TemporaryDirectory() as folder, closing(Broker(Path(folder)).start()) as broker:
        site = SiteGateway(Path(folder), base_map(broker, hertz), standin=False)
        plant = Plant(broker, machines, hertz)
        tasks = [site.add(name) for name in plant.conditions]
        try:
            site.start()
            for task in tasks:
                status = task.wait(lambda status: status["trainer"]["state"] == "resting")
            pids = status["pid"], status["trainer"]["pid"]
            began = time.monotonic()
            while not all(each["model_version"] for each in site.status()["tasks"].values()):
                plant.run(5, labelled=True)
            waited = round(time.monotonic() - began)
            for phase, span in (("learning", seconds), ("watching", seconds // 2)):
                began, used = time.monotonic(), np.array([*map(processor_seconds, pids)])
                delays, answered, right = plant.run(span, phase == "learning")
                shares = (np.array([*map(processor_seconds, pids)]) - used) / (time.monotonic() - began)
                memory = [round(megabytes(pid, "VmHWM")) for pid in pids]
                milliseconds = [f"{each:.1f}" for each in np.percentile(delays, [50, 99]) * 1000]
                figures = [memory[0], sum(memory), *(f"{each:.1%}" for each in shares), *milliseconds, answered, right]
                yield [f"{machines} at {hertz} Hz", waited, phase, *figures]
            statuses = site.status()["tasks"].values()
            assert len(statuses) == machines, site.log
            assert not any(each["trainer"]["restarts"] or each["trainer"]["dropped"] for each in statuses), site.log
            assert site.stop() == 0, site.log
            assert "without waiting" not in site.log, site.log
        finally:
            site.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--seconds", type=int, default=120, help="of learning; watching takes half as long")
    arguments = parser.parse_args()
    header = [
        "machines",
        "all have a model, s",
        "phase",
        "serving, MB",
        "in all, MB",
        "serving, of a core",
        "trainer, of a core",
    ]
    header += ["median delay, ms", "99th percentile", "answered", "right"]
    for case in arguments.cases:
        machines, hertz = map(int, case.split("x"))
        print(table(header, list(measure(machines, hertz, arguments.seconds))), flush=True)


if __name__ == "__main__":
    main()
