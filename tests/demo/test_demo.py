import csv
import json
import signal
import subprocess

import numpy as np
import pytest

from edge_runtime.demo.pump import CLASSES, SENSORS, simulate
from tests.support import COMMAND, free_port, run_command, wait_until


def test_the_pump_behaves_like_one():
    run = simulate(0)

    def mean(sensor, channel):
        column = run.readings[sensor][:, list(SENSORS[sensor].channels).index(channel)]
        return {name: np.nanmean(column[np.array(run.conditions) == name]) for name in CLASSES}

    current, hiss, envelope = mean("drive", "current"), mean("microphone", "hiss"), mean("vibration", "envelope")
    assert current["cavitation"] < current["normal"] < current["bearing"]
    assert hiss["normal"] < hiss["bearing"] < hiss["cavitation"]
    assert envelope["normal"] < envelope["cavitation"] < envelope["bearing"]


@pytest.mark.slow
@pytest.mark.torch
def test_the_model_outlives_three_sensors_with_labels_under_the_first_only(tmp_path):
    shown, folder = run_command("demo", cwd=tmp_path).stdout, tmp_path / "edge-runtime-demo"

    def read(name):
        return list(csv.DictReader((folder / name).read_text().splitlines()))

    assert not any(
        row["label"] and (row["spare.x"] or row["drive.current"] or row["microphone.hiss"]) for row in read("log.csv")
    )
    truth, predictions = {row["time"]: row["label"] for row in read("truth.csv")}, read("predictions.csv")
    for generation, sensor in (("2", "spare"), ("3", "drive"), ("4", "microphone")):
        right = [row["prediction"] == truth[row["time"]] for row in predictions if row["generation"] == generation]
        assert np.mean(right) > 0.85
        assert [generation, sensor, str(len(right)), f"{np.mean(right):.3f}"] in [
            line.split()[:4] for line in shown.splitlines()
        ]
    story = " ".join(shown.split())
    assert story.count("took over") == story.count("Safe to unplug") == 3
    assert "Faults that raised an alarm: 10 of 10. Alarms on a healthy pump: 0." in story
    assert story.index("Alarm 1: unfamiliar readings. vibration.envelope") < story.index("Alarm 1: bearing.")
    assert "not for: normal" not in story
    assert "spare can take over. Not tested, but carried over from the old sensor's history: bearing" in story
    run_command("check", folder / "map.yaml")


@pytest.mark.slow
@pytest.mark.torch
def test_the_live_demo_feeds_a_real_service_and_stops_it(tmp_path):
    def status():
        result = subprocess.run(
            [COMMAND, "status", "--json", "--state-dir", tmp_path / "live-state"], capture_output=True
        )
        return json.loads(result.stdout or "{}")

    arguments = [COMMAND, "demo", "--live", "--speed", "25", "--folder", tmp_path, "--port", str(port := free_port())]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as demo:
        try:
            assert any(f":{port}/" in line for line in demo.stdout)
            assert any("> Alarm 1: bearing" in line for line in demo.stdout)
            wait_until(lambda: status()["running"])
        finally:
            demo.send_signal(signal.SIGINT)
        assert "Faults that raised an alarm" in demo.communicate()[0]
    assert demo.returncode == 0
    stopped = status()
    assert (stopped["running"], stopped["sensors"]["vibration"]["role"]) == (False, "member")
    assert stopped["labels"] > 0
