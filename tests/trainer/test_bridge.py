"""Which sensors count as twins, over many draws, and what their lines do."""

import numpy as np
import pytest
from scipy.signal import lfilter

pytest.importorskip("torch")
pytestmark = pytest.mark.torch

from trainer.bridge import twins  # noqa: E402
from trainer.interface import Sensor  # noqa: E402
from trainer.layout import Layout  # noqa: E402
from trainer.memory.store import Memory  # noqa: E402

FRAMES = 600


def lines(old, new, same_names=False, replaces=None):
    """Each is frames by channels."""
    memory, sides = Memory(), {"old": old, "new": new}
    memory.add_classes(["ok"])
    names = {n: tuple(f"{n}.{'c' if same_names else n}{k}" for k in range(v.shape[1])) for n, v in sides.items()}
    memory.change_layout(Layout([Sensor("old", names["old"]), Sensor("new", names["new"], replaces=replaces)]))
    for stamp in range(len(old)):
        memory.add(stamp, {name: values[stamp].astype(np.float32) for name, values in sides.items()}, True)
    memory.file()
    return twins.find(memory, {"new": 0}, ["old"])


def cycle(random, period):
    return 10 * np.sin(2 * np.pi * np.arange(FRAMES)[:, None] / period) + random.normal(size=(FRAMES, 1))


STRANGERS = {
    "noise": lambda random: random.normal(size=(FRAMES, 1)),
    "wandering": lambda random: random.normal(size=(FRAMES, 1)).cumsum(axis=0),
    "one day": lambda random: cycle(random, FRAMES),
    "five days": lambda random: cycle(random, FRAMES / 5),
    "a day in 24 frames": lambda random: cycle(random, 24),
    "a step at night": lambda random: 9.0 * (np.arange(FRAMES)[:, None] // 100 % 2) + random.normal(size=(FRAMES, 1)),
}


@pytest.mark.parametrize("kind", STRANGERS)
def test_sensors_that_share_no_more_than_a_cycle_are_no_twins(kind):
    for random in map(np.random.default_rng, range(25)):
        assert not any(line.trusted or line.proven for line in lines(*(STRANGERS[kind](random) for _ in range(2))))


def test_axes_are_matched_in_any_order_with_their_signs_and_units():
    random = np.random.default_rng(0)
    true = random.normal([1, 5, -3], 1, size=(FRAMES, 3))
    old, new = (true + random.normal(0, 0.3, true.shape) for _ in range(2))
    found = lines(old, new[:, [2, 0, 1]] * [-9.81, 1000, 1] + [0, 40, 0])
    assert all(line.proven for line in found)
    assert {(line.old, line.new): line.gain for line in found} == {
        ("old.old2", "new.new0"): pytest.approx(-9.81, rel=0.05),
        ("old.old0", "new.new1"): pytest.approx(1000, rel=0.05),
        ("old.old1", "new.new2"): pytest.approx(1, rel=0.05),
    }


def test_another_mixture_of_the_same_quantities_is_no_twin():
    random = np.random.default_rng(0)
    true, turn = random.normal(size=(FRAMES, 2)), np.array([[0.8, -0.6], [0.6, 0.8]])
    assert not any(line.trusted for line in lines(true, true @ turn + random.normal(0, 0.1, true.shape)))


def test_axes_that_follow_one_load_are_matched_by_their_own_noise_and_not_by_their_names():
    random = np.random.default_rng(0)
    true = random.normal(size=(FRAMES, 1)) + random.normal([10, 20, 30], 0.25, size=(FRAMES, 3))
    old, new = (true + random.normal(0, 0.03, true.shape) for _ in range(2))
    found = lines(old, new[:, [2, 0, 1]], same_names=True)
    assert {(line.old[-1], line.new[-1]) for line in found if line.proven} == {("2", "0"), ("0", "1"), ("1", "2")}


def test_axes_that_nothing_tells_apart_are_not_proven():
    random = np.random.default_rng(0)
    load = random.normal(size=(FRAMES, 1))
    old, new = (load + random.normal(0, 0.2, (FRAMES, 3)) for _ in range(2))
    assert not any(line.proven for line in lines(old, 100 * new + 500))


def wandering_load(random):
    return lfilter([0.6], [1, -0.8], random.normal(size=(FRAMES, 1)), axis=0)


@pytest.mark.parametrize("kind", ["frozen", "wandering"])
def test_the_map_s_word_proves_no_sensor_that_is_frozen_or_goes_its_own_way(kind):
    for random in map(np.random.default_rng, range(25)):
        old = 30 + (random.normal(0, 0.15, (FRAMES, 1)) if kind == "frozen" else wandering_load(random))
        new = 30 + (0 * old if kind == "frozen" else wandering_load(random))
        assert not any(line.proven for line in lines(old, new, same_names=True, replaces="old"))
