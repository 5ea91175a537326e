"""A mistake that is served, that the saved learner never had, and that is taken back after a kill."""

import pytest

from edge_runtime.store.state import StateDir
from tests.teaching.pumps import START, Pump

pytestmark = pytest.mark.torch

TAUGHT = [("ok", 60), ("bearing", 20), ("ok", 40, None)]
SPELL = {"from": START + 121, "to": START + 320}


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    pump = Pump(StateDir(tmp_path_factory.mktemp("taught")))
    pump.play(TAUGHT, labelled=True)
    return pump


@pytest.mark.parametrize("way", ["undo", "withdraw", "correct"])
def test_the_predictor_with_the_mistake_does_not_stay(taught, tmp_path, way):
    pump = taught.copy(tmp_path / "state")
    if way == "correct":  # back to what the saved learner has
        pump.play([("bearing", 200), ("ok", 40, None)], labelled=True)
    saved = pump.state_dir.load("learner")
    if way != "correct":
        pump.play([("bearing", 200), ("ok", 40)])
    mistake = pump.ask("label", label="ok", **SPELL)
    assert pump.says("ok", "bearing") == ["unknown", "unknown"]  # the two are no longer told apart

    pump.state_dir.save("learner", saved)
    if way == "undo":
        pump.ask("undo", id=mistake["id"])
    else:
        pump.ask("label", label="bearing" if way == "correct" else None, **SPELL)
    assert pump.says("ok", "bearing") == ["ok", "bearing"]
