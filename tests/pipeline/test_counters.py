"""A counter is used by its rate, and an angle by its direction."""

import numpy as np
import pytest

from edge_runtime.link import Declaration
from edge_runtime.pipeline.map_changes import outline
from edge_runtime.readings.derived import EARLY
from edge_runtime.sensor_map import SensorMap
from edge_runtime.store.state.encoding import decode, encode
from sensor_adapters.errors import InputError
from sensor_adapters.readings import Batch, Reading
from tests.pipeline.parts import Bench, frozen, make_map

NAN = np.nan


def bench(keys, name="x", **task):
    return Bench(make_map({"a": {"channels": {name: keys}}}, **task))


def play(run, values, name="x", start=0):
    return run.play(*[Reading(t, "a", {name: v}) for t, v in enumerate(values, start) if not np.isnan(v)])


def features(run):
    return [each for each in run.messages if isinstance(each, Declaration)][-1].sensors[0].features


def rates(values, **keys):
    return [frame.features["a"][0] for frame in play(bench({"counter": True, **keys}), values).frames]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (21e6 + np.cumsum([0, 0.05, 0.05, 0.2]), [NAN, 0.05, 0.05, 0.2]),
        ([900, 902, 0, 3, 6], [NAN, 2, 2, 3, 3]),
        ([65530, 65534, 2, 7], [NAN, 4, 4, 5]),
        ([900, 902, 0, 904, 906], [NAN, 2, 2, 2, 2]),
        ([0, 1, NAN, 3, NAN, NAN, NAN, NAN, 90, 92], [NAN, 1, 1, 1, 1, 1, NAN, 2]),
        ([5, 5, 5], [NAN, 0, 0]),
    ],
    ids=["precision", "reset", "wrap", "a zero at start-up", "gaps", "standing"],
)
def test_the_rate(values, expected):
    np.testing.assert_allclose(rates(values), expected, rtol=1e-6)


def test_a_declared_wrap_is_exact_and_a_reset_is_no_wrap():
    np.testing.assert_allclose(rates([65530, 65534, 3, 9], wrap=65536), [NAN, 4, 5, 6])
    np.testing.assert_allclose(rates([50000, 50004, 0, 6], wrap=65536), [NAN, 4, 4, 6])


def test_coarse_steps_and_a_seldom_updated_register_give_an_even_rate():
    np.testing.assert_allclose(rates(np.arange(100) // 8)[20:], 1 / 8)
    held = np.repeat(np.cumsum(np.random.default_rng(0).normal(2, 0.02, 12)), 10)[9:]
    np.testing.assert_allclose(rates(held)[22:], 0.2, rtol=0.05)


def test_a_stop_and_a_start_show_at_once():
    steps = np.random.default_rng(0).normal(1, 0.01, 60) * np.repeat([1, 0, 1], 20)
    np.testing.assert_allclose(rates(np.cumsum(steps))[1:], steps[1:], atol=0.02)


def test_an_angle_is_averaged_across_its_wrap():
    run = play(bench({"wrap": 360}, window="2s"), [359, 1])
    assert features(run) == ("a.x.sin", "a.x.cos", "a.x.angle_spread")
    np.testing.assert_allclose(run.frames[-1].features["a"], [0, 1, np.radians(1)], atol=2e-4)


@pytest.mark.parametrize("task", [{}, {"window": "3s"}])
@pytest.mark.parametrize("keys", [{}, {"counter": True}, {"wrap": 7}])
def test_batches_and_restarts_give_the_frames_of_single_readings(keys, task):
    values = np.floor(np.cumsum(np.random.default_rng(0).uniform(0, 2, 240))) % 150
    values[[30, 31, *range(200, 210)]] = NAN
    single, batched = play(bench(keys, **task), values), bench(keys, **task)
    for part in np.array_split(np.arange(240), 7):
        batched.pipeline.feed_batch(Batch(part.astype(float), (("a", "x"),), values[part, None]))
        state = decode(encode(batched.pipeline.state()), "state")
        batched.pipeline = type(batched.pipeline)(batched.sensor_map, batched, batched.records.append, batched.rejects)
        batched.pipeline.restore(state)
    batched.pipeline.advance(239)
    assert batched.transcript() == single.transcript()
    assert features(batched) == features(single)
    assert len(single.events("counter_found")) == (not keys)


def test_a_channel_that_proves_to_be_a_counter_gains_a_rate_and_keeps_its_total():
    run = play(bench({}, "energy"), 21e6 + 0.05 * np.arange(10), "energy")
    assert [(each.time, each.details) for each in run.events("counter_found")] == [
        (5, {"channels": ["energy"], "used": True})
    ]
    assert features(run) == ("a.energy", "a.energy.rate")
    np.testing.assert_allclose(run.frames[-1].features["a"], [21e6, 0.05], rtol=1e-6)
    run.pipeline.reload(bench({"counter": False}, "energy").sensor_map)
    assert features(run) == ("a.energy",)


@pytest.mark.parametrize(
    ("name", "keys", "values"),
    [
        ("temp", {}, np.r_[2000:2099]),
        ("x", {}, np.r_[0:99]),
        ("x", {"unit": "°C"}, np.r_[2000:2099]),
        ("x", {}, np.r_[2020:2060, 2059:2030:-1, 2030:2099]),
        ("energy", {"counter": False}, np.arange(99)),
    ],
)
def test_others_keep_their_features(name, keys, values):
    run = play(bench(keys, name), values.astype(float), name)
    assert (run.events("counter_found"), features(run)) == ([], (f"a.{name}",))


def test_a_late_proof_is_only_reported():
    run = play(bench({}), np.r_[np.zeros(EARLY), 0:60] + 5000)
    assert ([each.details["used"] for each in run.events("counter_found")], features(run)) == ([False], ("a.x",))


def test_a_model_of_totals_gets_no_rates(caplog):
    run = play(Bench(updates=[frozen()]), [1, 2])
    counting = bench({"counter": True}).sensor_map
    run.pipeline.reload(counting)
    assert [each.prediction for each in play(run, [3, 4], start=2).predictions] == ["high"] * 2 + ["unknown"] * 2
    assert "a.x is now used by its rate" in caplog.text
    assert SensorMap.model_validate(outline(counting)).sensors == counting.sensors


def test_a_counter_needs_a_timeout():
    with pytest.raises(InputError, match="a counter needs a timeout"):
        make_map({"a": {"channels": {"x": {"counter": True}}, "timeout": "never"}})


@pytest.mark.parametrize(
    ("values", "found"),
    [
        (np.cumsum(np.repeat([1.0, 2, 4, 1], 20)), True),
        (812 + np.cumsum(np.repeat([4.0, 0, 2, 4], 20)), True),
        (np.floor(1.5 * np.arange(200)), False),
        (np.round(80 - 60 * np.exp(-np.arange(200) / 90), 1), False),
    ],
    ids=["from zero", "with a stop", "a ramp in whole steps", "warming up"],
)
def test_a_small_total_with_no_name_is_a_counter_once_it_has_sped_up(values, found):
    assert ("a.x.rate" in features(play(bench({}), values))) == found
