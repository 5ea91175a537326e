"""What every method promises, checked on each entry of METHODS."""

import json
import pickle
from functools import cache

import numpy as np
import pytest

from tests.trainer.footprint import LEVEL, WIDE, growth_per_frame
from trainer.interface import ExportedPredictor, Frame, Options, Sensor, State
from trainer.methods import METHODS, create

CLASSES = ("idle", "busy", "broken")
OLD, NEW, SPARE = (
    Sensor("old", ("old.a", "old.b", "old.c")),
    Sensor("new", ("new.p", "new.q")),
    Sensor("spare", ("spare.x",)),
)
SENSORS = (OLD, NEW, SPARE)
MEANS = {  # of each class, in units that no method can take for granted
    "old": np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1]]) * [1, 50, 0.01] + [0, 1000, 0],
    "new": np.array([[0, 0], [-3, 0], [0, 200]]) + np.array([20, 0]),
    "spare": np.array([[0], [1], [2]]),
}
NOISE = {"old": np.array([1, 50, 0.01]), "new": np.array([3, 200]), "spare": np.array([1])}
JOINS, SWAP, END = 100, 200, 230
WITHOUT_TORCH = {"fobos", "olsf", "fesl", "fesl-sw", "fesl-ff"}
NO_BRIDGE = {"fobos", "olsf"}  # by their definition, they learn from labels alone

pytestmark = pytest.mark.parametrize(
    "method", [pytest.param(name, marks=() if name in WITHOUT_TORCH else pytest.mark.torch) for name in METHODS]
)


def reading(number, *sensors):
    """The class of frame `number`, and what these sensors say of it."""
    random = np.random.default_rng(number)
    kind = int(random.integers(len(CLASSES)))
    values = {name: MEANS[name][kind] + 0.1 * NOISE[name] * random.standard_normal(len(NOISE[name])) for name in MEANS}
    return CLASSES[kind], {name: values[name].astype(np.float32) for name in sensors}


def frame(number):
    """One replacement: the old sensor, then both, then the new one."""
    sensors = ["old"] * (number < SWAP) + ["new"] * (number >= JOINS)
    name, features = reading(number, *sensors)
    return name, Frame(float(number), features, 1 + (number >= SWAP), frozenset(sensors[1:]))


def learner_of(method, sensors=SENSORS, seed=0, effort=0.1):
    learner = create(method, Options(seed=seed, device="cpu", effort=effort))
    learner.declare(CLASSES, sensors)
    return learner


def catch_up(learner):
    while learner.learn():
        pass


def play(learner, numbers, labelled=range(JOINS), change=lambda frame: frame):
    for number in numbers:
        name, each = frame(number)
        learner.observe(change(each))
        if number in labelled:
            learner.label(name, number, number)
        catch_up(learner)
    return learner


def answers(learner, sensor):
    return np.array([learner.predict(reading(number, sensor)[1]) for number in range(1000, 1030)])


def accuracy(learner, sensor, classes=CLASSES):
    truth = [reading(number)[0] for number in range(1000, 1030)]
    return np.mean(np.array(classes)[answers(learner, sensor).argmax(axis=1)] == truth)


def restored(method, state, classes=CLASSES, sensors=SENSORS, effort=0.1):
    """Through what a file can hold."""
    assert all(array.dtype != object for array in state.arrays.values())
    learner = create(method, Options(device="cpu", effort=effort))
    learner.restore(State(pickle.loads(pickle.dumps(state.arrays)), json.loads(json.dumps(state.meta))))
    learner.declare(classes, sensors)
    return learner


@cache
def replacement(method):
    """A run with labels only before the overlap: its states along the way, and the learner at its end."""
    learner, states, start = learner_of(method, effort=0.3), {}, 0
    for stop in (JOINS, SWAP - 10, END):
        states[stop], start = play(learner, range(start, stop)).state(), stop
    return states, learner


def commissioned(method, **declaration):
    return restored(method, replacement(method)[0][JOINS], **declaration)


@cache
def first_answers(method):
    return answers(play(learner_of(method), range(24)), "old")


def test_it_has_no_answer_before_a_label(method):
    learner = learner_of(method)
    assert learner.predict(frame(0)[1].features) is None
    assert play(learner, range(10), labelled=()).predict(frame(0)[1].features) is None


def test_it_learns(method):
    learner = commissioned(method)
    probabilities = answers(learner, "old")
    assert (probabilities.shape, probabilities.dtype) == ((30, 3), np.float32)
    assert probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-4)
    assert accuracy(learner, "old") >= 0.95


def test_it_has_no_answer_for_sensors_it_has_never_seen(method):
    learner = commissioned(method)
    assert learner.predict(reading(0, "spare")[1]) is None
    assert learner.predict({}) is None
    assert learner.predict({"old": np.full(3, np.nan, np.float32)}) is None


