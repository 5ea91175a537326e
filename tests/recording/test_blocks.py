"""Blocks of samples in recordings: exact, compact, and given up last where they matter."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from edge_runtime.recording import Mark, read_recordings, recorder, recording_batches
from edge_runtime.recording.entries import decode, encode
from edge_runtime.recording.recorder import Recorder
from edge_runtime.records import Event, Prediction
from edge_runtime.replay import Observer, replay
from sensor_adapters.readings import Availability, Block, Label, Reading
from sensor_adapters.rejects import Rejects
from sensor_adapters.samples import ages_at
from tests.pipeline.parts import ClassMeans, make_map

FIXTURES = Path(__file__).parent / "fixtures"
START = 1_800_000_000
NOISE = np.random.default_rng(0).normal(0, 1, 1024)
COUNTS = np.rint(NOISE * 300)


def block(values, time=START, scaling=(), sensor="a", rate=12_000):
    return Block(float(time), sensor, ("x",), ages_at(rate, len(values)), np.array(values, float)[:, None], scaling)


@pytest.mark.parametrize(
    ("values", "scaling", "most_bytes"),
    [
        (COUNTS, (), 1.7),
        (COUNTS * 0.00049 - 9.81, ((0.00049, -9.81),), 1.7),
        (NOISE.round(3), (), 1.9),
        (np.where(NOISE > 2, np.nan, COUNTS)[NOISE <= 2], (), 1.7),
        (NOISE.astype(np.float32), (), 3.9),
        (NOISE, ((0.1, 3),), 8),
        (np.append(COUNTS, [1e300, 5e-324]), ((0, 1),), 8),
        (np.full(1024, 7), (), 0.3),
    ],
)
def test_samples_come_back_exactly_and_take_little_room(values, scaling, most_bytes):
    given = block(values, scaling=scaling)
    line = encode(given).encode()
    assert list(decode(line).readings()) == list(given.readings())
    assert len(gzip.compress(line)) < most_bytes * len(values) + 100


def test_a_large_block_with_absent_samples_and_uneven_times_comes_back(tmp_path):
    random = np.random.default_rng(1)
    values = np.where(random.random((70_000, 4)) < [0, 0.5, 1, 0], np.nan, random.normal(size=(70_000, 4)))
    given = Block(0, 'é"', tuple("wxyz"), None, values).at(START * 10**6 + random.integers(0, 99, 70_000).cumsum())
    writer = Recorder(tmp_path, 10**9)
    writer.add(given)
    writer.close()
    parts = list(recording_batches([tmp_path]))
    np.testing.assert_array_equal(np.concatenate([part.values for part in parts]), values)
    np.testing.assert_array_equal(np.concatenate([part.times for part in parts]), given.micros / 1e6)


@pytest.mark.parametrize(
    "damage", [{"count": 10**12}, {"count": 1000}, {"steps": {}}, {"samples": {"x": 1}}, {"samples": {}}]
)
def test_a_damaged_block_costs_only_its_line(damage):
    with pytest.raises(ValueError):  # noqa: PT011
        decode(json.dumps(json.loads(encode(block(COUNTS))) | damage).encode())


def test_blocks_that_wait_are_bounded_by_their_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "SAMPLES_IN_MEMORY", 3000)
    writer = Recorder(tmp_path, 10**6)
    for _ in range(2):
        for _ in range(5):
            writer.add(block(COUNTS))
        writer.flush(sync=True)
    assert writer.dropped == 4


@pytest.mark.parametrize("version", [1, 2])
def test_recordings_of_every_version_open(version):
    rejects = Rejects()
    entries = read_recordings([FIXTURES / f"version-{version}.rec.gz"], rejects)
    assert [each for entry in entries for each in (entry.readings() if isinstance(entry, Block) else [entry])] == [
        Mark(START, "start"),
        *(Reading(START + n / 4, "a", {"x": n * 0.1 + 1}) for n in range(1, 9)),
        Label(START + 3, "ok", START, START + 2),
        Availability(START + 4, "b", False),
        Mark(START + 5, "tick"),
    ]
    assert not rejects.total


class Records(Observer):
    def __init__(self):
        self.events, self.predictions = [], {}

    def record(self, record):
        if isinstance(record, Event):
            self.events.append((record.time - START, record.event, record.sensor))
        elif isinstance(record, Prediction):
            self.predictions[record.time - START] = record.prediction


def test_a_full_recording_keeps_the_samples_around_labels_and_events_and_replays_without_deaths(tmp_path):
    """Sensor b falls silent at 60 s and is dead at 90 s. The second label is late, and follows a restart."""
    limit, random = 640_000, np.random.default_rng(0)
    writer = Recorder(tmp_path, limit)
    for second in range(1, 1801):
        for sensor in "ab" if second <= 60 else "a":
            writer.add(block(random.integers(0, 2**16, 256) / 2**16, START + second, sensor=sensor, rate=256))
        if second in (1, 90):
            writer.keep(START + second)
        if second == 5:
            writer.add(Label(START + 5.5, "low"))
        if second == 300:
            writer.close()
            writer = Recorder(tmp_path, limit)
        if second == 550:
            writer.add(Label(START + 550.5, "high", START + 400, START + 420))
        writer.flush(sync=second % 200 == 0)
    writer.close()
    assert 0.8 * limit < sum(path.stat().st_size for path in tmp_path.iterdir()) <= limit
    entries = list(read_recordings([tmp_path]))
    kept = {entry.time - START for entry in entries if isinstance(entry, Block)}
    assert kept >= {*range(1, 16), *range(80, 101), *range(390, 431), *range(1600, 1801)}
    assert len(kept.intersection([*range(20, 59), *range(102, 380), *range(440, 530)])) <= 4  # the last of a file

    sensor_map, seen = make_map({"a": {}, "b": {"timeout": 30}}, window=1), Records()
    status = replay(entries, sensor_map, [seen], learner=ClassMeans())
    assert [event for event in seen.events if event[1] in ("sensor_dead", "sensor_back", "outage")] == [
        (90, "sensor_dead", "b")
    ]
    assert (status["labels"], seen.predictions[10], seen.predictions[40]) == (2, "low", "unknown")
