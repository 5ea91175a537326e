import gzip
import json
import random

import numpy as np
import pytest

from edge_runtime.recording import Mark, is_recording, read_recordings, recording_batches
from edge_runtime.recording.publish import Publisher
from edge_runtime.recording.recorder import Recorder
from edge_runtime.sensor_map import parse_map
from sensor_adapters.errors import InputError
from sensor_adapters.readings import Availability, Label, Reading
from sensor_adapters.rejects import Rejects
from sensor_adapters.routing import Router
from tests.support import wait_until

ENTRIES = [
    Mark(1.0, "start"),
    Reading(1.000001, "é\n", {"x": 0.1 + 0.2, "y": -1e-300}),
    Label(2.0, "ok"),
    Label(3.0, None, 1.0, 2.0),
    Availability(4.0, "b", False),
    Reading(5.0, "b", {"x": 7.0}),
    Mark(6.0, "tick"),
]


def record(folder, entries, limit=10**6, sync_every=1):
    recorder = Recorder(folder, limit)
    for index, entry in enumerate(entries, 1):
        recorder.add(entry)
        if index % sync_every == 0:
            recorder.flush(sync=True)
    return recorder


def test_entries_come_back_exactly_from_a_plain_gzip_file(tmp_path):
    record(tmp_path / "recordings", ENTRIES).close()
    (path,) = (tmp_path / "recordings").iterdir()
    assert json.loads(gzip.decompress(path.read_bytes()).splitlines()[0]) == {"edge_runtime_recording": 2}
    (tmp_path / "renamed").write_bytes(path.read_bytes())
    for given in (path, path.parent, tmp_path, tmp_path / "renamed"):
        assert is_recording(given)
        assert list(read_recordings([given])) == ENTRIES
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(b"time,a.x\n"))
    assert not is_recording(tmp_path / "log.csv.gz")

    (batch,) = recording_batches([tmp_path])
    assert (batch.columns, batch.labels) == ((("é\n", "x"), ("é\n", "y"), ("b", "x")), tuple(ENTRIES[2:4]))
    np.testing.assert_array_equal(batch.values, [[0.1 + 0.2, -1e-300, np.nan], [np.nan, np.nan, 7]])


@pytest.mark.parametrize("tail", [b"", bytes(4096), b"\xff" * 50])
def test_a_file_torn_anywhere_gives_everything_up_to_its_last_sync(tmp_path, tail):
    recorder, synced = Recorder(tmp_path, 10**6), []
    for entry in ENTRIES:
        recorder.add(entry)
        recorder.flush(sync=True)
        synced.append(recorder.written)
    (path,) = tmp_path.iterdir()
    data = path.read_bytes()
    for length in range(len(data) + 1):
        path.write_bytes(data[:length] + tail)
        safe = sum(size <= length for size in synced)
        assert list(read_recordings([path]))[:safe] == ENTRIES[:safe]


def test_files_rotate_under_the_cap_and_the_newest_history_is_whole(tmp_path):
    noise = random.Random(0)
    readings = [Reading(float(time), "a", {"x": noise.random()}) for time in range(12_000)]
    for run in (readings[:6000], readings[6000:]):
        record(tmp_path, run, limit=64_000, sync_every=40).close()
        assert 48_000 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= 64_000
    recordings = read_recordings(sorted(tmp_path.iterdir(), reverse=True))
    kept = list(recordings)
    assert kept == readings[-len(kept) :]
    assert recordings.progress == 1


def test_after_a_failed_write_recording_goes_on_in_a_new_file(tmp_path):
    recorder = record(tmp_path, ENTRIES[:2])
    next(tmp_path.iterdir()).unlink()
    recorder.add(ENTRIES[2])
    with pytest.raises(OSError, match="was removed"):
        recorder.flush(sync=True)
    recorder.add(ENTRIES[3])
    recorder.close()
    assert (list(read_recordings([tmp_path])), recorder.dropped) == ([ENTRIES[3]], 1)


def test_a_bad_line_is_counted_and_a_newer_format_refused(tmp_path):
    path, rejects = tmp_path / "a.rec.gz", Rejects()
    lines = [
        '{"time":NaN,"mark":"tick"}',
        '{"time":1,"sensor":"a","values":{"x":"1"}}',
        "[]",
        '{"time":2,"mark":"tick"}',
    ]
    path.write_bytes(gzip.compress("\n".join(['{"edge_runtime_recording": 1}', *lines, ""]).encode()))
    assert list(read_recordings([path], rejects)) == [Mark(2, "tick")]
    assert rejects.counts() == {"a.rec.gz": {"damaged line": 3}}
    path.write_bytes(gzip.compress(b'{"edge_runtime_recording": 99}\n'))
    with pytest.raises(InputError, match="newer"):
        list(read_recordings([path]))


MAP = """
task: {name: pump, classes: [ok, worn]}
sources: {plant: {type: mqtt}}
labels: {source: plant, topic: label}
sensors:
  nested: {source: plant, topic: t/json, match: {id: "7"}, channels: {x: {field: A.b, scale: 0.5, offset: 1}, y: y}}
  table: {source: plant, topic: t/csv, format: csv, prefix: "T,", channels: [x, y]}
  pairs: {source: plant, topic: t/kv, format: kv, channels: [x, y]}
  single: {source: plant, topic: t/number, format: number, channels: [x]}
  camera: {source: plant, topic: t/camera, shape: [1, 2], channels: [t]}
  room: {source: plant, topic: rooms/+, enrol: 3, channels: [x]}
  unwired: {channels: [x]}
"""


def test_what_is_published_is_read_back_by_the_same_map(broker):
    sensor_map, heard = parse_map(MAP), broker.subscribe("#")
    items = [
        *(Reading(0, name, {"x": 2.5, "y": -3.0}) for name in ("nested", "table", "pairs")),
        Reading(0, "table", {"y": 4.0}),
        Reading(0, "single", {"x": 1e-7}),
        Reading(0, "camera", {"t_0_0": 1.0, "t_0_1": 2.0}),
        Reading(0, "room:hall", {"x": 1.0}),
        Label(0, "worn"),
    ]
    publisher = Publisher(sensor_map, f"mqtt://{broker.host}:{broker.port}")
    for item in [*items, Reading(0, "unwired", {"x": 1.0})]:
        publisher.send(item)
    publisher.close()
    wait_until(lambda: len(heard.messages) == len(items) + 1)
    assert heard.json("pump/unwired") == [{"x": 1.0}]
    read, wired = [], {name: sensor for name, sensor in sensor_map.sensors.items() if sensor.topic}
    router = Router(wired, sensor_map.labels, read.append, Rejects())
    for message in heard.messages:
        router.feed(0, message.payload, message.topic)
    assert read == items


def test_a_format_that_cannot_be_written_is_refused(broker):
    sensor_map = parse_map(MAP.replace("format: kv", "format: regex, pattern: 'T(.) H(.)'"))
    with pytest.raises(InputError, match="cannot publish pairs"):
        Publisher(sensor_map, f"mqtt://{broker.host}:{broker.port}")
