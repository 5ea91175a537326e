"""Ways in which two machines used to be taken for one."""

import logging
import re

import pytest

from edge_runtime.backup import back_up, restore
from edge_runtime.replay import open_input, replay
from edge_runtime.sensor_map import parse_map
from edge_runtime.status.text import status_text
from edge_runtime.store.state import StateDir
from sensor_adapters.rejects import Rejects
from tests.support import run_command
from tests.teaching.pumps import START, Pump, map_text, write_log

pytestmark = pytest.mark.torch

RECORDINGS = "tests/recording/fixtures"


def warnings_on(paths, caplog, sensors=("vib", "other")):
    caplog.clear()
    with caplog.at_level(logging.WARNING), open_input(paths, parse_map(map_text(sensors)), Rejects()) as (log, _):
        list(log)
    return caplog.text


def test_an_older_log_points_to_teach(healthy, tmp_path, caplog):
    with open_input(
        [write_log(tmp_path / "old.csv", start=START - 9000)], parse_map(healthy.text), Rejects()
    ) as opened:
        replay(*opened, state_dir=healthy.state_dir)
    assert "nothing to replay" in caplog.text
    assert "`edge-runtime teach`" in caplog.text


def test_two_pumps_in_one_replay_get_a_warning_and_one_pump_s_files_do_not(tmp_path, caplog):
    one, other = write_log(tmp_path / "one.csv"), write_log(tmp_path / "other.csv", sensor="other", start=START + 1)
    next_day = write_log(tmp_path / "next.csv", start=START + 86400)
    assert "teach" not in warnings_on([one, other, next_day], caplog)
    said = warnings_on([one, other, write_log(tmp_path / "two.csv", start=START + 2, seed=1)], caplog)
    assert re.search(r"one.csv and \S*two.csv overlap in time", said)
    assert "`edge-runtime teach`" in said


def test_two_gateways_recordings_in_one_replay_get_a_warning(tmp_path, caplog, pytestconfig):
    recording = min((pytestconfig.rootpath / RECORDINGS).rglob("*.gz"))
    for folder in ("one", "two"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "000001-a.rec.gz").write_bytes(recording.read_bytes())
    assert "teach" not in warnings_on([tmp_path / "one"], caplog)
    assert "`edge-runtime teach`" in warnings_on([tmp_path / "one", tmp_path / "two"], caplog)


def test_a_spare_gateway_keeps_the_scores_and_another_task_does_not(healthy, tmp_path):
    scores = healthy.status()["accuracy"]
    back_up(healthy.state_dir, tmp_path / "pump.tar.gz")
    restore(tmp_path / "pump.tar.gz", spare := StateDir(tmp_path / "spare"), replace=False)
    assert Pump(spare).status()["accuracy"] == scores

    clone = Pump(spare, map_text(name="pump2"))
    clone.play([("ok", 5)])
    assert "`edge-runtime teach`" in status_text(clone.status())
    clone.ask("label", label=None, **{"from": START + 100, "to": START + 120})
    status = clone.status()
    assert (status["labels"], status["copied_from"]) == (0, "pump")
    assert [(each["frames"], each["labelled"], each["accuracy"]) for each in status["accuracy"]] == [(5, 0, None)]

    Pump(spare).play([("ok", 5)])  # The name was a slip.
    assert (Pump(spare).status()["accuracy"][0]["accuracy"], Pump(spare).status()["copied_from"]) == (
        scores[0]["accuracy"],
        None,
    )


@pytest.mark.slow
def test_restore_for_another_machine(healthy, tmp_path):
    back_up(healthy.state_dir, tmp_path / "pump.tar.gz")
    said = run_command(
        "restore", tmp_path / "pump.tar.gz", "--another-machine", "--state-dir", tmp_path / "clone"
    ).stderr
    clone = Pump(StateDir(tmp_path / "clone"))
    assert ("`edge-runtime teach`" in said, clone.status()["accuracy"]) == (True, [])
    assert clone.says("ok") == ["ok"]
    assert clone.status()["accuracy"][0]["labelled"] == 0
