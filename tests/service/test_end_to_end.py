"""A sensor is replaced under the installed command, with a real broker and port."""

import csv
import json

import pytest

from benchmarks import faults, soak
from tests.support import run_command, wait_until
from tests.support.gateway import LEVELS, learned_frames, pump_map

LIVENESS = {"sensor_online", "sensor_dead", "sensor_back", "overlap_started", "generation_changed", "outage"}


@pytest.mark.torch
def test_an_unlabelled_mqtt_sensor_takes_over_from_a_labelled_serial_one(gateway_for, device, broker, machine):
    heard = broker.subscribe("pump/#")
    sensor_map = pump_map(device, broker, task={"every": "20ms"}, sensors={"old": {"timeout": "2s"}})
    gateway = gateway_for({**sensor_map, "learner": {"cpu_budget": 1}}, standin=False).start()
    gateway.wait(lambda status: status["sources"]["plant"]["connected"])

    def predicted(count):
        start = len(heard.texts("/prediction"))
        wait_until(lambda: len(heard.texts("/prediction")) >= start + count)
        return heard.json("/prediction")[start:]

    def follows_the_machine(frames):
        for machine.condition in LEVELS:
            wait_until(lambda: predicted(1)[-1]["prediction"] == machine.condition, machine.condition)
            answers = predicted(frames)
            assert {answer["prediction"] for answer in answers} == {machine.condition}, answers
        return answers[-1]

    for machine.condition in LEVELS:
        first = gateway.wait_frames(10)["time"]
        last = gateway.wait_frames(40)["time"]
        broker.publish("pump/label", {"label": machine.condition, "from": first, "to": last})
    gateway.wait(lambda status: status["model_version"])
    gateway.wait_trained()
    assert follows_the_machine(10)["phase"] == "steady"

    machine.fitted.add("new")
    for _ in range(3):
        assert follows_the_machine(30)["phase"] == "overlap"
    machine.fitted.remove("old")
    gateway.wait(lambda status: status["generation"] == 2)
    gateway.wait_trained()  # The overlap took seconds, and on a busy machine the trainer is still at it.
    last = follows_the_machine(30)

    assert (last["generation"], last["phase"], gateway.status()["labels"]) == (2, "steady", 2)
    assert [(event["event"], event.get("sensor")) for event in heard.json("/event") if event["event"] in LIVENESS] == [
        ("sensor_online", "old"),
        ("sensor_online", "new"),
        ("overlap_started", "new"),
        ("sensor_dead", "old"),
        ("generation_changed", None),
    ]
    assert gateway.stop() == 0


@pytest.mark.parametrize("task", [{"window": "200ms"}, {"every": "message"}], ids=["windows", "messages"])
def test_a_recording_replays_to_the_same_frames_and_events(gateway_for, device, broker, machine, tmp_path, task):
    sensors = {"old": {"timeout": "300ms"}, "new": {"timeout": "300ms"}}
    gateway = gateway_for(pump_map(device, broker, task=task, sensors=sensors)).start()
    machine.teach(gateway)
    machine.fitted.add("new")
    gateway.wait(lambda status: status["phase"] == "overlap")
    gateway.stop()
    gateway.start().wait_frames(4)
    machine.fitted.remove("old")
    gateway.wait(lambda status: status["generation"] == 2)
    machine.fitted.clear()
    gateway.wait(lambda status: status["outage"])
    gateway.wait_trainer()
    gateway.stop()

    out, events, replayed = tmp_path / "out.csv", tmp_path / "events.jsonl", tmp_path / "replayed"
    arguments = ["--config", gateway.map_path, "--out", out, "--events", events, "--state-dir", replayed]
    live = gateway.records("event")
    run_command("replay", gateway.state_dir, *arguments, env=gateway.env)
    again = map(json.loads, events.read_text().splitlines())
    assert [e for e in again if e["event"] in LIVENESS] == [e for e in live if e["event"] in LIVENESS]
    assert {event["event"] for event in live} >= LIVENESS - {"sensor_back"}
    assert learned_frames(replayed) == learned_frames(gateway.state_dir)
    assert len(list(csv.DictReader(out.read_text().splitlines()))) > 10


@pytest.mark.slow
def test_a_short_fault_run_loses_nothing(tmp_path):
    with faults.taught_plant(tmp_path, seed=1, standin=True) as plant:
        results = faults.kills(plant, 3, 1.0), faults.unplugs(plant, 2, 0.3), faults.broker_restarts(plant, 2, 0.3)
    assert [(result["faults"], faults.is_clean(result)) for result in results] == [(3, True), (2, True), (2, True)]
    assert results[0]["labels_acknowledged"] > 0


def test_a_short_soak_goes_through_its_generations_in_flat_memory(tmp_path):
    # The overlaps last by the clock, so on a fast machine their frames alone would fill a smaller journal.
    result = soak.soak(tmp_path, frames=3000, generations=3, swaps=6, timeout=0.5, standin=True, journal="12MB")
    assert result["generations"] == 3
    assert result["swaps"] >= 6
    assert (result["refused_models"], result["trainer_restarts"], result["frames_not_learned"]) == (0, 0, 0)
    # A run this short is still filling its bounded buffers, which take about 12 MB with the ledger's.
    assert result["megabytes_most"]["serving"] < result["megabytes_warm"]["serving"] + 16 < 80
