"""Slips of the hand with the real learner: a wrong map, or files that are deleted."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import yaml

from edge_runtime.link import InStep
from edge_runtime.pipeline import Pipeline
from edge_runtime.records import Prediction
from edge_runtime.replay import Observer, replay
from edge_runtime.sensor_map import parse_map
from edge_runtime.store.state import StateDir
from edge_runtime.training import open_learner
from sensor_adapters.readings import Label, Reading
from sensor_adapters.rejects import Rejects
from tests.replay import logs
from tests.state.test_commands import command

pytestmark = [pytest.mark.torch, pytest.mark.slow]

CLASSES = ["ok", "worn", "hot"]
CHANNELS = {"old": ["vib", "amps"], "new": ["shake", "load"], "heat": ["temp"]}
ALL_RIGHT = {name: name for name in CLASSES}


def pump_map(sensors=None, **task):
    sensors = {name: {"channels": channels, "timeout": 3} for name, channels in (sensors or CHANNELS).items()}
    sections = {"task": {"classes": CLASSES, **task}, "learner": {"effort": 0.3, "device": "cpu"}, "sensors": sensors}
    return parse_map(yaml.safe_dump(sections), "map.yaml")


class Pump:
    """Only `vib` and `shake` tell wear, and only `temp` heat. Each `run` is a replay that goes on from the last."""

    def __init__(self, folder):
        self.state_dir, self.time, self.fitted = StateDir(folder), 0, {"old": "old", "heat": "heat"}
        self.map, self.random = pump_map(), np.random.default_rng(0)

    def edit(self, sensors=None, **task):
        self.map = pump_map(sensors, **task)

    def items(self, name, labelled):
        self.time += 1
        worn, hot = name == "worn", name == "hot"
        levels = {"vib": 1 + 2 * worn, "amps": 5, "shake": 9 - 3 * worn, "load": 2, "temp": 50 + 3 * hot}
        for sensor, called in self.fitted.items():
            values = {channel: levels[channel] + self.random.normal(0, 0.2) for channel in CHANNELS[sensor]}
            yield Reading(float(self.time), called, values)
        if labelled:
            yield Label(float(self.time), name)

    def play(self, items):
        observer, records = Observer(), []
        observer.record = records.append
        self.status = replay(items, self.map, [observer], state_dir=self.state_dir)
        return records

    def run(self, *spells, frames=30, labelled=False):
        """Returns for each class what was nearly always said in the second half of its spells, or else None."""
        first, said = self.time + 1, {name: Counter() for name in spells}
        self.records = self.play([i for name in spells for _ in range(frames) for i in self.items(name, labelled)])
        for each in self.records:
            spell, place = divmod(int(each.time) - first, frames)
            if isinstance(each, Prediction) and place >= frames // 2:
                said[spells[spell]][each.prediction] += 1
        return {name: next((a for a, n in c.items() if n >= 0.9 * c.total()), None) for name, c in said.items()}

    def delete(self, *patterns):
        for path in [path for pattern in patterns for path in self.state_dir.path.glob(pattern)]:
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def delete_learner(self):
        kept = ("runtime", "predictors")
        self.delete(*(path.name for path in self.state_dir.path.iterdir() if not path.name.startswith(kept)))


@pytest.fixture(scope="module")
def generations(tmp_path_factory):
    """A state directory and its time: after commissioning, in an overlap, and after that."""
    pump, saved = Pump(tmp_path_factory.mktemp("pump")), {}

    def save(name):
        folder = shutil.copytree(pump.state_dir.path, tmp_path_factory.mktemp(name) / "state")
        saved[name] = folder, pump.time, dict(pump.fitted)

    pump.run(*CLASSES, *CLASSES, "ok", labelled=True)
    assert pump.run(*CLASSES) == ALL_RIGHT
    save("first")
    pump.fitted["new"] = "new"
    pump.run("ok", "worn", "ok")
    save("overlap")
    pump.run("worn", "ok", "worn", "ok")
    del pump.fitted["old"]
    pump.run("ok")
    assert pump.run(*CLASSES) == ALL_RIGHT
    assert (pump.status["generation"], pump.status["lost_classes"]) == (2, [])
    save("second")
    return saved


@pytest.fixture
def pump_in(generations, tmp_path):
    def make(stage):
        folder, time, fitted = generations[stage]
        pump = Pump(shutil.copytree(folder, tmp_path / "state"))
        pump.time, pump.fitted = time, dict(fitted)
        return pump

    return make


@pytest.mark.parametrize("stage", ["first", "second"])
def test_a_class_that_left_the_map_is_unknown_to_later_predictors_too(pump_in, stage):
    pump = pump_in(stage)
    pump.edit(classes=["ok", "hot"])
    pump.run("ok", labelled=True)
    assert pump.run(*CLASSES) == {**ALL_RIGHT, "worn": "unknown"}
    pump.edit()
    assert pump.run(*CLASSES) == ALL_RIGHT


def test_a_renamed_class_keeps_its_name_once_the_key_is_removed(pump_in):
    pump = pump_in("second")
    pump.edit(classes=["ok", "bearing", "hot"], renamed={"worn": "bearing"})
    assert pump.run("worn") == {"worn": "bearing"}
    pump.edit(classes=["ok", "bearing", "hot"])
    pump.run("ok", labelled=True)
    assert pump.run(*CLASSES) == {**ALL_RIGHT, "worn": "bearing"}
    assert pump.status["lost_classes"] == []


def test_a_learner_that_starts_again_does_not_replace_the_good_predictor(pump_in):
    pump = pump_in("first")
    pump.delete_learner()
    pump.run("ok", "ok", labelled=True)
    assert pump.run(*CLASSES) == ALL_RIGHT
    assert pump.status["lost_classes"] == ["worn", "hot"]
    pump.run("worn", labelled=True)
    assert pump.status["lost_classes"] == ["hot"]
    pump.run("ok", frames=60)
    command(pump.state_dir, "models", "accept")
    assert pump.run("hot")["hot"] != "hot"


def test_nor_a_predictor_of_the_first_format(tmp_path):
    pump = Pump(shutil.copytree(Path(__file__).parents[1] / "state/fixtures/format-1", tmp_path / "state"))
    pump.map, times = parse_map(logs.MAP, "map"), [logs.START + 200.0 + step for step in range(40)]
    pump.delete_learner()
    pump.play([item for time in times for item in (Reading(time, "old", {"x": -1}), Label(time, "low"))])
    assert pump.status["lost_classes"] == ["high"]


def test_with_new_features_one_class_is_not_enough(pump_in):
    pump = pump_in("second")
    pump.edit(window=3)
    pump.run("ok", "ok", labelled=True)
    assert pump.run(*CLASSES) == dict.fromkeys(CLASSES, "unknown")
    pump.run(*CLASSES * 5, labelled=True)
    assert pump.run(*CLASSES) == ALL_RIGHT


@pytest.mark.parametrize("stage", ["first", "second"])
def test_correcting_all_labels_of_a_class_is_asking(pump_in, stage):
    pump = pump_in(stage)
    now = pump.time + 1.0
    pump.play([*pump.items("ok", False), Label(now, None, 61.0, 90.0), Label(now, "ok", 151.0, 180.0)])
    pump.run("ok")
    assert pump.status["lost_classes"] == []
    assert pump.run("hot") == {"hot": "ok"}


@pytest.mark.parametrize("stage", ["first", "overlap", "second"])
def test_the_learner_alone_is_enough_to_predict_again(pump_in, stage):
    pump = pump_in(stage)
    pump.delete("runtime*", "predictors")
    assert pump.run(*CLASSES) == ALL_RIGHT
    assert pump.status["generation"] == 1


def test_a_runtime_that_falls_back_gets_the_learner_s_newer_predictor(pump_in, generations):
    pump = pump_in("second")
    pump.delete("runtime*", "predictors")
    shutil.copy(generations["first"][0] / "runtime.state", pump.state_dir.path)
    assert pump.run("ok", *CLASSES) == ALL_RIGHT


SLIPS = {
    "channel": {"sensors": {**CHANNELS, "old": ["vbi", "amps"], "new": ["shaek", "load"]}},
    "window": {"window": 3},
    "dropped": {"sensors": {"heat": CHANNELS["heat"]}},
    "misspelt": {"sensors": {"odl": CHANNELS["old"], "nwe": CHANNELS["new"], "heat": CHANNELS["heat"]}},
}


def slip(pump, kind):
    pump.edit(**SLIPS[kind])
    if kind == "misspelt":
        pump.fitted = {name: {"old": "odl", "new": "nwe"}.get(name, name) for name in pump.fitted}


def mend(pump):
    pump.edit()
    pump.fitted = {name: name for name in pump.fitted}


@pytest.mark.parametrize("kind", SLIPS)
@pytest.mark.parametrize("stage", ["first", "second"])
def test_a_slip_of_the_map_costs_nothing_once_it_is_mended(pump_in, stage, kind):
    pump = pump_in(stage)
    pump.run("ok")
    before = pump.status
    slip(pump, kind)
    pump.run("ok", labelled=True)
    pump.run("worn", "ok")
    mend(pump)
    assert pump.run(*CLASSES) == ALL_RIGHT
    pump.run("ok", "ok", labelled=True)
    assert pump.run(*CLASSES) == ALL_RIGHT
    assert [pump.status[key] for key in ("generation", "phase", "lost_classes")] == [before["generation"], "steady", []]
    labels = before["learner"]["kept_labels"]
    assert pump.status["learner"]["kept_labels"]["worn"] == labels["worn"]


@pytest.mark.parametrize("kind", ["channel", "window"])
def test_an_overlap_goes_on_after_a_slip(pump_in, kind):
    pump = pump_in("overlap")
    slip(pump, kind)
    pump.run("ok", labelled=True)
    pump.run("worn", "ok")
    mend(pump)
    pump.run("worn", "ok", "worn", "ok")
    assert pump.status["learner"]["handover"]["classes"]["worn"]["state"] == "ready"
    del pump.fitted["old"]
    assert pump.run("ok", *CLASSES) == ALL_RIGHT


def test_slips_in_a_row_with_reloads():
    pump = Pump(Path())
    pipeline = Pipeline(pump.map, InStep(open_learner(pump.map.learner)), (records := []).append, Rejects())

    def play(items):
        records.clear()
        pipeline.reload(pump.map)
        for item in items:
            pipeline.feed(item)
        pipeline.advance(pump.time)
        return records

    pump.play = play
    pump.run(*CLASSES, *CLASSES, labelled=True)
    for kind in SLIPS:
        slip(pump, kind)
        pump.run("ok", labelled=True)
    mend(pump)
    assert pump.run(*CLASSES) == ALL_RIGHT


def test_labels_reach_frames_whose_columns_are_out_of_the_map(pump_in):
    pump = pump_in("first")
    pump.edit(window=3)
    pump.run("ok", labelled=True)
    now = pump.time + 1.0
    spans = [Label(now, None, 61.0, 90.0), Label(now, None, 151.0, 180.0), Label(now, "worn", 241.0, 270.0)]
    pump.play([*pump.items("ok", False), *spans])
    assert pump.status["lost_classes"] == ["worn"]
    mend(pump)
    assert pump.run("worn", "hot") == {"worn": "worn", "hot": "unknown"}
    assert pump.status["learner"]["kept_labels"]["worn"] == 90


def test_another_length_of_window_and_back(tmp_path):
    pump = Pump(tmp_path)
    pump.edit(window=3)
    pump.run(*CLASSES * 3, labelled=True)
    pump.edit(window=40)
    pump.run("ok", "worn", "ok", frames=150, labelled=True)
    pump.run("ok", "hot", "ok", frames=150)
    pump.edit(window=3)
    assert pump.run(*CLASSES) == ALL_RIGHT
