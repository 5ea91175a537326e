"""News that comes after thousands of frames in which there was none."""

import pytest

from tests.trainer.machine import Machine

pytestmark = [pytest.mark.torch, pytest.mark.slow]

LEVELS = {
    "ok": {"pump.x": 0, "pump.y": 0},
    "worn": {"pump.x": 3, "pump.y": 0},
    "bearing": {"pump.x": 0, "pump.y": 3},
}
SENSORS = {"pump": {"channels": ["x", "y"]}}


def test_a_rare_fault_is_learned_from_its_first_labels_while_ok_labels_stream_in():
    machine = Machine(LEVELS, SENSORS)
    for _ in range(3):
        machine.run("ok", 700, labelled=True)
        machine.run("worn", 60, labelled=True)
    version = machine.bench.pipeline.predictors.version
    while machine.bench.pipeline.predictors.version == version:  # so that the next round is far off
        machine.run("ok", 10, labelled=True)
    said = []
    for _ in range(5):
        said.append(machine.run("bearing", 3, labelled=True))
        machine.run("ok", 100, labelled=True)
    assert sum(spell.count("ok") for spell in said[2:]) <= 1
    assert said[-1].count("bearing") >= 2


def test_every_excursion_is_reported_as_drift_after_a_long_calm():
    machine = Machine({name: LEVELS[name] for name in ("ok", "worn")}, SENSORS).commission()
    machine.run("ok", 11_000)
    for _ in range(4):
        machine.run("ok", 200, alter={"pump.y": lambda value: value + 8})
        machine.run("ok", 600)
    assert len(machine.bench.events("drift")) == 4
