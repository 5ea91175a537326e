"""What can be taught from, and what is said where it cannot."""

import json
import math
import re
import shutil

import pytest

from edge_runtime.backup import back_up
from edge_runtime.recording.recorder import Recorder
from edge_runtime.replay import open_input, replay
from edge_runtime.sensor_map import parse_map
from edge_runtime.store.state import StateDir
from edge_runtime.teaching import Pairing
from sensor_adapters.errors import InputError
from sensor_adapters.readings import Label, Reading
from sensor_adapters.rejects import Rejects
from tests.dashboard.client import Client, page_map
from tests.replay import logs
from tests.support import run_command
from tests.teaching.pumps import CHANNELS, HISTORY, START, Pump, map_text, readings, write_log

pytestmark = pytest.mark.torch


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ({"spells": [("ok", 30, None), ("clog", 30, None)]}, "no labelled frames"),
        ({"spells": [("ok", 30)]}, "only healthy frames"),
        ({"spells": [("clog", 30)]}, "0 healthy frames.*--no-match"),
        ({"spells": [("ok", 30), ("hot", 30)]}, "no class hot.*--class"),
        ({"sensor": "motor"}, r"(?s)motor\.shake.*vib\.shake.*--pair"),
    ],
)
def test_a_log_that_cannot_teach_says_why(healthy, tmp_path, log, message):
    with pytest.raises(InputError, match=message):
        healthy.teach(write_log(tmp_path / "twin.csv", **log))
    assert healthy.lessons() == []


def test_another_machine_s_spelling_of_a_class_is_this_one_s(healthy, tmp_path):
    log = write_log(tmp_path / "twin.csv")
    log.write_text(log.read_text().replace("bearing", "Bearing"))
    healthy.teach(log)
    assert "bearing" in healthy.lessons()[0]["label"]


def test_a_class_that_the_map_calls_no_fault_is_not_taught(healthy, tmp_path):
    pump = healthy._replace(text=map_text(faults=["bearing"]))
    pump.play([("ok", 5)])
    with pytest.raises(InputError, match="only healthy frames"):
        pump.teach(write_log(tmp_path / "twin.csv", [("ok", 30), ("clog", 30)]))


def test_a_damaged_backup_and_a_wrong_pair_say_why(healthy, taught, tmp_path):
    back_up(taught.state_dir, backup := tmp_path / "twin.tar.gz")
    with pytest.raises(InputError, match="this machine has no 'vob'"):
        healthy.teach(backup, Pairing({"motor": "vob"}))
    backup.write_bytes(backup.read_bytes()[:-3000])
    with pytest.raises(InputError, match="is damaged"):
        healthy.teach(backup)


def test_a_backup_does_not_pass_on_what_it_was_taught(healthy, taught, tmp_path):
    taught.play([("ok", 5)])
    back_up(taught.state_dir, tmp_path / "twin.tar.gz")
    with pytest.raises(InputError, match="only healthy frames"):
        healthy.teach(tmp_path / "twin.tar.gz")


def test_a_machine_with_no_healthy_frames_is_told_to_label_some(tmp_path, twin_log):
    pump = Pump(StateDir(tmp_path / "state"))
    with pytest.raises(InputError, match="holds no state"):
        pump.teach(twin_log)
    pump.play([("ok", 30)])
    with pytest.raises(InputError, match=r"0 healthy frames.*label ok"):
        pump.teach(twin_log)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["log", "recording", "state"])
def test_other_names_are_paired(healthy, tmp_path, kind):
    spells, source = [("ok", 100, "good"), ("bearing", 40, "race")], tmp_path / kind
    if kind == "log":
        source = write_log(tmp_path / "twin.csv", spells, sensor="motor")
    elif kind == "state":
        twin = Pump(StateDir(source), map_text(("motor",), classes=["good", "race"]))
        twin.play(spells, labelled=True, sensors=("motor",), gain=2.0, offset=-20.0)
        with pytest.raises(InputError, match=r"motor\.shake.*vib\.shake.*--pair"):
            healthy.teach(source)
    else:
        recorder = Recorder(source, 1 << 20, lambda: None)
        for second, (row, name) in enumerate(zip(*readings(spells, 2.0, -20.0), strict=True), START):
            recorder.add(Reading(second, "motor", dict(zip(CHANNELS, row.tolist(), strict=True))))
            recorder.add(Label(second, name))
        recorder.close()
    assert healthy.teach(source, Pairing.parsed(["motor=vib"], ["race=bearing"])).classes == {"bearing": 40}
    assert healthy.says("ok", "bearing") == ["ok", "bearing"]


