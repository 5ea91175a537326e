"""`status --mqtt`"""

import json
import threading
import time

import pytest

from edge_runtime.records import iso_time
from edge_runtime.status import census, fleet, inquiry
from edge_runtime.status.attention import LEVELS
from edge_runtime.status.fleet_table import INCOMPLETE
from edge_runtime.status.retained import to_retain
from sensor_adapters.decoders.values import to_time
from sensor_adapters.errors import InputError
from tests.support import free_port, run_command, wait_until
from tests.support.gateway import pump_map
from tests.support.statuses import known_states, status_of


@pytest.fixture(autouse=True)
def _short_listening(monkeypatch):
    monkeypatch.setattr(census, "LISTEN_FOR", 0.2)


def url_of(broker, topic=""):
    return f"mqtt://127.0.0.1:{broker.port}/{topic}"


def conditions(url):
    return {topic: each["condition"] for topic, each in fleet.find_gateways(url).items()}


def test_every_gateway_is_listed_and_other_devices_are_not(gateway_for, device, broker, machine, monkeypatch, capsys):
    gateway = gateway_for(pump_map(device, broker)).start()
    gateway.wait(lambda status: status["readings"] and status["sources"]["plant"]["connected"])
    for topic, payload in {
        "hall/fan/status": {"task": "fan\x1b[2J", "status": "offline", "running": False},
        "hall/odd/status": {"task": "odd", "status": "online", "running": True, "sensors": 3},
        "lamp/status": "online",
        "plug/status": {"status": "online"},
    }.items():
        broker.publish(topic, payload, retain=True)

    url = f"mqtt://127.0.0.1:{broker.port}"
    _, fan, odd, pump, _, count = (line.split() for line in run_command("status", "--mqtt", url).stdout.splitlines())
    assert fan[:4] == ["hall/fan", "fan?[2J", "-", "offline"]
    assert " ".join(odd).endswith("its status cannot be read")
    assert pump[:2] + pump[3:9] == ["pump", "pump", "online", "1", "of", "2", "1", "steady"]
    assert " ".join(count) == "3 machines: 0 alarm, 3 blind, 0 attention, 0 ok."

    fleet.show_fleet(f"{url}/hall", as_json=True)
    assert list(json.loads(capsys.readouterr().out)) == ["hall/fan", "hall/odd"]


def test_a_broker_that_is_away_is_an_error():
    result = run_command("status", "--mqtt", f"mqtt://me:secret@127.0.0.1:{free_port()}", status=2)
    assert "refused" in result.stderr
    assert "secret" not in result.stderr


def test_a_status_that_a_broker_kept_from_a_dead_gateway_is_stale(gateway_for, device, broker, machine):
    heard = broker.subscribe("pump/status")
    gateway_for(pump_map(device, broker)).start()
    status = wait_until(heard.json)[-1]
    assert not {"prediction", "current"} & set(status)
    old = {**status, "time": iso_time(time.time() - 60)}
    broker.publish("dead/status", old, retain=True)
    broker.publish("slow/status", {**old, "valid_for": 600}, retain=True)
    broker.publish("released/status", {key: old[key] for key in old if key != "valid_for"}, retain=True)

    found = fleet.find_gateways(f"mqtt://127.0.0.1:{broker.port}")
    assert {topic: (each["status"], each["running"]) for topic, each in found.items()} == {
        **dict.fromkeys(["dead", "released"], ("stale", False)),
        **dict.fromkeys(["pump", "slow"], ("online", True)),
    }
    assert "steady" not in fleet.fleet_text(found).splitlines()[1]


def test_each_machine_has_its_prediction_and_its_flag_with_the_worst_first(broker, capsys):
    states = known_states()
    for name, known in states.items():
        broker.publish(f"plant/{name}/status", to_retain(known.status), retain=True)
    fleet.show_fleet(url_of(broker), as_json=False)
    header, *rows, _, count = capsys.readouterr().out.splitlines()
    shown = {row.split()[0].removeprefix("plant/"): row[header.index("level") :] for row in rows}
    assert list(shown) == sorted(states, key=lambda name: (LEVELS.index(states[name].level), name))
    for name, (_, level, prediction, note) in states.items():
        assert shown[name].split()[:2] == [level, prediction or "-"]
        assert (note or "") in shown[name]
    assert count == "11 machines: 2 alarm, 4 blind, 4 attention, 1 ok."


@pytest.mark.slow
def test_a_running_gateway_shows_its_fault_until_it_is_killed(gateway_for, device, broker, machine):
    heard = broker.subscribe("pump/status")
    gateway = gateway_for(pump_map(device, broker, service={"status_every": "1s"})).start()
    machine.teach(gateway)
    wait_until(
        lambda: [conditions(url_of(broker))["pump"][key] for key in ("prediction", "level")] == ["worn", "alarm"]
    )
    status = heard.json()[-1]
    lapses = to_time(status["predicted"]["valid_until"])
    assert lapses == pytest.approx(to_time(status["time"]) + status["valid_for"], abs=1e-3)
    gateway.kill()
    wait_until(lambda: heard.json()[-1]["status"] == "offline")
    assert [conditions(url_of(broker))["pump"][key] for key in ("level", "prediction")] == ["blind", None]


