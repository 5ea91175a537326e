"""A running service on a real broker, seen as Home Assistant sees it."""

import json
import signal
from itertools import pairwise
from pathlib import Path

import jinja2
import jsonschema

from edge_runtime.outputs.discovery import Topics, discovery, state
from tests.support import wait_until
from tests.support.gateway import pump_map

SCHEMA = json.loads(Path(__file__).with_name("home_assistant.schema.json").read_text())
OUTPUT = {"type": "homeassistant", "source": "plant", "topic": "pump"}

WHOLE = {"missing_channels": {}, "indistinguishable": [], "alarms": [], "condition": {"level": "ok"}}
WHOLE |= {"also_predicts": [], "episodes": [], "limits": [], "baseline": None, "silent_until": None}


def render(entry, payload):
    return jinja2.Template(entry["value_template"], undefined=jinja2.StrictUndefined).render(value_json=payload)


def entities(config, payload):
    jsonschema.validate(config, SCHEMA)
    return {each["name"]: render(each, payload) for each in config["components"].values() if "value_template" in each}


class Home:
    def __init__(self, broker):
        self.heard = broker.subscribe("#")

    def newest(self, topic):
        return wait_until(lambda: self.heard.json(topic), topic)[-1]

    @property
    def config(self):
        return self.newest("/config")

    def shown(self):
        return entities(self.config, self.newest(self.config["state_topic"]))

    def available(self):
        [entry] = self.config["availability"]
        return render(entry, self.newest(entry["topic"]))


def test_the_device_shows_predictions_takes_labels_and_goes_offline(gateway_for, device, broker, machine):
    sensor_map, home = pump_map(device, broker), Home(broker)
    broker.publish("pump/homeassistant/label", "ok", retain=True)
    gateway = gateway_for({**sensor_map, "outputs": [OUTPUT, *sensor_map["outputs"]]}).start()
    machine.teach(gateway)
    shown = wait_until(lambda: (each := home.shown())["Level"] == "alarm" and each)
    assert 50 < int(shown.pop("Confidence")) <= 100
    assert shown == {
        **{"Prediction": "worn", "Label": "None", "Phase": "steady", "Generation": "1", "Problem": "OFF"},
        **{"Handover ready": "OFF", "Handover agreement": "None", "Unproven classes": "-", "Sensors to unplug": "-"},
        **{"Novelty": "None", "Unfamiliar": "None", "Limit exceeded": "OFF", "Silenced": "OFF"},
        **{"old": "ON", "new": "None", "Baseline learned": "None", "Reason": "-"},
        **{"Level": "alarm", "Alarm": "Alarm 1: worn, not acknowledged.", "Unacknowledged alarm": "ON"},
        "Acknowledge with a note": "",
    }
    assert (home.available(), gateway.status()["labels"]) == ("online", 2)

    components = home.config["components"]
    topic, note = components["note"]["command_topic"], 'the "left" one'
    broker.publish(topic, jinja2.Template(components["note"]["command_template"]).render(value=note))
    wait_until(lambda: home.shown()["Acknowledge with a note"] == note)
    assert home.shown()["Unacknowledged alarm"] == "OFF"
    broker.publish(topic, components["shelve"]["payload_press"])
    wait_until(lambda: "shelved until" in home.shown()["Alarm"] and home.shown()["Level"] == "attention")

    selector = home.config["components"]["label"]
    assert selector["options"] == ["ok", "worn"]
    broker.publish(selector["command_topic"], "worn")
    broker.publish(selector["command_topic"], b"\xffnonsense")
    wait_until(lambda: any(each["label"] == "worn" for each in home.heard.json("/state")))
    status = gateway.wait(lambda status: status["outputs"]["homeassistant"]["dropped"] == 1)
    assert status["labels"] == 3
    wait_until(lambda: home.shown()["Label"] == "None")

    announced = len(home.heard.json("/config"))
    broker.publish("homeassistant/status", "online")
    wait_until(lambda: len(home.heard.json("/config")) > announced)
    newcomer = broker.subscribe("homeassistant/device/+/config")
    assert wait_until(lambda: newcomer.messages)[0].retain
    gateway.kill()
    wait_until(lambda: home.available() == "offline")


def test_alone_it_has_a_will_of_its_own_and_removes_a_sensor_that_left_the_map(gateway_for, device, broker):
    sensor_map, home = pump_map(device, broker, outputs=[OUTPUT]), Home(broker)
    gateway = gateway_for(sensor_map).start()
    assert (home.available(), "new" in home.shown()) == ("online", True)
    [key] = [key for key, each in home.config["components"].items() if each["name"] == "new"]
    gateway.kill()
    wait_until(lambda: home.available() == "offline")

    del sensor_map["sensors"]["new"]
    gateway_for(sensor_map).start()
    wait_until(
        lambda: {"platform": "binary_sensor"} in [each["components"].get(key) for each in home.heard.json("/config")]
    )
    wait_until(lambda: key not in home.config["components"] and home.available() == "online")
    assert "new" not in home.shown()


