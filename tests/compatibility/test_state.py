"""State that earlier releases wrote must go on working. `scripts/make_state_fixture.py` makes the fixtures."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from edge_runtime.pipeline.persistence import restore_runtime
from edge_runtime.records import Prediction
from edge_runtime.replay import Observer, open_input, replay
from edge_runtime.sensor_map import parse_map
from edge_runtime.sensor_map.learner import LearnerSettings
from edge_runtime.service.query import read_status
from edge_runtime.store.state import StateDir
from edge_runtime.store.state.encoding import FORMAT
from edge_runtime.training import open_learner
from sensor_adapters.readings import Reading
from sensor_adapters.rejects import Rejects
from tests.pipeline.parts import Bench
from tests.replay.logs import END, MAP, MID_OVERLAP, OLD_UNTIL, START, rows, truth, write_log
from tests.support import run_command
from tests.support.gateway import STANDIN
from tests.support.rig import Rig
from trainer.interface import Sensor

FIXTURES = Path(__file__).parents[1] / "state/fixtures"


@pytest.fixture(params=range(1, FORMAT + 1))
def state_dir(request, tmp_path):
    fixture = FIXTURES / f"format-{request.param}"
    return StateDir(shutil.copytree(fixture, tmp_path / "state"))


def test_its_predictor_serves(state_dir):
    run = Bench(parse_map(MAP, "map"))
    assert restore_runtime(run.pipeline, state_dir)
    run.play(*(Reading(START + 181 + step / 2, "old", {"x": -1 + 0.2 * (-1) ** step}) for step in range(3)))
    assert [(each.prediction, each.phase) for each in run.predictions[-1:]] == [("low", "overlap")]
    assert run.pipeline.status()["labels"] == 120


@pytest.mark.torch
def test_its_learner_finishes_the_handover(state_dir, tmp_path):
    observer, records = Observer(), []
    observer.record = records.append
    log = write_log(tmp_path / "log.csv", rows()[MID_OVERLAP:])
    with open_input([log], parse_map(MAP, "map"), Rejects()) as (readings, sensor_map):
        assert replay(readings, sensor_map, [observer], state_dir=state_dir)["generation"] == 2
    late = [each for each in records if isinstance(each, Prediction)][OLD_UNTIL + 10 - END :]
    assert np.mean([each.prediction == truth(int(each.time - START)) for each in late]) >= 0.85


@pytest.mark.torch
def test_its_handover_test_goes_on_where_it_was(state_dir):
    status = read_status(state_dir)
    assert status["handover"]["newcomers"] == ["new"]
    learner = open_learner(parse_map(MAP, "map").learner, state_dir)
    assert status["learner"]["handover"]["frames"] > 0
    assert learner.report()["handover"]["classes"] == status["learner"]["handover"]["classes"]


def test_its_status_shows_and_its_labels_can_be_listed_and_undone(state_dir):
    def listed():
        return json.loads(run_command("labels", "list", "--json", "--state-dir", state_dir.path).stdout)

    assert "120 labels" in run_command("status", "--state-dir", state_dir.path).stdout
    before = listed()
    assert [(each["label"], each["frames"]) for each in before] == [("low", 10), ("high", 10)] * 6
    run_command("labels", "undo", before[0]["id"], "--state-dir", state_dir.path)
    assert listed() == before[1:]


def test_labels_that_only_a_killed_service_s_journal_has_are_kept(tmp_path, monkeypatch):
    """The first release wrote this. Its last label reaches a year ahead, which it allowed over MQTT."""
    monkeypatch.syspath_prepend(STANDIN)
    monkeypatch.setenv("STANDIN_FOLDER", str(tmp_path))
    text = "task: {classes: [ok, worn]}\nlearner: {method: centroids}\nsensors: {old: {channels: [x, y]}}"
    rig = Rig(shutil.copytree(FIXTURES / "format-1-killed", tmp_path / "state"), parse_map(text))
    assert Counter(rig.learner_labels().values()) == {"ok": 4, "worn": 12}
    [ahead] = rig.engine.status()["labels_ahead"]
    rig.labels.undo(ahead["id"])
    rig.run(3, lambda: {"old": {"x": 0.0, "y": 0.0}})
    assert Counter(rig.kill().start().learner_labels().values()) == {"ok": 4, "worn": 12}


@pytest.mark.torch
@pytest.mark.parametrize("method", ["old3s-l", "fesl"])
def test_a_learner_of_format_2_knows_its_features_again(method):
    """It learned that a.y is 1 for `low`. The default method was saved while the map lacked a.y, so it has a backup."""
    learner = open_learner(
        LearnerSettings(method=method, device="cpu"), StateDir(FIXTURES / "format-2-learners" / method)
    )
    learner.declare(["low", "high"], [Sensor("a", ("a.x", "a.y")), Sensor("b", ("b.x",))])
    low, high = (learner.predict({"a": np.float32([np.nan, y])}) for y in (1, -1))
    assert min(low[0], high[1]) > 0.65
