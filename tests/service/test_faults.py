"""The trainer, the disk, the broker and a sensor each fail, and predictions go on."""

import os
import resource
import signal
from itertools import pairwise

import pytest

from sensor_adapters.decoders.values import to_time
from tests.support import require_program, run_command, wait_until
from tests.support.gateway import learned_frames, processor_seconds, pump_map


def frame_numbers(predictions):
    return [round(to_time(prediction["time"]) / 0.05) for prediction in predictions]


def unbroken(numbers):
    return numbers == list(range(numbers[0], numbers[0] + len(numbers)))


@pytest.mark.slow
def test_a_failing_trainer_is_restarted_and_misses_nothing(gateway_for, device, machine, tmp_path):
    gateway = gateway_for(pump_map(device)).start()
    machine.teach(gateway, frames=2)
    faults = {
        "killed": "out of memory, perhaps. Serving goes on, and it is started again in 0.5 s",
        "crash": "RuntimeError: told to crash. Serving goes on, and it is started again in 1 s",
        "memory": "MemoryError",
        "hang": "gave no sign of life for 2 s",
    }
    for fault, message in faults.items():
        trainer = gateway.wait_trainer()["trainer"]["pid"]
        if fault == "hang":  # first, since a trainer that hung earlier would be given the old timeout
            gateway.reload(pump_map(device, service={"trainer_timeout": "2s"}))
            gateway.wait(lambda status, old=trainer: status["trainer"]["pid"] not in (old, None))
        (tmp_path / "fault").write_text(fault)
        if fault == "killed":
            os.kill(trainer, signal.SIGKILL)
        wait_until(lambda message=message: message in gateway.log, message)
        (tmp_path / "fault").unlink()
        machine.teach(gateway, frames=2)
        gateway.reload(pump_map(device))  # which cuts the pause short
    gateway.wait_trainer()
    gateway.wait(lambda status: status["trainer"]["restarts"] >= 4 and not status["problems"])
    assert gateway.stop() == 0

    frames = learned_frames(gateway.state_dir)
    assert unbroken([round(frame[0] / 0.05) for frame in frames])
    assert [b[2] for a, b in pairwise(frames) if b[2] and a[2] != b[2]] == ["ok", "worn"] * 5
    assert unbroken(frame_numbers(gateway.records("prediction")))


def test_a_slow_trainer_and_a_model_that_is_not_finite_disturb_nothing(gateway_for, device, machine, tmp_path):
    gateway = gateway_for(pump_map(device)).start()
    machine.teach(gateway, frames=2)
    version = gateway.wait_trainer()["model_version"]
    (tmp_path / "fault").write_text("nan")
    gateway.ask("label", label="worn")
    assert gateway.wait(lambda status: status["refused_models"])["model_version"] == version
    (tmp_path / "fault").write_text("slow")
    gateway.wait(lambda status: status["trainer"]["behind"] > 25)
    gateway.wait_prediction("worn")
    assert gateway.stop() == 0
    assert "stopping without waiting" not in gateway.log
    assert unbroken(frame_numbers(gateway.records("prediction")))


def test_a_trainer_with_endless_work_keeps_to_its_budget(gateway_for, device, machine, tmp_path):
    (tmp_path / "fault").write_text("busy")
    gateway = gateway_for(pump_map(device, learner={"cpu_budget": 0.01})).start()
    trainer = gateway.wait(lambda status: status["trainer"]["state"] == "training")["trainer"]["pid"]
    before, began = processor_seconds(trainer), gateway.status()["uptime"]
    lasted = gateway.wait_frames(30)["uptime"] - began
    assert processor_seconds(trainer) - before < 0.3 + 0.02 * lasted  # A busy machine can only make it less.


