"""What the pipeline costs without a learner, as each dimension grows tenfold.

Each frame goes through liveness, its window and a linear ONNX predictor. The readings are simulated.
"""

import time
import tracemalloc
from typing import NamedTuple

import numpy as np

from benchmarks.serving import spread
from edge_runtime.link import TrainerLink
from edge_runtime.pipeline import Pipeline
from edge_runtime.readings.intake import describe
from edge_runtime.sensor_map import SensorMap
from sensor_adapters.readings import Batch, Reading
from sensor_adapters.rejects import Rejects
from tests.pipeline.parts import frozen

BATCH_VALUES = 1 << 17
WARM_UP = 10  # frames


class Case(NamedTuple):
    sensors: int = 1
    channels: int = 20  # of each sensor
    rate: int = 1  # readings a frame
    window: int | None = None  # frames
    dead: int = 0
    frames: int = 1000


MANY_SENSORS = Case(200, 10, rate=10, window=1, frames=200)
CASES = {
    "20 channels": Case(),
    "200 channels": Case(channels=200),
    "2,000 channels": Case(channels=2000),
    "20 sensors of 10 channels": Case(20, 10),
    "200 sensors of 10 channels": Case(200, 10),
    "20 channels, after 1,000 dead sensors": Case(dead=1000),
    "20 channels, ten times the frames": Case(frames=10_000),
    "3 channels at 100 Hz, window 1 s": Case(channels=3, rate=100, window=1),
    "3 channels at 100 Hz, window 10 s": Case(channels=3, rate=100, window=10),
    "3 channels at 100 Hz, window 100 s": Case(channels=3, rate=100, window=100),
    "3 channels at 100 Hz, window 1,000 s": Case(channels=3, rate=100, window=1000, frames=3000),
    "200 sensors of 10 channels at 10 Hz, window 1 s": MANY_SENSORS,
}


class NoTrainer(TrainerLink):
    def send(self, message):
        pass

    def poll(self):
        return ()

    def report(self):
        return {}


def prepared(case):
    channels, live = [f"c{n}" for n in range(case.channels)], [f"s{n}" for n in range(case.sensors)]
    dead = [f"dead{n}" for n in range(case.dead)]
    sensors = {name: {"channels": channels, "timeout": 3} for name in live + dead}
    sensor_map = SensorMap.model_validate(
        {"task": {"classes": ["low", "high"], "window": case.window}, "sensors": sensors}
    )
    pipeline = Pipeline(sensor_map, NoTrainer(), lambda record: None, Rejects())
    features = [each for name in live for each in describe(name, sensor_map.sensors[name], case.window).features]
    pipeline.predictors.swap(pipeline.predictors.prepare(frozen(np.zeros((len(features), 2)), features)), 0, 1)
    for name in dead:
        pipeline.feed(Reading(-100, name, {"c0": 1}))
    pipeline.advance(0)
    return pipeline, tuple((name, channel) for name in live for channel in channels)


def play(case, pipeline, columns):
    """Returns the CPU seconds a frame: for the first few, in which the sensors come online, and after those."""
    return _play(case._replace(frames=WARM_UP), pipeline, columns, 0), _play(case, pipeline, columns, WARM_UP)


def _play(case, pipeline, columns, after):
    times = after + np.arange(1, case.frames * case.rate + 1) / case.rate
    rows = min(max(BATCH_VALUES // len(columns), 1), 1000)
    values = np.random.default_rng(0).normal(size=(rows, len(columns)))
    start = time.process_time()
    for first in range(0, len(times), rows):
        part = times[first : first + rows]
        pipeline.feed_batch(Batch(part, columns, values[: len(part)]))
    return (time.process_time() - start) / case.frames


def growth(rounds):
    figures = {}
    for name, case in CASES.items():
        spans = [play(case, *prepared(case))[1] * 1e6 for _ in range(rounds)]
        ready = prepared(case)
        tracemalloc.start()
        play(case, *ready)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        figures[f"a frame, {name}"] = f"{spread(spans, 0)} µs; peak {peak:.1f} MB"
    return figures


if __name__ == "__main__":
    print(*play(MANY_SENSORS, *prepared(MANY_SENSORS)))
