import numpy as np
import pytest

from edge_runtime.features import statistics
from edge_runtime.features.extractor import OneByOne
from edge_runtime.features.statistics import STATISTICS
from edge_runtime.readings import window
from edge_runtime.readings.rate import RateWatch
from sensor_adapters.readings import Batch, Label, Reading
from tests.pipeline.parts import Bench, make_map, reports


def series(times, values, sensor_map):
    run = Bench(sensor_map)
    run.pipeline.feed_batch(Batch(np.array(times, float), (("a", "x"),), np.array(values, float)[:, None]))
    run.pipeline.advance(times[-1])
    return run


def named(frame):
    return dict(zip(STATISTICS, frame.features["a"].tolist(), strict=True))


def test_frames_run_from_the_first_multiple_to_the_last_with_the_newest_reading():
    run = series([0.5, 1.0, 1.2, 1.9, 3.5], [1, 2, 3, 4, 5], make_map())
    assert [(frame.stamp, *frame.features["a"]) for frame in run.frames] == [(1, 2), (2, 4), (3, 4)]


def test_a_period_of_a_tenth_never_slips():
    times = [float(f"{1767225600 + step // 10}.{step % 10}") for step in range(5000)]
    run = series(times, range(5000), make_map(every="0.1s", window="0.3s"))
    assert [frame.stamp for frame in run.frames] == times
    assert [named(frame)["min"] for frame in run.frames[2:]] == list(range(4998))


def test_a_channel_that_stops_goes_missing_while_its_sensor_lives():
    run = Bench(make_map({"a": {"channels": ["x", "y"]}})).play(Reading(0, "a", {"y": 5}), *reports("a", 1, 3))
    np.testing.assert_equal([frame.features["a"] for frame in run.frames], [[np.nan, 5], [1, 5], [1, 5], [1, np.nan]])


def test_a_window_holds_what_is_after_its_start_and_up_to_its_end():
    run = series([0, 0.5, 1, 2], [100, 1, 2, 6], make_map(window=2))
    summary = named(run.frames[-1])
    assert [summary[key] for key in ("mean", "spread", "min", "max")] == pytest.approx([3, (14 / 3) ** 0.5, 1, 6])
    assert run.messages[0].sensors[0].features == tuple(f"a.x.{name}" for name in STATISTICS)


@pytest.mark.parametrize("count", [128, 4096])
@pytest.mark.parametrize(
    ("share", "band"), [(1 / 16, "band1"), (3 / 16, "band2"), (6 / 16, "band3"), (12 / 16, "band4")]
)
def test_a_tone_falls_in_its_band(count, share, band):
    steps = np.arange(1, count + 1)
    run = series(steps / count, 9.8 + 2 * np.sin(np.pi * share * steps), make_map(window=1))
    bands = {key: value for key, value in named(run.frames[-1]).items() if key.startswith("band")}
    assert bands == pytest.approx(dict.fromkeys(bands, 0) | {band: 2**0.5}, abs=1e-5)


def test_a_long_window_is_exact_and_summarises_each_reading_about_once(monkeypatch):
    summarised, summarise = [], statistics.summarise
    monkeypatch.setattr(statistics, "summarise", lambda rows: summarised.append(rows.size) or summarise(rows))
    values = np.random.default_rng(0).normal(size=100_000).cumsum() + 1e6
    run = series(np.arange(1, 100_001) / 1000, values, make_map(window=50))
    for frame in run.frames[::7]:
        inside = values[max(round(frame.stamp - 50) * 1000, 0) : round(frame.stamp) * 1000]
        assert frame.features["a"][:4] == pytest.approx([inside.mean(), inside.std(), inside.min(), inside.max()])
    assert sum(summarised) < 2 * len(values)


@pytest.mark.parametrize("count", [7, 3000])
def test_a_constant_has_no_spread_at_all(count):
    run = series(np.arange(1, count + 1) / count, [0.1] * count, make_map(window=1))
    assert run.frames[-1].features["a"].tolist()[4:] == [0] * 4


def test_a_flood_fills_a_window_only_to_its_limit(monkeypatch):
    monkeypatch.setattr(window, "MOST_VALUES", 4000)
    run = series(np.arange(1, 5001) / 5000, range(5000), make_map(window=1))
    assert named(run.frames[-1])["min"] == 3000
    assert run.rejects.counts() == {"a": {"too many readings in one window": 1}}


def test_an_empty_window_is_missing_unless_silence_means_no_change():
    sensor_map = make_map({"a": {}, "b": {"timeout": "never"}}, window=1)
    frame = Bench(sensor_map).play(*reports("a", 0, 0), *reports("b", 0, 0, 4), until=2).frames[-1]
    assert np.isnan(frame.features["a"]).all()
    assert frame.features["b"].tolist() == [4, 0, 4, 4, 0, 0, 0, 0]