def test_names_never_reach_a_template_and_the_handover_shows():
    names = ["{{ 7*7 }}", "a b", "a_b", "温度"]
    status = {
        **{"task": "{% x %}", "classes": ["{{ 1 }}", "unknown"], "phase": "overlap", "generation": 2, "outage": False},
        **WHOLE,
        "sensors": {name: {"state": "dead" if name == "a b" else "online"} for name in names},
        "handover": {"ready": True, "unplug": names[:2], "agreement": 0.914, "classes": {}},
        "learner": {},
        "problems": {"state": "the disk is full"},
        **{"current": {"prediction": "{{ 1 }}", "confidence": 0.5, "novelty": 0.2, "reason": "held"}, "valid_for": 40},
    }
    config = discovery("device", Topics("s", "l", "k", "a"), status)
    shown = entities(config, state(status, None))
    assert [shown[name] for name in names] == ["ON", "OFF", "ON", "ON"]
    assert [shown[name] for name in ("Prediction", "Handover ready", "Handover agreement", "Problem")] == [
        "{{ 1 }}",
        "ON",
        "91",
        "ON",
    ]
    assert (shown["Sensors to unplug"], shown["Reason"]) == (
        "{{ 7*7 }}, a b",
        "The map's task.hold keeps the last answer.",
    )
    assert len({each["unique_id"] for each in config["components"].values()}) == len(config["components"])


def test_unproven_classes_show_in_an_overlap_and_after_it():
    classes = {"ok": {"state": "ready"}, "worn": {"state": "weak"}, "dry": {"state": "untested"}}
    status = {"phase": "overlap", "generation": 1, "outage": False, "sensors": {}, "problems": {}, "current": None}
    status |= WHOLE
    verdict, learner = {"ready": True, "unplug": ["a"], "agreement": 0.9, "classes": classes}, {"untested": ["dry"]}
    shown = [
        state({**status, "handover": handover, "learner": report}, None)["unproven"]
        for handover, report in [(verdict, learner), (None, learner), (None, {})]
    ]
    assert shown == ["worn, dry", "dry", "-"]


def test_no_state_outlives_a_gateway_that_died_with_its_broker(gateway_for, device, broker, machine):
    broker.publish("pump/homeassistant/state", {"prediction": "ok"}, retain=True)  # as an earlier version left it
    heard = broker.subscribe("pump/homeassistant/state")
    gateway = gateway_for(pump_map(device, broker, outputs=[OUTPUT], service={"status_every": "1s"})).start()
    wait_until(lambda: any(one == other != "" for one, other in pairwise(heard.texts())), "a repeated state", 20)
    gateway.process.send_signal(signal.SIGSTOP)  # It sets off no will, as when the broker dies with it.

    later = broker.subscribe("#")
    broker.publish("end", "of what was retained")
    wait_until(lambda: later.texts("end"))
    assert [each for each in later.messages if each.retain and each.topic.endswith("/state")] == []
    components = later.json("/config")[-1]["components"].values()
    assert {each.get("expire_after") for each in components if "command_topic" not in each} == {13}


def test_missing_readings_are_a_problem_in_an_overlap_too():
    status = {"phase": "overlap", "generation": 1, "outage": False, "sensors": {}, "problems": {}, "current": None}
    status |= WHOLE | {"handover": None, "learner": {}}
    changes = {}, {"missing_channels": {"pump": ["vib"]}}, {"indistinguishable": ["ok"]}
    assert [state(status | change, None)["problem"] for change in changes] == ["OFF", "ON", "ON"]


def test_a_late_will_of_an_earlier_run_does_not_leave_it_unavailable(gateway_for, device, broker):
    home = Home(broker)
    gateway_for(pump_map(device, broker, outputs=[OUTPUT], service={"status_every": "1s"})).start()
    assert home.available() == "online"
    broker.publish("pump/homeassistant/status", {"status": "offline"}, retain=True)
    wait_until(lambda: {"status": "offline"} in home.heard.json("/status") and home.available() == "online")


def test_a_refused_subscription_is_a_problem_of_the_service(gateway_for, device, broker_with):
    broker = broker_with(guarded=True)
    broker.allow("new", "pump/label")
    gateway = gateway_for(pump_map(device, broker, outputs=[OUTPUT])).start()
    problems = gateway.wait(lambda status: "sources" in status["problems"])["problems"]
    assert "the broker refuses the subscription to homeassistant/device/" in problems["sources"]
