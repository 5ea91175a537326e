"""A machine with many channels has only been healthy. Then come its first faults, which few of them show."""

import pytest

from sensor_adapters.readings import Label
from tests.trainer.machine import Machine

pytestmark = pytest.mark.torch


def machine_with(width, shown, **learner):
    """`shown` has each fault's readings, where they are not 0."""
    channels, sensors = [f"c{number}" for number in range(width)], ("motor", "housing", "pipe")
    healthy = {f"{sensor}.{channel}": 0 for sensor in sensors for channel in channels}
    levels = {"ok": healthy} | {name: healthy | changes for name, changes in shown.items()}
    return Machine(levels, {sensor: {"channels": channels} for sensor in sensors}, learner=learner)


def answers(width, faults, **learner):
    """For each condition, the predictions in a new spell of it. The faults were labelled late, all at once."""
    shown = {f"fault{n}": {f"motor.c{2 * n}": 3, f"motor.c{2 * n + 1}": 3} for n in range(faults)}
    machine = machine_with(width, shown, **learner)
    machine.run("ok", 300, labelled=True)
    spans = []
    for name in shown:
        spans.append((name, machine.time + 1, machine.time + 40))
        machine.run(name, 40)
        machine.run("ok", 10)
    machine.bench.play(*(Label(machine.time + 0.5, *span) for span in spans))
    machine.run("ok", 40)
    return {name: machine.run(name, 20) for name in machine.levels}


@pytest.mark.parametrize("widest_discriminant", [512, 0])
def test_a_few_steps_are_enough_for_classes_that_had_no_label_so_far(monkeypatch, widest_discriminant):
    monkeypatch.setattr("trainer.network.discriminant.MOST_FEATURES", widest_discriminant)
    for name, said in answers(12, faults=4, effort=0.3).items():
        assert said.count(name) >= 19


@pytest.mark.parametrize("width", [12, 40])
def test_a_fault_that_few_of_many_channels_show_is_not_called_ok(width):
    assert answers(width, faults=1, effort=1) == {"ok": ["ok"] * 20, "fault0": ["fault0"] * 20}


def test_the_weaker_signs_of_a_fault_count_beside_its_strongest():
    machine = machine_with(14, {"leak": {"motor.c0": 3} | {f"pipe.c{n}": 1 for n in range(4)}}, effort=1)
    for _ in range(3):
        machine.run("ok", 300, labelled=True)
        machine.run("leak", 60, labelled=True)
    machine.run("ok", 40)
    said = machine.run("leak", 200, alter={"motor.c0": lambda value: value - 3})
    assert said.count("leak") > 100
