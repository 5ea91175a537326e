"""With the real learner: the channels that lead to a prediction, and the spectrum of a moment."""

import numpy as np
import pytest

from tests.trainer.machine import Machine

pytestmark = pytest.mark.torch

WELL = {"pump.temp": 50, "pump.vib": 5, "drive.amps": 10}
LEVELS = {"ok": WELL, "worn": WELL | {"pump.vib": 11}, "hot": WELL | {"pump.temp": 60}}


def remembering(sensors, **how):
    machine = Machine(LEVELS, sensors, **how)
    machine.bench.pipeline.ledger.frames.history = 10**8
    return machine


def test_a_fault_is_put_down_to_its_own_channel_and_health_to_none():
    machine = remembering({"pump": {"channels": ["temp", "vib"]}, "drive": {"channels": ["amps"]}}).commission(30)
    named = {}
    for name in LEVELS:
        machine.run(name, 5)
        moment = machine.bench.pipeline.past().moment(machine.time, 0)
        named[moment["prediction"]] = [each["feature"] for each in moment["channels"]]
    assert named == {"ok": [], "worn": ["pump.vib"], "hot": ["pump.temp"]}
    machine.run("ok", 100)
    assert machine.bench.pipeline.past().moment(machine.time - 50, 53)["prediction"] == "hot"
    assert moment["channels"][0]["usual"] == pytest.approx([48.7, 51.3], abs=0.8)  # 1 to 4 spreads out


def test_the_spectrum_has_its_peak_at_the_tone():
    machine = remembering({"pump": {"channels": ["vib"], "features": "auto"}}, rate=64, window=1)
    steps = iter(range(10**6))
    tone = {"pump.vib": lambda value: value + 4 * np.sin(2 * np.pi * 21 * next(steps) / 64)}
    machine.run("ok", 8, alter=tone, without=["drive", "pump.temp"])
    [spectrum] = machine.bench.pipeline.past().moment(machine.time, 0)["spectra"]
    assert spectrum["hertz"][np.argmax(spectrum["decibels"])] == pytest.approx(21, abs=1.5)