def test_no_prediction_outlives_its_status_or_its_gateway(broker):
    well = to_retain(status_of())
    broker.publish("hall/old/status", well | {"time": iso_time(time.time() - 60)}, retain=True)
    for name in ("offline", "online", "absent"):
        outputs = {"mqtt": {"topic": f"hall/{name}", "gateway": f"edge-runtime/{name}/status"}}
        broker.publish(f"hall/{name}/status", well | {"outputs": outputs}, retain=True)
    for name in ("offline", "online"):
        broker.publish(f"edge-runtime/{name}/status", {"status": name}, retain=True)
    for topic in ("", "hall", "hall/+/status"):
        found = fleet.find_gateways(url_of(broker, topic))
        assert {name: (x["status"], x["condition"]["level"], bool(x["predicted"])) for name, x in found.items()} == {
            "hall/offline": ("offline", "blind", False),
            "hall/old": ("stale", "blind", False),
            "hall/absent": ("online", "attention", True),
            "hall/online": ("online", "ok", True),
        }
        assert [each["condition"]["prediction"] for each in found.values()] == [None, None, "ok", "ok"]


def test_a_prediction_that_is_heard_serves_for_an_earlier_release_but_no_retained_or_late_one_does(broker):
    fault, stop = status_of(3), threading.Event()
    later_keys = ("predicted", "healthy", "faults", "alarms", "condition")
    earlier = {key: value for key, value in to_retain(fault).items() if key not in later_keys}
    for name in ("quick", "rare"):
        broker.publish(f"{name}/status", earlier, retain=True)
    late = to_retain(status_of()) | {"time": iso_time(time.time() - 60)}
    broker.publish("rare/prediction", status_of()["current"], retain=True)

    def predict():
        while not stop.wait(0.01):
            broker.publish("tardy/status", late)
            broker.publish("quick/prediction", fault["current"])

    (thread := threading.Thread(target=predict)).start()
    try:
        found = wait_until(lambda: (x := conditions(url_of(broker)))["quick"]["prediction"] and "tardy" in x and x)
    finally:
        stop.set()
        thread.join()
    assert [(each["level"], each["prediction"]) for each in found.values()] == [
        ("alarm", "worn"),
        *[("blind", None)] * 2,
    ]


def test_odd_statuses_leave_a_plain_table_and_strict_json(broker, capsys):
    well = to_retain(status_of())
    for name, changes in {
        "text": {"task": "\ud800\n" + "x" * 9000, "predicted": well["predicted"] | {"prediction": "\x1b[2J"}},
        "endless": {"valid_for": float("inf"), "time": iso_time(0)},
        "numbers": {"generation": 10**400, "host": [1], "time": 5, "outputs": {"a": {"gateway": "#/+"}}},
        "forged": {"predicted": None, "current": well["predicted"], "condition": {"level": "ok"}},
        "deep": {"host": json.loads("[" * 500 + "]" * 500)},
    }.items():
        broker.publish(f"{name}/status", well | changes, retain=True)
    fleet.show_fleet(url_of(broker), as_json=False)
    lines = capsys.readouterr().out.splitlines()
    assert all(line.isprintable() and len(line) < 400 for line in lines)
    assert lines[-1] == "4 machines: 0 alarm, 3 blind, 1 attention, 0 ok."
    fleet.show_fleet(url_of(broker), as_json=True)
    assert len(json.loads(capsys.readouterr().out, parse_constant=pytest.fail)) == 4


def test_a_broker_that_allows_one_filter_is_read_and_one_that_allows_none_is_an_error(broker_with, monkeypatch):
    monkeypatch.setattr(inquiry, "QUIET", 0.2)
    broker = broker_with(guarded=True)
    broker.allow("hall/#")
    broker.publish("hall/pump/status", to_retain(status_of()), retain=True)
    found, complete = fleet.survey(url_of(broker, "hall"))
    assert (list(found), complete) == (["hall/pump"], True)
    with pytest.raises(InputError, match="refuses the subscription to #"):
        fleet.survey(url_of(broker))


def test_statuses_that_a_full_queue_drops_are_not_lost_silently(broker_with, monkeypatch, capsys):
    """With so short a queue, the broker drops what its socket does not take at once."""
    monkeypatch.setattr(inquiry, "QUIET", 0.5)
    broker = broker_with("max_queued_messages 5\nmax_inflight_bytes 100000\nmax_queued_bytes 100000")
    large = to_retain(status_of()) | {"host": "x" * 60_000}
    for number in range(200):
        broker.publish(f"hall/{number}/status", large, retain=True)
    fleet.show_fleet(url_of(broker), as_json=False)
    said = capsys.readouterr()
    assert ", and maybe more: " in said.out.splitlines()[-1]
    assert said.err.strip() == INCOMPLETE
    assert fleet.survey(url_of(broker, "hall/199")).complete


def test_a_broker_that_sends_nothing_retained_through_a_wildcard_is_not_trusted(broker, capsys):
    """As AWS IoT Core does. Only a status that is published meanwhile is heard."""
    fleet.show_fleet(url_of(broker), as_json=False)
    assert "may be incomplete" in capsys.readouterr().err
    stop = threading.Event()

    def publish():
        while not stop.wait(0.01):
            broker.publish("hall/pump/status", to_retain(status_of()))

    def listing():
        fleet.show_fleet(url_of(broker), as_json=False)
        return (said := capsys.readouterr()).out and said

    (thread := threading.Thread(target=publish)).start()
    try:
        said = wait_until(listing)
    finally:
        stop.set()
        thread.join()
    assert "1 machine, and maybe more: " in said.out
    assert "AWS IoT Core" in said.err
    assert fleet.survey(url_of(broker, "hall/fan/status")) == ({}, True)


def test_machines_of_one_level_are_listed_by_their_numbers(broker):
    topics, well = ["hall2/pump2", "hall2/Pump3", "hall2/pump10", "hall10/pump1"], to_retain(status_of())
    for topic in reversed(topics):
        broker.publish(f"{topic}/status", well, retain=True)
    assert list(conditions(url_of(broker))) == topics
