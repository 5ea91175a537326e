"""A commissioned gateway's `features` change, and its labels stay."""

import random

import numpy as np
import pytest
import yaml

from edge_runtime.records import Prediction
from edge_runtime.sensor_map import parse_map
from sensor_adapters.readings import Reading
from tests.support.rig import Rig

pytestmark = [pytest.mark.torch, pytest.mark.slow]

RATE = 64
#: The amplitude and the frequency. The eight statistics tell `worn` from `ok`, but not `loose`.
TONES = {"ok": (1, 19), "worn": (3, 19), "loose": (1, 29)}


def make_map(features=None):
    sensors = {"vib": {"channels": ["x"], "timeout": 3, "features": features}}
    sensors["mic"] = {"channels": ["x"], "timeout": 3, "replaces": "vib"}
    task = {"classes": list(TONES), "window": 1, "settle": 5}
    return parse_map(yaml.safe_dump({"task": task, "learner": {"effort": 0.3}, "sensors": sensors}))


def spell(rig, name, count=30, label=False, sensors=("vib",)):
    """Returns the share of its frames that were predicted right."""
    began, (size, hertz), noise = rig.now, TONES[name], random.Random(rig.uptime)
    rig.records.clear()
    for _ in range(count * RATE):
        rig.uptime += 1 / RATE
        for sensor in sensors:
            value = size * np.sin(2 * np.pi * hertz * rig.uptime) + noise.gauss(0, 0.1)
            rig.engine.feed(Reading(rig.now, sensor, {"x": value}))
    rig.engine.advance()
    if label:
        rig.labels.give(name, began + 2, rig.now)
    return np.mean([each.prediction == name for each in rig.records if isinstance(each, Prediction)][3:] or [0])


@pytest.mark.parametrize("how", ["reload", "restart"])
def test_the_labelled_fault_is_still_found_and_the_new_features_find_another(tmp_path, how):
    rig = Rig(tmp_path, make_map())
    for name in ("ok", "worn", "ok"):
        spell(rig, name, label=True)
    if how == "reload":
        rig.reload(make_map("auto"))
    else:
        rig.save_learner()
        rig.kill().sensor_map = make_map("auto")
        rig.start()
    assert spell(rig, "ok", 60, label=True) > 0.9
    for name in ("loose", "ok", "loose"):
        spell(rig, name, label=True)
    rig.save_learner()
    rig.kill().start()
    assert [spell(rig, name) > 0.9 for name in ("worn", "loose", "ok")] == [True] * 3
    assert rig.learner_labels() == rig.ledger_labels()


def test_the_sensor_can_still_be_replaced_and_the_change_can_be_taken_back(tmp_path):
    rig = Rig(tmp_path, make_map())
    for name in ("ok", "worn", "ok"):
        spell(rig, name, label=True)
    for features in ("auto", None, "auto"):
        rig.reload(make_map(features))
        assert spell(rig, "ok") > 0.8  # The new features have few frames, and find some healthy ones unfamiliar.
        assert spell(rig, "worn") > 0.9
    for name in ("ok", "worn") * 3:
        spell(rig, name, sensors=("vib", "mic"))
    verdict = rig.engine.status()["handover"]
    assert (verdict["ready"], verdict["unplug"], verdict["keep"]) == (True, ["vib"], [])
    assert min(spell(rig, name, sensors=("mic",)) for name in ("worn", "ok", "worn")) > 0.9


def test_a_flat_line_is_noticed_while_the_earlier_features_teach(tmp_path):
    rig = Rig(tmp_path, make_map(["spread"]))
    for name in ("ok", "worn", "ok"):
        spell(rig, name, label=True)
    rig.reload(make_map(["kurtosis"]))
    for _ in range(3):
        spell(rig, "worn", 10)
        rig.records.clear()
        for _ in range(10 * RATE):
            rig.uptime += 1 / RATE
            rig.engine.feed(Reading(rig.now, "vib", {"x": 0.5}))
        assert {each.prediction for each in rig.records[-5:] if isinstance(each, Prediction)} == {"unknown"}
