"""`label` and `labels`, as people and scripts use them."""

import csv
import json
import os
import shutil
import subprocess
from collections import Counter

import pytest

from sensor_adapters.decoders.values import to_time
from tests.dashboard.client import Client, page_map, wait_learned
from tests.replay.logs import MAP, rows, write_log
from tests.support import COMMAND, run_command, wait_until
from tests.support.gateway import pump_map


def command(gateway, *arguments, **options):
    return run_command(*arguments, "--state-dir", gateway.state_dir, **options)


def listed(gateway):
    return json.loads(command(gateway, "labels", "list", "--json").stdout)


@pytest.mark.slow
def test_two_devices_a_kill_and_a_stop_share_one_ledger(gateway_for, device, broker, machine):
    gateway = gateway_for(page_map(device, broker)).start()
    ok, worn = machine.teach(gateway)
    taught = {"ok": ok["frames"], "worn": worn["frames"]}
    gateway.kill()
    wrong = Client(gateway.start()).label("ok", worn["from"], worn["to"])
    gateway.wait(lambda status: status["sources"]["plant"]["connected"])
    broker.publish("pump/label", {"label": "worn", "from": ok["from"], "to": ok["to"], "note": "=1+1"})
    wait_learned(gateway, ok=taught["worn"], worn=taught["ok"])
    wait_until(lambda: len(Client(gateway).get("/api/labels")["labels"]) == 4)
    Client(gateway).json("DELETE", f"/api/labels/{wrong['id']}")
    gateway.kill()

    entries = listed(gateway)
    assert [(each["origin"], each["note"]) for each in entries] == [("command", None)] * 2 + [("source", "=1+1")]
    wait_learned(gateway.start(), worn=sum(taught.values()))
    assert Client(gateway).get("/api/labels")["labels"] == entries[::-1]
    assert "'=1+1" in command(gateway, "labels", "list", "--csv").stdout
    gateway.stop()
    assert "Undid worn" in command(gateway, "labels", "undo", entries[-1]["id"]).stderr
    assert "undone already" in command(gateway, "labels", "undo", entries[-1]["id"], status=2).stderr
    wait_learned(gateway.start(), **taught)
    assert len(command(gateway, "labels", "list").stdout.splitlines()) == 3


def test_a_person_is_asked_before_many_labels_change_and_a_script_is_told(gateway_for, device, machine):
    gateway = gateway_for(pump_map(device)).start()
    machine.teach(gateway, frames=12)
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"n\n")
    arguments = [COMMAND, "label", "ok", "--from", "-1h", "--state-dir", gateway.state_dir]
    asked = subprocess.run(arguments, stdin=terminal, capture_output=True, text=True, check=False)
    os.close(keyboard), os.close(terminal)
    assert (asked.returncode, "changes the labels of" in asked.stderr, len(listed(gateway))) == (1, True, 2)
    told = command(gateway, "label", "ok", "--from", "-1h", stdin=subprocess.DEVNULL).stderr
    assert told.index("changes the labels of") < told.index("Labelled ok")
    assert told.endswith("edge-runtime labels undo 3\n")
    assert "Unix seconds" in command(gateway, "label", "ok", "--from", "20", status=2).stderr


def test_a_running_service_s_backup_has_its_labels_and_a_lost_learner_gets_them_back(gateway_for, device, machine):
    gateway = gateway_for(pump_map(device)).start()
    ok, worn = machine.teach(gateway)
    command(gateway, "backup", gateway.folder / "pump.tar.gz")
    gateway.ask("label", label="ok", **{"from": worn["from"], "to": worn["to"]})
    gateway.kill()
    command(gateway, "restore", gateway.folder / "pump.tar.gz", "--replace")
    for path in gateway.state_dir.glob("learner*.state"):
        path.unlink()
    wait_learned(gateway.start(), ok=ok["frames"], worn=worn["frames"])


def test_after_a_restore_a_label_is_learned_before_any_sensor_has_reported(gateway_for, device, machine):
    gateway = gateway_for(pump_map(device, sensors={"old": {"timeout": "500ms"}})).start()
    ok, worn = machine.teach(gateway)
    command(gateway, "backup", gateway.folder / "pump.tar.gz")
    first, last = (to_time(gateway.wait_frames(count)["time"]) for count in (3, 10))
    gateway.stop()
    command(gateway, "restore", gateway.folder / "pump.tar.gz", "--replace")
    machine.fitted = set()
    gateway.start().wait_trainer()
    late = gateway.ask("label", label="worn", **{"from": first, "to": last})
    wait_learned(gateway, ok=ok["frames"], worn=worn["frames"] + late["frames"])


@pytest.mark.parametrize("note", ["2026-01-01", 'a "quoted", note'])
def test_the_csv_gives_a_replay_the_same_labels(tmp_path, monkeypatch, note):
    monkeypatch.setenv("STANDIN_FOLDER", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "map.yaml").write_text(MAP)
    write_log(tmp_path / "log.csv", rows())
    write_log(tmp_path / "bare.csv", [line.rpartition(",")[0] + ",\n" for line in rows()])

    def held(state, *arguments):
        if arguments:
            run_command("replay", *arguments, "--config", "map.yaml", "--method", "centroids", "--state-dir", state)
        text = run_command("labels", "list", "--csv", "--state-dir", state).stdout
        (tmp_path / "labels.csv").write_text(text)
        return [(row["start"], row["end"], row["label"]) for row in csv.DictReader(text.splitlines())]

    start = to_time(held("first", "log.csv")[0][0])
    run_command("label", "high", "--from", start, "--to", start + 4.5, "--note", note, "--state-dir", "first")
    run_command("label", "--withdraw", "--from", start + 33.5, "--to", start + 36.5, "--state-dir", "first")
    first = held("first")
    assert Counter(name for *_, name in first) == {"low": 6, "high": 8}
    assert held("second", "bare.csv", "--labels", shutil.copy("labels.csv", "given.csv")) == first
