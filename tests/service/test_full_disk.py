"""The service and its commands on a file system that is really full."""

import csv
import json
import signal

import pytest

from tests.site.conftest import site_for  # noqa: F401
from tests.support import run_command
from tests.support.disk import full, small_disk
from tests.support.gateway import pump_map


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "state") as folder:
        yield folder


def labels(state_dir):
    return [
        each["label"] for each in json.loads(run_command("labels", "list", "--json", "--state-dir", state_dir).stdout)
    ]


def history(state_dir):
    result = run_command("history", "--state-dir", state_dir)
    return [row["prediction"] for row in csv.DictReader(result.stdout.splitlines())], result.stderr


@pytest.mark.parametrize("kind", ["lone", "site"])
def test_it_starts_predicts_says_so_and_recovers(disk, gateway_for, site_for, device, machine, kind):  # noqa: F811
    if kind == "lone":
        service = task = gateway_for(pump_map(device))
    else:
        task = (service := site_for(pump_map(device))).add("pump")
    service.start()
    machine.teach(task, frames=2)
    task.wait_prediction("worn")
    assert service.stop() == 0
    before, _ = history(task.state_dir)

    with full(disk):
        machine.condition = "ok"
        service.start()
        task.wait_prediction("ok")
        task.wait(lambda status: "No space left" in status["problems"].get("state", ""))
        refusal = run_command("label", "ok", "--state-dir", task.state_dir, status=1)
        assert "would not survive a restart" in refusal.stderr
        task.wait(lambda status: "No space left" in status["problems"].get("ledger", ""))
        predictions, remark = history(task.state_dir)
        assert (predictions[: len(before)], predictions[-1], len(predictions) > len(before)) == (before, "ok", True)
        assert "cannot be written" in remark

    task.wait_trainer()
    task.wait(lambda status: not status["problems"])
    assert "cannot be written" not in history(task.state_dir)[1]
    service.kill()
    assert labels(task.state_dir) == ["ok", "worn", "ok"]
    assert history(task.state_dir)[0][: len(predictions)] == predictions
    assert "Traceback" not in service.log


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_a_stopped_service_is_read_and_backed_up_and_takes_no_label(disk, gateway_for, device, machine, tmp_path, how):
    gateway = gateway_for(pump_map(device)).start()
    first, _ = machine.teach(gateway, frames=2)
    before, _ = history(disk)
    gateway.wait_trainer()
    gateway.stop(how)
    for path in disk.glob("*-shm"):  # After a kill, the labels are only in SQLite's log, and this was its index.
        path.unlink()

    with full(disk, of_files=how == signal.SIGTERM):
        assert history(disk)[0][: len(before)] == before
        run_command("backup", tmp_path / "backup.tar.gz", "--state-dir", disk)
        span = "--from", first["from"], "--to", first["to"]
        assert "No space left" in run_command("label", "worn", *span, "--state-dir", disk, status=1).stderr
        assert labels(disk) == ["ok", "worn"]
    run_command("restore", tmp_path / "backup.tar.gz", "--state-dir", tmp_path / "spare")
    assert labels(tmp_path / "spare") == ["ok", "worn"]


def test_a_first_start_leaves_nothing_that_stops_the_second(disk, gateway_for, device, machine):
    with full(disk):
        gateway = gateway_for(pump_map(device)).start()
        gateway.wait(lambda status: status["frames"] and "state" in status["problems"])
        assert gateway.stop() == 0
        gateway.start().wait_frames(2)
    machine.teach(gateway, frames=2)
    assert labels(disk) == ["ok", "worn"]


@pytest.mark.parametrize("kind", ["lone", "site"])
def test_with_no_room_for_its_folder_it_exits_so_that_systemd_tries_again(disk, site_for, device, kind):  # noqa: F811
    (site := site_for(pump_map(device))).add("pump")
    config, state_dir = (site.maps, disk) if kind == "site" else (site.maps / "pump.yaml", disk / "new")
    with full(disk, of_files=True):
        result = run_command("run", "--config", config, "--state-dir", state_dir, status=1, env=site.env)
    assert "No space left" in result.stderr
