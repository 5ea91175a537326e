"""Several machines in one service, on one RS-485 bus and one broker."""

import json
import re
import signal
from itertools import pairwise
from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

from sensor_adapters.decoders.values import to_time
from tests.support import run_command, wait_until
from tests.support.browser import PHONE, expect, fits
from tests.support.gateway import LEVELS, Gateway, Machine, learned_frames, pump_map
from tests.support.site import Pump, bus_map

NAMES = ("pump1", "pump2", "pump3")


def on_the_bus(site, bus, names=NAMES):
    pumps, tasks = {}, {}
    for number, name in enumerate(names, len(bus.devices) + 1):
        pumps[name], tasks[name] = Pump(number), site.add(name, {"sensors": {"old": {"device_id": number}}})
        bus.devices[number] = pumps[name].old
    return pumps, tasks


def teach(pumps, tasks, frames=3):
    for condition in LEVELS:
        for pump in pumps.values():
            pump.condition = condition
        for task in tasks.values():
            task.wait(lambda status: status["frames"])
        last = list(tasks.values())[-1]
        span = {"from": to_time(last.wait_frames(5)["time"]), "to": to_time(last.wait_frames(frames)["time"])}
        for task in tasks.values():
            task.ask("label", label=condition, **span)
    for task in tasks.values():
        task.wait_prediction("worn")


def unbroken(task):
    times = [round(10 * to_time(each["time"])) for each in task.records("prediction")]
    return len(times) > 5 and all(later - earlier == 1 for earlier, later in pairwise(times))


def hang_up(site):
    site.process.send_signal(signal.SIGHUP)


def clean_sessions(broker):
    """The connections that tasks share. Those for their labels have sessions that are kept."""
    return len(re.findall(r" as edgeruntime\w+ \(p\d, c1", broker.log.read_text()))


@pytest.mark.slow
@pytest.mark.torch
def test_a_sensor_is_replaced_on_one_machine_while_the_others_predict_on(site_for, device, bus, broker):
    base = bus_map(device, broker)
    site = site_for(base, standin=False)
    pumps, tasks = on_the_bus(site, bus)
    site.start()
    teach(pumps, tasks, frames=60)
    for task in tasks.values():
        task.wait_trained()
    pumps["pump1"].condition = "ok"
    steady = {"pump1": "ok", "pump3": "worn"}
    since = to_time(tasks["pump1"].wait_prediction("ok")["time"])

    pump, task = pumps["pump2"], tasks["pump2"]
    bus.devices[12] = pump.new
    site.add("pump2", {"sensors": {"old": {"device_id": 2}, "new": {**base["sensors"]["old"], "device_id": 12}}})
    hang_up(site)
    task.wait(lambda status: status["phase"] == "overlap")
    for _ in range(20):
        for pump.condition in LEVELS:
            verdict = task.wait_frames(25)["handover"]
        if verdict["ready"]:
            break
    assert verdict["unplug"] == ["old"]
    del bus.devices[2]
    task.wait(lambda status: status["generation"] == 2)
    for pump.condition in LEVELS:
        assert task.wait_prediction(pump.condition)["labels"] == 2

    whole = site.status()["tasks"]
    assert len({each["trainer"]["pid"] for each in whole.values()}) == 1
    assert {source["connects"] for each in whole.values() for source in each["sources"].values()} == {1}
    assert clean_sessions(broker) == 1
    assert site.stop() == 0
    for name, condition in steady.items():
        said = {each["prediction"] for each in tasks[name].records("prediction") if to_time(each["time"]) > since}
        assert said - {"unknown"} == {condition}
        assert unbroken(tasks[name])
        assert "sensor_dead" not in [each["event"] for each in tasks[name].records("event")]
    assert "Traceback" not in site.log


