"""With the real learner: a channel at full scale counts as missing, unless labels have shown that value."""

import pytest

from edge_runtime.status.event_text import event_text
from tests.trainer.machine import Machine
from tests.trainer.test_lost_channels import BLIND, LEVELS, SENSORS, answers, saying

pytestmark = pytest.mark.torch


def at(channel, value):
    return {"alter": {f"pump.{channel}": lambda _: value}}


def sensors(**keys):
    return {"pump": {**SENSORS["pump"], "channels": dict.fromkeys(SENSORS["pump"]["channels"]) | keys}}


def news(machine):
    return [(each.event, each.details) for each in machine.bench.events("channel_missing", "channel_back")]


@pytest.fixture(scope="module", params=[{}, {"rate": 4, "window": "3s"}], ids=["newest", "window"])
def commissioned(request):
    return Machine(LEVELS, SENSORS, **request.param).commission()


def restarted(machine, **keys):
    machine.run("ok", 10)
    machine.restart_without_trainer(sensors(**keys))
    return machine


@pytest.mark.parametrize(
    ("value", "keys"),
    [
        (32767, {}),
        (-2048, {}),
        (15999.5, {}),
        (80, {"range": [-5, 80]}),
        (1023 * 0.1 - 20, {"scale": 0.1, "offset": -20}),
    ],
)
def test_it_is_reported_and_left_out(commissioned, value, keys):
    machine = restarted(commissioned, rpm=keys)
    assert answers(machine, **at("rpm", value)) == saying(ok="unknown")
    assert machine.bench.pipeline.status()["missing_channels"] == {"pump": ["rpm"]}
    assert f"rpm at {value:.8g}" in event_text(machine.bench.events("channel_missing")[0])
    machine.run("ok", 5)
    stuck = {"channels": ["rpm"], "stuck_at": [pytest.approx(value)]}
    assert news(machine) == [("channel_missing", stuck), ("channel_back", {"channels": ["rpm"]})]


def test_what_only_it_showed_is_unknown_also_after_a_restart(commissioned):
    machine = restarted(commissioned)
    assert answers(machine, **at("vib", -32768)) == BLIND
    machine.restart_without_trainer(SENSORS)
    assert machine.run("worn", 3, **at("vib", -32768)) == ["unknown"] * 3


def test_rest_a_slow_approach_and_the_map_s_word_are_no_fault(commissioned):
    machine = restarted(commissioned, rpm={"rests": True})
    machine.run("ok", 8, **at("rpm", 32767))
    machine.run("ok", 8, **at("temp", 0))
    for value in (1021, 1022, *[1023] * 6):
        machine.run("ok", 1, **at("case", value))
    assert news(machine) == []


def test_a_value_that_is_no_known_limit_is_doubted_only_until_the_channel_has_left_it(commissioned):
    machine = restarted(commissioned)
    for _ in range(3):
        machine.run("ok", 6, **at("rpm", 500))
        machine.run("ok", 6)
    assert [event for event, _ in news(machine)] == ["channel_missing", "channel_back"]


def test_a_fault_that_saturates_the_sensor_is_known_once_it_has_been_labelled():
    machine = Machine(LEVELS, SENSORS, smooth=False)
    for name in ["ok", "hot", "worn"] * 2:
        machine.run(name, 60, labelled=True, **(at("vib", 4095) if name == "worn" else {}))
    assert set(machine.run("ok", 10)) == {"ok"}
    assert set(machine.run("worn", 10, **at("vib", 4095))) == {"worn"}
    assert not news(machine)


def test_labels_of_one_class_while_it_is_stuck_do_not_make_that_class_the_answer():
    machine = Machine(LEVELS, SENSORS).commission()
    machine.run("ok", 300, labelled=True, **at("vib", 32767))
    assert "ok" not in machine.run("worn", 20, **at("vib", 32767))


def test_a_limit_that_another_channel_has_visited_and_left_is_no_fault():
    machine = restarted(Machine(LEVELS, SENSORS).commission())
    for channel in ("rpm", "temp", "case"):
        machine.run("ok", 6, **at(channel, 500))
        machine.run("ok", 6)
    assert [details["channels"] for _, details in news(machine)] == [["rpm"], ["rpm"]]


@pytest.mark.parametrize("visitor", ["vib", "rpm"])
def test_a_stay_far_longer_than_a_visit_is_a_fault_also_after_a_restart(visitor):
    machine = restarted(Machine(LEVELS, SENSORS).commission())
    machine.run("ok", 6, **at(visitor, 500))
    machine = restarted(machine)
    machine.run("ok", 6, **at("vib", 500))
    assert news(machine) == []
    machine.run("ok", 30, **at("vib", 500))
    assert machine.run("worn", 3, **at("vib", 500)) == ["unknown"] * 3


def test_a_limit_just_past_the_learned_readings_takes_a_longer_stay(commissioned):
    machine = restarted(commissioned)
    machine.run("ok", 6, **at("vib", 15))
    machine.run("ok", 6)
    assert news(machine) == []
    machine.run("ok", 15, **at("vib", 16))
    assert news(machine) == [("channel_missing", {"channels": ["vib"], "stuck_at": [16]})]


@pytest.mark.parametrize("features", ["auto", ["spread", "kurtosis"]], ids=str)
def test_a_signal_that_goes_flat_does_not_pass_for_a_calm_one(features):
    fast = {"fan": {"channels": ["x"], "features": features}}
    machine = Machine({"ok": {"fan.x": 0}, "worn": {"fan.x": 0}}, fast, rate=40, window="1s")
    shaking = {"ok": {"fan.x": lambda x: 4096 + 10 * x}, "worn": {"fan.x": lambda x: 4096 + 40 * x}}
    for condition in ["ok", "worn"] * 3:
        machine.run(condition, 20, labelled=True, alter=shaking[condition])
    for value in (4100, 0, 32767, 0):
        assert machine.run("worn", 6, alter={"fan.x": lambda _, value=value: value}) == ["unknown"] * 6
        assert machine.run("worn", 4, alter=shaking["worn"])[2:] == ["worn"] * 2
    assert [name for name, _ in news(machine)] == ["channel_missing", "channel_back"] * 4


def test_a_signal_that_was_labelled_while_flat_may_rest():
    fast = {"fan": {"channels": ["x"], "features": "auto"}}
    machine = Machine({"ok": {"fan.x": 5}, "off": {"fan.x": 0}}, fast, rate=40, window="1s")
    rest = {"fan.x": lambda _: 0}
    for _ in range(3):
        machine.run("ok", 20, labelled=True)
        machine.run("off", 20, labelled=True, alter=rest)
    machine.run("ok", 5)
    assert machine.run("off", 8, alter=rest) == ["off"] * 8


@pytest.mark.parametrize("keys", [{"counter": True}, {"wrap": 360}], ids=["counter", "angle"])
def test_a_counter_or_an_angle_at_full_scale_is_stuck_too(commissioned, keys):
    machine = restarted(commissioned, rpm=keys)
    machine.run("ok", 8, **at("rpm", 1023 if "counter" in keys else 360))
    machine.run("ok", 8, **at("rpm", 65535))
    assert [details["stuck_at"] for _, details in news(machine) if "stuck_at" in details] == [[65535]]
