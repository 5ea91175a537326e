"""Declarations that take columns away, and others that bring them back."""

import json
from dataclasses import replace

import numpy as np
import pytest

from tests.trainer.plant import CLASSES, commissioned
from trainer.interface import State
from trainer.methods import create

pytestmark = [pytest.mark.torch, pytest.mark.slow]


def spell(plant, name, suffix=""):
    """Declares the sensor's features under other names, or under the usual ones."""
    features = tuple(f"{name}.{channel}{suffix}" for channel in "wxyz")
    plant.sensors = [replace(each, features=features) if each.name == name else each for each in plant.sensors]
    plant.declare(plant.classes)


def restart(plant):
    arrays, meta = plant.learner.state()
    plant.learner = create("old3s-l", plant.options)
    plant.learner.restore(State(arrays, json.loads(json.dumps(meta))))
    plant.declare(plant.classes)


def kept(plant):
    return {key: array for key, array in plant.learner.state().arrays.items() if key.startswith("memory/kept/")}


def test_taught_and_translated_frames_come_back_as_they_were():
    plant = commissioned()
    plant.swap("a", "b", conditions=["ok", "worn"])
    plant.run("b", 40)
    before = kept(plant)
    for name in "ab":
        spell(plant, name, ".mean")
    plant.run("b", 5)
    restart(plant)
    for name in "ab":
        spell(plant, name)
    np.testing.assert_equal(kept(plant), before)
    assert plant.learner.state().meta["model"]["teacher"]


def test_a_retired_sensor_that_returns_during_a_slip_is_known_after_it():
    plant = commissioned()
    plant.swap("a", "b")
    plant.swap("b", "c")
    plant.run("c", 40)
    spell(plant, "a", "?")
    plant.run("a", 10)
    plant.learner.rename("worn", "old")
    plant.classes = ["ok", "old", "dry"]
    spell(plant, "a")
    plant.run("a", 40)
    assert [plant.answer(plant.features("a", name)) for name in CLASSES] == plant.classes


def test_changes_without_end_take_bounded_memory():
    plant, sizes = commissioned(frames=30, effort=0.01), []
    for number in range(40):
        spell(plant, "a", f".{number}")
        plant.run("a", 6, labelled=True)
        sizes.append(len(plant.learner.state().arrays))
    assert sizes[-1] == sizes[20]


def test_a_learner_goes_on_when_generations_are_counted_anew():
    plant = commissioned()
    plant.generation = 5
    plant.swap("a", "b")
    plant.run("b", 5)
    plant.generation = 1
    plant.run("b", 100, labelled=True)
    roles = plant.learner.state().meta["parts"]["state"]["roles"]
    assert (roles["enrolled"], roles["absent"]) == ({}, {"a": 0})


def test_classes_stay_known_over_handovers_but_not_without_an_overlap():
    plant = commissioned(frames=90, names="abcd", effort=0.02, recipe={"translated": 0})
    for old, new in ("ab", "bc"):
        plant.swap(old, new, overlap=60, conditions=["ok"])
        plant.run(new, 35)
        assert set(plant.exported.known) == set(CLASSES)
    plant.run("d", 35, labelled=True, conditions=["ok"])
    assert plant.exported.known == ("ok",)
