"""A jump of the readings is reported as a possible fault, and converted only on request and beyond doubt."""

import numpy as np
import pytest

from edge_runtime.status.event_text import event_text
from edge_runtime.store.migrations.predictor import migrate_predictor
from tests.pipeline.test_first_predictors import in_format_1
from tests.trainer.machine import Machine
from tests.trainer.plant import commissioned

pytestmark = [pytest.mark.torch, pytest.mark.slow]

LEVELS = {"ok": {"probe.temp": 50, "probe.rpm": 20}, "hot": {"probe.temp": 70, "probe.rpm": 20}}
SENSORS = {"probe": {"channels": ["temp", "rpm"]}}
CORRECTING = {"correct_units": True}


def temp(function):
    return {"alter": {"probe.temp": function}}


def fahrenheit(celsius):
    return 1.8 * celsius + 32


@pytest.mark.parametrize(
    ("fault", "learner"),
    [
        (lambda t: t + 45, {}),
        (lambda t: t + 45, CORRECTING),
        (lambda t: t + 40, CORRECTING),  # 1.8 times the level
        (lambda t: t + 72, CORRECTING),  # the level in °F
        (lambda t: fahrenheit(t) + 3, CORRECTING),
        (lambda t: 3.6 * t, CORRECTING),  # as a vibration may grow, noise and all
    ],
)
def test_a_fault_worse_than_any_that_was_labelled_is_never_converted_to_ok(fault, learner):
    machine = Machine(LEVELS, SENSORS, learner=learner).commission()
    assert "ok" not in machine.run("ok", 450, **temp(fault))
    (event,) = machine.bench.events("sensor_changed")
    assert (event.details["corrected"], event.details["changes"]) == (False, {})
    assert "may be a real fault" in event_text(event).split(". ")[0]
    assert machine.bench.events("drift")


@pytest.mark.parametrize("windowed", [{}, {"rate": 4, "window": "4s"}])
def test_the_report_has_what_to_write_into_the_map_for_the_channel(windowed):
    sensors = {"probe": {"channels": {"temp": {"scale": 0.1, "offset": -40}, "rpm": {}}}}
    machine = Machine(LEVELS, sensors, **windowed).commission()
    assert "ok" not in machine.run("ok", 140, **temp(fahrenheit))[5:]
    (event,) = machine.bench.events("sensor_changed")
    ((name, written),) = event.details["channels"].items()
    raw = (fahrenheit(np.array([0, 100])) + 40) / 0.1
    assert name == "temp"
    assert raw * written["scale"] + written["offset"] == pytest.approx([0, 100], abs=1e-3)
    assert "temp: {scale: 0.05555556, offset: -40" in event_text(event)


def test_a_plain_offset_is_offered_and_never_applied():
    plant = commissioned(frames=400, correct_units=True)
    plant.distortions["a"] = lambda values: values + 7
    plant.run("a", 140)
    (notice,) = plant.events("sensor_changed")
    assert not notice.details["corrected"]
    assert notice.details["channels"] == dict.fromkeys("wxyz", pytest.approx({"scale": 1, "offset": -7}, abs=0.3))


def test_nothing_is_offered_for_a_signal_that_is_gone():
    plant = commissioned(frames=400, correct_units=True)
    plant.distortions["a"] = lambda values: 0 * values
    plant.run("a", 200)
    assert [(each.details["corrected"], each.details["channels"]) for each in plant.events("sensor_changed")] == [
        (False, {})
    ]


def test_any_gain_is_offered_after_the_sensor_was_away():
    plant = commissioned("ab", frames=400, correct_units=True)
    plant.run("b", 40)
    plant.distortions["a"] = lambda values: 2.3 * values - 3
    plant.run("ab", 140)
    details = plant.events("sensor_changed")[0].details
    assert not details["corrected"]
    assert details["channels"]["x"]["scale"] == pytest.approx(1 / 2.3, rel=0.1)


@pytest.mark.parametrize(
    ("distortion", "gain"), [(fahrenheit, 1 / 1.8), (lambda v: 1000 * v, 1e-3), (lambda v: 25.4 * v, 1 / 25.4)]
)
def test_on_request_a_known_conversion_is_undone_and_so_is_the_way_back(distortion, gain):
    plant = commissioned(frames=400, correct_units=True)
    plant.distortions["a"] = distortion
    plant.run("a", 140)
    (notice,) = plant.events("sensor_changed")
    assert (notice.sensor, notice.details["corrected"]) == ("a", True)
    assert notice.details["changes"]["a.x"]["gain"] == pytest.approx(gain)
    assert plant.run("a", 340) > 0.95
    plant.distortions.clear()
    plant.run("a", 140)
    assert plant.run("a", 100) > 0.95


@pytest.mark.parametrize("windowed", [{}, {"rate": 4, "window": "4s"}])
def test_a_conversion_within_one_spell_is_undone_and_a_fault_after_it_is_not(windowed):
    machine = Machine(LEVELS, SENSORS, learner=CORRECTING, **windowed).commission()
    assert set(machine.run("ok", 200, **temp(fahrenheit))[-50:]) == {"ok"}
    assert "ok" not in machine.run("hot", 200, **temp(lambda t: fahrenheit(t + 25)))[5:]


def with_correction(state, gain, offset):
    affine, began = {"probe": {"probe.temp": [gain, offset]}}, {"probe": state.meta["memory"]["count"]}
    state.meta["parts"]["corrections"] = {"affine": affine, "began": began}
    state.meta["parts"]["published_at"] = None  # so that it makes a predictor at once
    return state


@pytest.mark.parametrize(
    ("gain", "offset", "learner", "stays"),
    [(1, -45.1, {}, False), (1, -45.1, CORRECTING, False), (1 / 1.8, 0, {}, False), (1 / 1.8, 0, CORRECTING, True)],
)
def test_a_saved_correction_ends_unless_it_is_known_and_wanted(gain, offset, learner, stays):
    before, machine = Machine(LEVELS, SENSORS).commission(), Machine(LEVELS, SENSORS, learner=learner)
    machine.learner.restore(with_correction(before.learner.state(), gain, offset))
    machine.time = before.time
    machine.bench.pipeline.advance(before.time)
    assert set(machine.run("ok", 20, **temp(lambda t: t + 40))) == {"ok" if stays else "hot"}
    assert [each.details.get("taken_back") for each in machine.bench.events("sensor_changed")] == [True] * (not stays)


def test_a_predictor_that_was_released_with_a_correction_built_in_is_served_without_it():
    from trainer.export import predictor

    machine = Machine(LEVELS, SENSORS).commission()
    ensemble, probe = machine.learner._state.model.ensemble(), np.float32([[50, 20], [70, 20]])
    exported = predictor.export(ensemble, ("ok", "hot"), probe, (np.float32([1, 1]), np.float32([-45, 0])))
    machine.bench.link = None
    machine.bench.updates.append(exported)
    assert machine.run("ok", 3, **temp(lambda t: t + 45))[-1] == "ok"
    machine.bench.pipeline.predictors.restore(migrate_predictor(in_format_1(exported)))
    assert machine.run("ok", 3, **temp(lambda t: t + 45)) + machine.run("ok", 1) == ["hot"] * 3 + ["ok"]
