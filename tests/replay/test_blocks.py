"""Frames that are predicted in blocks give just what they give one by one, whatever interrupts them."""

import json
from contextlib import closing

import numpy as np
import pytest

from edge_runtime.frames import timeline
from edge_runtime.pipeline.keeper import Keeper
from edge_runtime.records import Event, Outcome, Prediction
from edge_runtime.replay import Observer, replay
from edge_runtime.sensor_map import SensorMap
from edge_runtime.store.frames import FrameStore
from edge_runtime.store.state import StateDir
from sensor_adapters.readings import Batch, Label, split
from tests.pipeline.parts import ClassMeans
from tests.replay.logs import START
from tests.support.frames import kept_frames

COLUMNS = (("old", "x"), ("old", "level"), ("old", "amps"), ("slow", "t"), ("new", "p"))
FRAMES = 2400


def eventful(rate):
    """Long spells, a coarse channel, a slow sensor, and one disturbance after another."""
    chance, times = np.random.default_rng(rate), np.arange(1, FRAMES * rate + 1) / rate

    def during(first, last):
        return (times > first) & (times <= last)

    worn = np.ceil(times) // 70 % 2
    x, level, amps, slow, new = chance.normal(size=(5, len(times))) * [[0.5], [1], [0.1], [1], [0.5]]
    x += 2 * worn + 9 * during(600, 630)  # unfamiliar, and beyond a limit
    level = np.where(during(800, 830), 1023, np.round(level + 20 + 2 * worn))
    amps = np.where(during(1000, 1020), 0, amps + 3)
    x[during(1200, 1215)] = np.nan
    slow[times % (1 if rate > 1 else 7) != 0] = np.nan
    values = np.column_stack([x, level, amps, slow, np.where(times > 1700, new - 2 * worn, np.nan)])
    values[(times > 1900) | during(1300, 1310), :3] = np.nan
    if rate > 1:
        values[during(1400, 1600) & (np.arange(len(times)) % 2 == 0), :3] = np.nan  # half the rate
    labels = [Label(START + time, ["ok", "worn"][time // 70 % 2]) for time in range(1, 280)]
    labels += [
        Label(START + 1100.5, "worn", START + 351, START + 400),
        Label(START + 2000, "ok", START + 2105, START + 2130),
    ]
    return Batch(START + times, COLUMNS, values, tuple(labels))


def map_with(**task):
    sensors = {name: {"channels": [x for each, x in COLUMNS if each == name], "timeout": 8} for name, _ in COLUMNS}
    sensors["new"]["replaces"] = "old"
    rules = {"running": {"channel": "old.amps", "above": 1}, "limits": [{"channel": "old.x", "above": 8}]}
    task = {"classes": ["ok", "worn"], "settle": 10, **rules, **task}
    return SensorMap.model_validate({"task": task, "sensors": sensors, "learner": {"effort": 0.1}})


def played(pieces, sensor_map, folder=None, learner=None):
    heard, observer = [], Observer()
    observer.record = observer.outcome = heard.append
    for piece in pieces:
        status = replay([piece], sensor_map, [observer], state_dir=folder and StateDir(folder), learner=learner)
    return heard, status


def rounded(heard):
    """A model's last digits depend on how many frames it answers at once."""
    scores = {Prediction: ("confidence", "novelty"), Outcome: ("confidence",), Event: ()}
    return [
        each._replace(**{key: pytest.approx(getattr(each, key), abs=2e-4) for key in scores[type(each)]})
        for each in heard
    ]


def saved(folder):
    """The learner, and the frames that are kept for it."""
    arrays, meta = StateDir(folder).load("learner")
    with closing(FrameStore(StateDir(folder).frames)) as store:
        return {key: array.tobytes() for key, array in arrays.items()}, json.dumps(meta), kept_frames(store)


@pytest.mark.torch
@pytest.mark.slow
@pytest.mark.parametrize(("rate", "task"), [(1, {"hold": 3, "label_requests": 500}), (20, {"window": 2})])
def test_blocks_change_no_record_and_no_state(tmp_path, monkeypatch, rate, task):
    log, sensor_map, sizes, keep = eventful(rate), map_with(**task), [], Keeper.keep
    monkeypatch.setattr(Keeper, "keep", lambda *given, **more: (sizes.append(len(given[1])), keep(*given, **more)))
    heard, status = played([log], sensor_map, tmp_path / "blocks")
    assert sum(size for size in sizes if size > 1) > FRAMES / 3
    events = {each.event for each in heard if isinstance(each, Event)}
    assert events >= {"unfamiliar_started", "limit_exceeded", "channel_missing", "sensor_back", "generation_changed"}
    assert ("rate_changed" in events) == (rate > 1)
    assert played(split(log, START + 1150.2), sensor_map, tmp_path / "pieces")[0] == rounded(heard)

    monkeypatch.setattr(timeline, "MOST_FRAMES", 1)
    assert played([log], sensor_map, tmp_path / "singly") == (rounded(heard), status)
    assert saved(tmp_path / "singly") == saved(tmp_path / "blocks")


def test_a_learner_that_takes_no_arrays_gets_every_frame(monkeypatch):
    learners = ClassMeans(), ClassMeans()
    first = played([eventful(1)], map_with(), learner=learners[0])
    monkeypatch.setattr(timeline, "MOST_FRAMES", 1)
    assert played([eventful(1)], map_with(), learner=learners[1]) == first
    assert len(learners[0].frames) == len(learners[1].frames) > 2000