@pytest.mark.slow
@pytest.mark.parametrize("number", [1, 2])
def test_a_backup_of_each_released_format_teaches(tmp_path, pytestconfig, number):
    twin = shutil.copytree(pytestconfig.rootpath / f"tests/state/fixtures/format-{number}", tmp_path / "twin")
    back_up(StateDir(twin), tmp_path / "twin.tar.gz")
    own = [(START + step / 2, 4 + 0.3 * math.sin(step * step)) for step in range(120)]
    (tmp_path / "own.csv").write_text("time,old.x,label\n" + "".join(f"{time},{x},low\n" for time, x in own))
    pump = Pump(StateDir(tmp_path / "state"), logs.MAP)
    with open_input([tmp_path / "own.csv"], parse_map(logs.MAP), Rejects()) as opened:
        replay(*opened, state_dir=pump.state_dir)
    assert pump.teach(tmp_path / "twin.tar.gz").classes == {"high": 60}


@pytest.mark.slow
def test_each_source_is_a_machine_of_its_own_and_a_bad_one_loses_nothing(healthy, tmp_path):
    one = write_log(tmp_path / "one.csv", HISTORY[:2])
    two = write_log(tmp_path / "two.csv", HISTORY[2:], gain=0.5, offset=70.0, start=START + 10**7)
    (tmp_path / "bad.tar.gz").write_bytes(b"\x1f\x8b not an archive")
    arguments = one, tmp_path / "bad.tar.gz", two, "--state-dir", healthy.state_dir.path
    said = run_command("teach", *arguments, status=2).stderr
    assert "bad.tar.gz was not taught" in said
    assert re.search(r"ok +150 +100% +100%", said)
    assert [(each["label"], each["note"]) for each in healthy.lessons()] == [
        ("clog", "two.csv"),
        ("bearing", "one.csv"),
    ]
    assert healthy.says("bearing", "clog") == ["bearing", "clog"]


@pytest.mark.slow
def test_a_running_service_serves_a_lesson_across_a_kill(gateway_for, device, machine, tmp_path):
    sensor_map = page_map(device) | {"task": {"baseline": "3s", "every": "50ms"}, "learner": {"effort": 0.2}}
    gateway = gateway_for(sensor_map, standin=False).start()
    gateway.wait(lambda status: status["baseline"]["done"])
    values, names = readings([("ok", 100), ("bearing", 40)])
    rows = (
        f"{n / 20},{5 + x / 10 + (x > 5)},{y / 10 - 2 * (x > 5)},{names[n]}\n" for n, (x, y, _) in enumerate(values)
    )
    (tmp_path / "twin.csv").write_text("time,old.x,old.y,label\n" + "".join(rows))
    said = run_command("teach", tmp_path / "twin.csv", "--state-dir", gateway.state_dir).stderr
    assert "The service is learning it now" in said
    machine.condition = "worn"
    gateway.wait_prediction("bearing")
    gateway.kill()
    gateway.start().wait_prediction("bearing")
    client = Client(gateway)
    lesson = client.get("/api/labels")["labels"][0]
    assert "carried from another machine" in json.dumps(client.get("/api/status")["advice"])
    assert re.search(rb'class_carried{class="bearing",task="task"} 1', client.send("GET", "/metrics").body)
    client.json("DELETE", f"/api/labels/{lesson['id']}")
    gateway.wait(lambda status: not status["carried"])
    gateway.wait_prediction("unfamiliar")