def test_it_carries_on_with_new_sensors_when_the_old_vanish(method):
    _, learner = replacement(method)
    if method in NO_BRIDGE:
        learner = play(commissioned(method), range(JOINS, END), labelled=range(END))
    assert accuracy(learner, "new") >= 0.9


def test_labels_teach_a_sensor_that_had_no_overlap(method):
    learner = play(commissioned(method), range(SWAP, SWAP + 120), labelled=range(1000))
    assert accuracy(learner, "new") >= 0.9


def test_a_seed_fixes_the_result_whatever_the_order_of_sensors(method):
    def in_order(order):
        learner = learner_of(method, SENSORS[::order])
        for number in range(24):
            name, features = reading(number, *("old", "spare")[::order])
            learner.observe(Frame(number, features))
            learner.label(name, number, number)
            catch_up(learner)
        return answers(learner, "old")

    np.testing.assert_array_equal(in_order(1), in_order(-1))


def test_it_goes_on_from_its_state_exactly(method):
    states, learner = replacement(method)
    twin = play(restored(method, states[SWAP - 10], effort=0.3), range(SWAP - 10, END))
    np.testing.assert_array_equal(answers(twin, "new"), answers(learner, "new"))


def test_a_state_holds_what_is_still_to_be_learned(method):
    learner = learner_of(method)
    for number in range(24):
        learner.observe(frame(number)[1])
        learner.label(frame(number)[0], number, number)
    learner.learn(1)
    twin = restored(method, learner.state())
    catch_up(learner)
    catch_up(twin)
    np.testing.assert_array_equal(answers(twin, "old"), answers(learner, "old"))


def test_asking_and_repeating_change_nothing(method):
    learner = learner_of(method)
    for number in range(24):
        name, each = frame(number)
        learner.predict(each.features)
        learner.observe(each)
        each.features["old"][:] = 0  # the caller's array is the caller's
        learner.label(name, number, number)
        catch_up(learner)
        learner.label(name, number, number)
        learner.declare(CLASSES, SENSORS)
        json.dumps(learner.report())
        learner.latent_points()
        learner.take_updates()
        catch_up(learner)
    np.testing.assert_array_equal(answers(learner, "old"), first_answers(method))


def test_late_and_corrected_labels_are_learned(method):
    learner = play(learner_of(method, effort=0.5), range(JOINS), labelled=())
    learner.label("busy", 0, JOINS)
    assert [learner.label(frame(number)[0], number, number) for number in range(JOINS)] == [1] * JOINS
    catch_up(learner)
    assert accuracy(learner, "old") >= 0.9


def test_a_withdrawn_label_is_not_learned(method):
    learner = play(learner_of(method), range(20), labelled=())
    assert learner.label("busy", 0, 19) == 20
    assert learner.label(None, 0, 19) == 20
    assert play(learner, range(20, 60), labelled=()).predict(frame(0)[1].features) is None


def test_a_label_counts_its_frames_and_needs_a_declared_class(method):
    learner = play(learner_of(method), range(10), labelled=())
    assert [learner.label("idle", *span) for span in [(2, 4), (4.2, 4.8), (-5, 0), (10, 99)]] == [3, 0, 1, 0]
    with pytest.raises(ValueError, match="'flying' is not one of the classes: idle, busy, broken"):
        learner.label("flying", 0, 0)


def test_a_new_declaration_keeps_what_still_applies(method):
    classes = ("jammed", "broken", "idle", "busy")
    learner = commissioned(method, classes=classes, sensors=(Sensor("a", ("a.x",)), OLD))
    catch_up(learner)
    assert answers(learner, "old").shape == (30, 4)
    assert accuracy(learner, "old", classes) >= 0.9


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_gaps_and_spikes_cost_only_their_frames(method):
    def damaged(each):
        each.features["old"][int(each.stamp) % 3] *= {18: 1e30, 19: np.nan, 37: -1e9, 38: np.nan, 80: 1e30}.get(
            each.stamp, 1
        )
        return each

    learner = play(learner_of(method, effort=0.3), range(JOINS), change=damaged)
    assert accuracy(learner, "old") >= 0.9
    assert np.isfinite(learner.predict({"old": np.array([3e38, np.nan, -3e38], np.float32)})).all()


def test_it_exports_if_it_says_so(method):
    _, learner = replacement(method)
    assert any(isinstance(update, ExportedPredictor) for update in learner.take_updates()) == learner.exports


@pytest.mark.slow
def test_its_memory_levels_off(method):
    assert growth_per_frame(learner_of(method, [WIDE], effort=0.001), CLASSES) <= LEVEL
