"""The installed command, as systemd and a technician meet it."""

import json
import os
import re
import select
import signal
import socket
from pathlib import Path

import pytest

from sensor_adapters.decoders.values import to_time
from tests.support import run_command, wait_until
from tests.support.gateway import learned_frames, pump_map


def saved_frames(gateway):
    gateway.wait_trainer()
    return learned_frames(gateway.state_dir)


def stopped_status(gateway):
    return json.loads(run_command("status", "--json", "--state-dir", gateway.state_dir).stdout)


def test_it_learns_stops_cleanly_and_serves_the_same_model_without_a_trainer(gateway_for, device, broker, machine):
    heard = broker.subscribe("pump/#")
    gateway = gateway_for(pump_map(device, broker)).start()
    machine.teach(gateway)
    gateway.wait_trainer()
    for machine.condition in ("ok", "worn"):
        wait_until(lambda: [p["prediction"] for p in heard.json("/prediction")[-1:]] == [machine.condition])
    keys = [
        "time",
        "prediction",
        "confidence",
        "generation",
        "phase",
        "model_version",
        "novelty",
        "unfamiliar",
        "reason",
    ]
    assert list(heard.json("/prediction")[-1]) == list(wait_until(lambda: gateway.records("prediction"))[-1]) == keys
    assert [(e["event"], e["sensor"]) for e in heard.json("/event") if "sensor" in e] == [("sensor_online", "old")]
    assert wait_until(lambda: heard.json("/status"))[-1]["status"] == "online"
    assert "libtorch" not in Path(f"/proc/{gateway.process.pid}/maps").read_text()

    assert gateway.stop() == 0
    later = broker.subscribe("pump/#")
    assert wait_until(lambda: later.json()) == [{"task": "pump", "status": "offline", "running": False}]
    before = stopped_status(gateway)
    assert (before["running"], before["labels"]) == (False, 2)

    (gateway.folder / "fault").write_text("sigill")
    status = gateway.start().wait_prediction("worn")
    assert status["model_version"] == before["model_version"] > 0
    gateway.wait(lambda status: status["trainer"]["restarts"] >= 1)
    gateway.wait(lambda status: "Illegal instruction" in status["problems"].get("trainer", ""))
    machine.condition = "ok"
    gateway.wait_prediction("ok")
    assert "Traceback" not in gateway.log


def test_a_kill_sets_off_the_will_and_takes_the_trainer_along(gateway_for, device, broker):
    heard = broker.subscribe("pump/status")
    gateway = gateway_for(pump_map(device, broker)).start()
    trainer = gateway.wait_trainer()["trainer"]["pid"]
    assert os.getpriority(os.PRIO_PROCESS, trainer) >= min(os.getpriority(os.PRIO_PROCESS, 0) + 10, 19)
    os.kill(trainer, signal.SIGSTOP)  # so that it cannot leave of its own accord
    wait_until(heard.json)
    gateway.kill()
    wait_until(lambda: heard.json()[-1]["status"] == "offline")
    stat = Path(f"/proc/{trainer}/stat")
    wait_until(lambda: not stat.exists() or ") Z" in stat.read_text())