@pytest.mark.slow
def test_machines_come_and_go_with_a_reload_and_each_is_shown_by_its_name(site_for, device, bus, broker, open_page):
    base = bus_map(device, broker)
    base["outputs"].append({"type": "homeassistant", "source": "plant", "topic": "plant/${task}"})
    site, heard = site_for(base), broker.subscribe("#")
    pumps, tasks = on_the_bus(site, bus, ["pump1", "<b>Pumpe ü 2"])
    site.add("pump4", "extends: _base.yaml\nsensors: {old: {device_idd: 4}}\n")
    site.start()
    teach(pumps, tasks)
    first, second = tasks.values()
    pumps["pump1"].condition = "ok"
    first.wait_prediction("ok")
    broker.publish("plant/pump1/label", "ok")
    assert first.wait(lambda status: status["labels"] == 3)
    assert second.status()["labels"] == 2

    def command(*arguments, **options):
        return run_command(*arguments, "--state-dir", site.state_dir, **options)

    first.wait(lambda status: status["condition"]["level"] == "ok")
    second.wait(lambda status: status["condition"]["level"] == "alarm")
    rows = command("status").stdout.splitlines()[1:4]
    assert [row.split("  ")[0] for row in rows] == [second.name, "pump4.yaml", "pump1"]
    assert "fault: worn" in rows[0]
    assert "pump4.yaml:2: sensors.old.device_idd: unknown key" in rows[1]
    assert "Give --task, with one of" in command("label", "ok", status=2).stderr
    assert len(json.loads(command("labels", "list", "--json", "--task", "pump1").stdout)) == 3

    url = first.status()["outputs"]["dashboard"]["url"].removesuffix("tasks/pump1/")
    with urlopen(f"{url}metrics") as answer:
        families = list(text_string_to_metric_families(answer.read().decode()))
    assert len({family.name for family in families}) == len(families)
    on = {(each.name, *each.labels.values()) for family in families for each in family.samples if each.value}
    assert {("edge_runtime_prediction", "ok", "pump1"), ("edge_runtime_prediction", "worn", second.name)} <= on
    [up] = [family.samples for family in families if family.name == "edge_runtime_task_up"]
    assert {each.labels["task"]: each.value for each in up} == {"pump1": 1, second.name: 1, "pump4.yaml": 0}

    page = open_page(url, **PHONE)
    expect(page.locator(".machine h3")).to_have_text([second.name, "pump4.yaml", "pump1"])
    assert fits(page)
    page.locator("a.machine").first.click()
    expect(page.locator("#task")).to_have_text(second.name)
    expect(page.locator("#now")).to_contain_text("worn")
    page.get_by_role("link", name="All machines").click()

    (site.maps / f"{second.name}.yaml").unlink()
    (site.maps / "pump4.yaml").unlink()
    _, added = on_the_bus(site, bus, ["pump3"])
    site.add("pump1", "task: [")
    hang_up(site)
    added["pump3"].wait(lambda status: status["frames"])
    expect(page.locator(".machine h3")).to_have_text(["pump3", "pump1"])
    assert "the old one stays in use" in first.wait(lambda status: status["problems"])["problems"]["map"]
    assert heard.json(f"plant/{second.name}/status")[-1]["status"] == "offline"
    assert json.loads(command("status", "--json", "--task", second.name).stdout)["labels"] == 2
    assert unbroken(first)

    gateway = first.status()["outputs"]["mqtt"]["gateway"]
    assert heard.json(gateway)[-1] == {"status": "online"}
    devices = {each["device"]["name"]: each for each in heard.json("/config")}
    assert [each["topic"] for each in devices["pump1"]["availability"]] == ["plant/pump1/status", gateway]
    assert devices["pump1"]["availability_mode"] == "all"
    assert clean_sessions(broker) == 1
    site.kill()
    wait_until(lambda: heard.json(gateway)[-1] == {"status": "offline"})
    expect(page.locator("#health")).to_have_text("Not connected")
    assert "Tasks: 2 blind." in command("status").stdout

    assert heard.json("plant/pump1/status")[-1]["status"] == "online"  # and its map is broken
    site.start()
    wait_until(lambda: heard.json(gateway)[-1] == {"status": "online"})
    assert heard.json("plant/pump1/status")[-1]["status"] == "offline"
    assert "pump1 does not run: " in command("status", "--task", "pump1").stderr


@pytest.mark.slow
def test_a_fault_in_one_task_leaves_the_others_predicting_and_learning(site_for, device, bus, broker):
    site = site_for(bus_map(device, broker))
    pumps, tasks = on_the_bus(site, bus, ["pump1", "pump2"])
    flooded = site.add("flooded", {"sensors": {"old": None, "v": {"source": "plant", "topic": "v", "channels": ["a"]}}})
    site.add("damaged", {"sensors": {"old": {"device_id": 9}}})
    (site.state_dir / "damaged").mkdir(parents=True)
    (site.state_dir / "damaged/journal").write_text("edge-runtime journal 999\n")
    site.add("newer", {"sensors": {"old": {"device_id": 8}}})
    (site.state_dir / "newer").mkdir()
    (journal := site.state_dir / "newer/journal").write_text("edge-runtime journal 999\n")
    site.start()
    teach(pumps, tasks)
    well, sick = tasks.values()
    failed = site.status()["failed"]
    assert "written by a newer" in failed["newer"]
    assert "cannot be the name" in failed["damaged.yaml"]

    for _ in range(100):
        broker.publish("v", {"a": [1] * 500}, qos=0)
    flooded.wait(lambda status: status["readings"] == 50_000)

    trainer = well.wait_trainer()["trainer"]["pid"]
    (fault := sick.state_dir / "fault").write_text("crash")
    sick.wait(lambda status: "told to crash" in status["problems"].get("trainer", ""))
    well.ask("label", label="worn")
    status = well.wait_trainer()
    assert (status["trainer"]["pid"], status["trainer"]["restarts"], status["problems"]) == (trainer, 0, {})

    fault.write_text("sigill")  # which ends the process
    wait_until(lambda: "[pump1] trainer: was ended by signal 4" in site.log)
    assert "while it worked for another task. Serving goes on, and it is started again in 0.5 s" in site.log
    version = well.status()["model_version"]
    well.ask("label", label="worn")
    well.wait(lambda status: status["model_version"] > version)

    fault.unlink()
    journal.unlink()
    hang_up(site)
    site.wait(lambda status: "newer" in status["tasks"])
    sick.wait_trainer()
    well.wait_trainer()
    assert site.stop() == 0
    assert all(map(unbroken, tasks.values()))
    labels = [[frame[2] for frame in learned_frames(task.state_dir) if frame[2]] for task in (well, sick)]
    assert labels[0] == [*labels[1], "worn", "worn"]


@pytest.mark.slow
def test_a_service_with_one_map_becomes_a_site_and_keeps_its_model(tmp_path, device):
    machine, gateway = Machine(device), Gateway(tmp_path, pump_map(device))
    try:
        machine.teach(gateway.start(), frames=2)
        gateway.wait_prediction("worn")
        gateway.stop()
        alone, gateway.map_path = gateway.map_path, tmp_path
        status = gateway.start().wait(lambda site: site["tasks"]["pump"]["current"])["tasks"]["pump"]
        assert (status["current"]["prediction"], status["labels"]) == ("worn", 2)
        gateway.stop()
        assert sorted(path.name for path in gateway.state_dir.iterdir()) == ["pump", "site.json"]
        gateway.map_path = alone
        assert gateway.start().status()["tasks"]["pump"]["labels"] == 2
        run_command("label", "worn", "--state-dir", gateway.state_dir)
    finally:
        machine.stop()
        gateway.kill()