def test_an_array_keeps_its_cells():
    cells = {"x_0_0": 1, "x_0_1": 2, "x_1_0": 3, "x_1_1": 4}
    run = Bench(make_map({"a": {"shape": [2, 2]}}, window=5)).play(Reading(1, "a", cells))
    assert run.frames[0].features["a"].tolist() == [1, 2, 3, 4]
    assert run.messages[0].sensors[0].shape == (2, 2)


def test_each_message_makes_a_frame_and_keeps_its_label_even_within_one_second():
    run = Bench(make_map({"a": {}, "b": {}}, every="message"))
    labels = (Label(5, "low"), Label(5, "high"), Label(6, "low"))
    values = np.array([[1, 10], [2, 20], [3, np.nan]])
    run.pipeline.feed_batch(Batch(np.array([5, 5, 7.25]), (("a", "x"), ("b", "x")), values, labels))
    run.pipeline.advance(100)
    frames = [(frame.stamp, *frame.features["a"], *frame.features["b"]) for frame in run.frames]
    assert frames == [(5, 1, 10), (5.000001, 2, 20), (7.25, 3, 20)]
    assert [(each.time, each.label) for each in run.outcomes] == [(5, "low"), (5.000001, "high"), (7.25, "low")]


def test_a_late_reading_is_moved_up_and_says_so():
    run = Bench().play(*reports("a", 0, 2))
    assert run.pipeline.feed(Reading(1.5, "a", {"x": 9})).time == 2.000001
    assert run.pipeline.next_deadline() == 3


def test_bad_input_costs_only_itself():
    run = Bench(make_map({"a": {"channels": ["x", "y"]}}))
    run.play(Reading(1, "a", {"x": 2, "y": 1e300, "z": 1}), Reading(1, "nobody", {"x": 1}))
    np.testing.assert_equal(run.frames[0].features["a"], [2, np.nan])
    assert run.rejects.counts() == {
        "a": {"value out of range": 1, "channel not in the map": 1},
        "readings": {"sensor not in the map": 1},
    }


def test_dead_sensors_leave_no_readings_in_the_state():
    run = Bench(make_map({"a": {}, "b": {}}, window=1000)).play(*reports("a", 0, 500), *reports("b", 500, 510))
    windows = [
        len(array)
        for name, array in run.pipeline.state().arrays.items()
        if name.endswith("intakes/buffers/a/arrays/times")
    ]
    assert windows == [0]


def test_an_extractor_gets_the_window_s_readings_with_their_times():
    class Slope:
        def extract(self, samples):
            return np.float32([np.polyfit(samples.times / 1e6, samples.series[0], 1)[0], samples.first])

    buffer = window.Window(1, 2_000_000, OneByOne(Slope(), 2), holds=False, overflowed=pytest.fail, rate=RateWatch(2))
    buffer.extend(np.array([0, 1_200_000, 1_300_000, 3_000_000]), np.array([[50], [3.6], [3.9], [9]]), 0)
    assert buffer.frames(np.array([2_000_000, 3_000_000])).features[0].tolist() == pytest.approx([3, 1])


@pytest.mark.parametrize("batched", [False, True])
def test_decades_between_two_readings_are_not_filled_with_frames(batched):
    run, times = Bench(make_map({"a": {"timeout": "never"}})), [0.0, 1.8e9, 1.8e9 + 2]
    run.send = lambda message: run.messages.append(message) or len(run.messages) < 100 or pytest.fail("it fills them")
    if batched:
        run.pipeline.feed_batch(Batch(np.array(times), (("a", "x"),), np.ones((3, 1))))
    else:
        run.play(*[Reading(time, "a", {"x": 1}) for time in times])
    run.pipeline.advance(times[-1])
    assert [frame.stamp for frame in run.frames] == [0, 1.8e9, 1.8e9 + 1, 1.8e9 + 2]
    assert run.rejects.counts() == {"readings": {"a gap too long to fill with frames": 1}}


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(
    ("values", "refused"),
    [([1, 1e38, 1], 1), ([1, *[3.4e38] * 30], 30), ([3e38, -3e38, 0, 3e38], 0), ([0, 1e38, 2e38, 3e38, 1e38], 2)],
)
def test_a_value_near_the_end_of_float32_needs_company(values, refused, batched):
    run = Bench()
    if batched:
        run.pipeline.feed_batch(Batch(np.arange(len(values), dtype=float), (("a", "x"),), np.array([values]).T))
    else:
        run.play(*[Reading(time, "a", {"x": value}) for time, value in enumerate(values)])
    assert run.rejects.total == refused