def test_systemd_hears_of_readiness_progress_a_hang_a_reload_and_the_stop(gateway_for, device, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{tmp_path.name}-{os.getpid()}")
        systemd.settimeout(60)
        env = {"NOTIFY_SOCKET": f"@{tmp_path.name}-{os.getpid()}", "WATCHDOG_USEC": "200000"}
        gateway = gateway_for(pump_map(device), env=env).set_clock(0).launch()

        def expect(start):
            while not (message := systemd.recv(4096).decode()).startswith(start):
                pass
            return message

        expect("READY=1")
        status = expect("STATUS=")
        assert re.fullmatch("STATUS=blind, .+; 0 of 1 sensors online; generation 1, steady; predictor 0", status)
        for _ in range(3):
            expect("WATCHDOG=1")
        gateway.set_clock("hangs")
        for _ in range(10):  # feeds that were on their way
            if not select.select([systemd], [], [], 1)[0]:
                break
            systemd.recv(4096)
        else:
            pytest.fail("the watchdog is fed while the serving loop is stuck")
        gateway.set_clock(0)
        expect("WATCHDOG=1")
        gateway.process.send_signal(signal.SIGHUP)
        expect("RELOADING=1\nMONOTONIC_USEC=")
        expect("READY=1")
        gateway.process.send_signal(signal.SIGINT)
        expect("STOPPING=1")
    assert gateway.process.wait(60) == 0


def test_a_reload_adds_a_sensor_with_the_port_left_open_and_a_bad_map_is_refused(gateway_for, device, broker, machine):
    gateway = gateway_for(pump_map(device)).start()
    machine.teach(gateway)
    gateway.reload("task: {clases: [a, b]}")
    assert "clases" in gateway.wait(lambda status: "map" in status["problems"])["problems"]["map"]
    gateway.wait_prediction("worn")

    heard = broker.subscribe("pump/#")
    gateway.reload(pump_map(device, broker))
    machine.fitted.add("new")
    status = gateway.wait(lambda status: status["phase"] == "overlap")
    assert status["problems"] == {}
    assert status["sources"]["usb"]["connects"] == 1
    assert wait_until(lambda: heard.json("/prediction"))[-1]["prediction"] == "worn"
    assert any("new.a" in values for *_, values in wait_until(lambda: gateway.wait_frames(2) and saved_frames(gateway)))
    gateway.stop()
    times = [to_time(record["time"]) for record in gateway.records("prediction")]
    assert [round((time - times[0]) / 0.05) for time in times] == list(range(len(times)))


def test_a_second_process_is_refused_and_the_first_goes_on(gateway_for, device, machine):
    gateway = gateway_for(pump_map(device)).start()
    second = run_command("run", "--config", gateway.map_path, "--state-dir", gateway.state_dir, status=2)
    assert "another edge-runtime is using" in second.stderr
    gateway.wait_frames(2)


@pytest.mark.parametrize(
    ("text", "message"),
    [("task: [", "map.yaml"), ("task: {classes: [a, b]}\nsensors: {s: {channels: [x]}}", "no sensor has a `source`")],
)
def test_a_map_that_cannot_run_is_refused_before_any_state_is_made(tmp_path, text, message):
    (tmp_path / "map.yaml").write_text(text)
    result = run_command("run", "--config", tmp_path / "map.yaml", "--state-dir", tmp_path / "state", status=2)
    assert message in result.stderr
    assert not (tmp_path / "state").exists()


def test_an_unknown_method_ends_the_run_and_leaves_the_state_directory_usable(gateway_for, device):
    gateway = gateway_for(pump_map(device, learner={"method": "old3s-x"})).launch()
    assert gateway.process.wait(60) == 2
    wait_until(lambda: "old3s-x" in gateway.log)
    assert gateway_for(pump_map(device)).start().stop() == 0


def test_acknowledged_labels_and_an_overlap_survive_a_kill_while_the_trainer_is_down(
    gateway_for, device, broker, machine, tmp_path
):
    (tmp_path / "fault").write_text("sigill")
    gateway = gateway_for(pump_map(device, broker)).start()
    began = gateway.wait_frames(8)["time"]
    machine.fitted.add("new")
    gateway.wait(lambda status: status["phase"] == "overlap")
    frames = gateway.wait_frames(5)["frames"]
    done = run_command("label", "worn", "--state-dir", gateway.state_dir)
    gateway.kill()
    given = to_time(done.stderr.split()[3].rstrip("."))
    assert stopped_status(gateway)["labels"] == 1

    (tmp_path / "fault").unlink()
    status = gateway.start().wait_frames(2)
    assert (status["phase"], status["generation"], status["labels"]) == ("overlap", 1, 1)
    kept = saved_frames(gateway)
    ((stamp, in_overlap, name, _),) = [frame for frame in kept if frame[2]]
    assert (in_overlap, name) == (True, "worn")
    assert -0.001 <= stamp - given <= 0.051
    before = [frame[0] for frame in kept if to_time(began) < frame[0] <= stamp]
    assert len(kept) > frames
    assert len(before) == round((stamp - before[0]) / 0.05) + 1
    assert [event["event"] for event in gateway.records("event")].count("overlap_started") == 1


@pytest.mark.slow
def test_labels_are_given_corrected_and_withdrawn_while_running_or_stopped(gateway_for, device, machine):
    gateway = gateway_for(pump_map(device)).start()
    gateway.wait_frames(12)
    stamps = [frame[0] for frame in saved_frames(gateway)]

    def label(*arguments, status=0):
        return run_command("label", *arguments, "--state-dir", gateway.state_dir, status=status).stderr

    label("ok", "--from", stamps[0], "--to", stamps[5])
    label("--withdraw", "--from", stamps[0], "--to", stamps[1])
    assert "did you mean 'worn'" in label("wron", status=2)
    assert "nothing was labelled" in label("ok", "--from", "-2h", "--to", "-1h", status=2)
    gateway.stop()
    assert "did you mean 'worn'" in label("wron", status=2)
    assert "is not running" in label("worn", "--from", stamps[4], "--to", stamps[7])
    assert "first frame" in label("ok")
    before = stopped_status(gateway)
    assert before["labels"] == 3

    assert gateway.start().wait_frames(4)["labels"] == 3
    names = [frame[2] for frame in saved_frames(gateway)]
    assert names[:9] == [None, None, "ok", "ok", "worn", "worn", "worn", "worn", None]
    assert names[before["frames"] :][:2] == ["ok", None]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ok"], "holds no state"),
        ([], "either a CLASS or --withdraw"),
        (["ok", "--to", "now"], "--to needs --from"),
        (["ok", "--from", "teatime"], "--from 'teatime' is not a time"),
    ],
)
def test_a_label_that_makes_no_sense_is_refused(tmp_path, arguments, message):
    assert message in run_command("label", *arguments, "--state-dir", tmp_path, status=2).stderr


def test_a_jump_of_the_wall_clock_kills_no_sensor_and_published_times_follow_it(gateway_for, device, machine):
    gateway = gateway_for(pump_map(device)).set_clock(0).start()
    machine.teach(gateway)
    began = to_time(gateway.wait_prediction("worn")["time"])
    for jump in (400 * 86400, -3600):
        gateway.set_clock(jump)
        status = gateway.wait_frames(3)
        for time in (status["prediction"]["time"], status["sensors"]["old"]["last_reading"]):
            assert 0 <= to_time(time) - jump - began < 600
        wait_until(lambda jump=jump: 0 <= to_time(gateway.records("prediction")[-1]["time"]) - jump - began < 600)

    # A span given by the corrected clock finds its frames, and a restart with the clock behind loses no order.
    machine.teach(gateway)
    gateway.stop()
    gateway.start().wait_frames(3)
    stamps = [frame[0] for frame in saved_frames(gateway)]
    assert stamps == sorted(stamps)
    assert stamps[-1] - stamps[0] < 600
    assert gateway.status()["rejects"] == {}
    assert [event["event"] for event in gateway.records("event") if "sensor" in event] == ["sensor_online"]