def test_with_a_full_disk_it_serves_says_so_and_catches_up(gateway_for, device, broker, machine):
    heard = broker.subscribe("pump/#")
    gateway = gateway_for(pump_map(device, broker)).start()
    machine.teach(gateway, frames=2)
    processes = gateway.process.pid, gateway.wait_trainer()["trainer"]["pid"]
    gateway.wait_prediction("worn")

    def limit_files(size):
        for pid in processes:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    limit_files(10)
    refusal = run_command("label", "worn", "--state-dir", gateway.state_dir, status=1)
    assert "would not survive a restart" in refusal.stderr
    with pytest.raises(OSError, match=r"history\.sqlite"):
        gateway.ask("save")
    failing = {"ledger", "state", "learner state", "recording", "files of output jsonl"}
    wait_until(lambda: set(heard.json("/status")[-1]["problems"]) == failing)
    machine.condition = "ok"
    wait_until(lambda: heard.json("/prediction")[-1]["prediction"] == "ok")

    limit_files(resource.RLIM_INFINITY)
    gateway.wait_trainer()
    gateway.wait(lambda status: not status["problems"])
    assert gateway.stop() == 0
    assert unbroken(frame_numbers(gateway.records("prediction")))
    assert gateway.log.count("ledger: cannot be written") == 1
    assert gateway.start().wait_prediction("ok")["labels"] == 3


def test_it_starts_from_a_read_only_disk_serves_and_says_so(gateway_for, device, broker, machine):
    gateway = gateway_for(pump_map(device, broker)).start()
    machine.teach(gateway, frames=2)
    gateway.wait_prediction("worn")
    gateway.stop()
    for path in [gateway.state_dir, *gateway.state_dir.rglob("*")]:
        path.chmod(path.stat().st_mode & ~0o222)
    heard = broker.subscribe("pump/#")
    machine.condition = "ok"
    # Root may write to anything, unless it is made to give that up.
    gateway.launch(*([require_program("setpriv"), "--bounding-set=-dac_override"] if os.getuid() == 0 else []))
    wait_until(lambda: [prediction["prediction"] for prediction in heard.json("/prediction")[-1:]] == ["ok"])
    wait_until(lambda: {"state", "recording", "control socket"} <= set(heard.json("/status")[-1].get("problems", ())))
    assert gateway.stop() == 0
    assert "Traceback" not in gateway.log


def test_predictions_wait_for_the_broker_over_a_restart_and_come_marked_as_late(gateway_for, device, broker, machine):
    gateway = gateway_for(pump_map(device, broker)).start()
    machine.teach(gateway, frames=2)
    gateway.wait_prediction("worn")
    broker.stop()
    away = gateway.wait(lambda status: not status["sources"]["plant"]["connected"])["time"]
    gateway.wait_frames(5)
    assert gateway.stop() == 0
    gateway.start().wait_frames(5)  # with the broker away from the start

    gateway.process.send_signal(signal.SIGSTOP)  # until someone is listening
    heard = broker.start().subscribe("pump/#")
    gateway.process.send_signal(signal.SIGCONT)
    first_current = min(frame_numbers(wait_until(lambda: heard.json("/prediction"))))
    missed = {n for n in frame_numbers(gateway.records("prediction")) if to_time(away) / 0.05 < n < first_current}
    wait_until(lambda: missed <= set(frame_numbers(heard.json("/late"))))
    assert len(missed) >= 10
    assert all(prediction["late"] is True for prediction in heard.json("/late"))
    assert not any("late" in prediction for prediction in heard.json("/prediction"))
    gateway.wait(lambda status: status["outputs"]["mqtt"]["spooled_bytes"] == 0)


def test_a_flood_and_a_megabyte_line_leave_the_other_sensor_alone(gateway_for, device, broker, machine):
    gateway = gateway_for(pump_map(device, broker, task={"settle": "1m"})).start()
    machine.teach(gateway, frames=2)
    gateway.wait_prediction("worn")
    gateway.wait(lambda status: status["sources"]["plant"]["connected"])
    broker.publish("new", "1" * 1_000_000)
    for _ in range(100):
        broker.publish("new", {"a": [15] * 300, "b": [3] * 300})
    status = gateway.wait(lambda status: status["sensors"]["new"]["readings"] == 30_000)
    assert list(status["rejects"]) == ["plant"]
    machine.condition = "ok"
    gateway.wait_prediction("ok")
    gateway.stop()
    assert unbroken(frame_numbers(gateway.records("prediction")))
    assert "sensor_dead" not in gateway.log
