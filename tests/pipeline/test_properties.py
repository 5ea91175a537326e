"""Random logs, against plain statements of the rules and against the other ways of feeding them."""

import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_runtime.features import statistics
from edge_runtime.readings.batches import items
from edge_runtime.store.state.encoding import decode, encode
from sensor_adapters.readings import Batch, Block, Label, Reading, split
from tests.pipeline.parts import Bench, ClassMeans, make_map

NAMES = "abc"
COLUMNS = tuple(itertools.product(NAMES, "xy"))
START = 1_767_225_600


@pytest.fixture(autouse=True, scope="module")
def short_blocks():
    with mock.patch.multiple(statistics, BLOCK=2, LONG=8):
        yield


@st.composite
def logs(draw):
    """Sensors that come and go, with times on a grid of 0.25 s so that ties are common."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows = draw(st.integers(1, 80))
    times = START + random.choice([0, 1, 2, 4, 12, 40], rows, p=[0.1, 0.35, 0.2, 0.25, 0.07, 0.03]).cumsum() / 4
    alive = (random.random((rows, 3)) < 0.1).cumsum(axis=0) % 2 == [0, 1, 1]
    present = alive.repeat(2, axis=1) & (random.random((rows, 6)) < draw(st.sampled_from([0.5, 1])))
    present[0, 0] = True
    values = np.where(present, random.integers(-2, 3, (rows, 6)), np.nan)
    spans = [(None, None)] * 3 + [(-2.0, None), (-5.0, -1.0), (0.0, 4.0)]
    labels = tuple(
        Label(
            time,
            random.choice(["low", "high", None]),
            *(at if at is None else time + at for at in spans[random.integers(6)]),
        )
        for time in times[random.random(rows) < 0.2].tolist()
    )
    return Batch(times, COLUMNS, values, labels)


def maps(everies=(0.5, 1, 3, "message"), timeouts=(1, 3, "never"), stuck=(None, None, 1)):
    sensor = st.fixed_dictionaries(
        {"channels": st.just(["x", "y"]), "timeout": st.sampled_from(timeouts), "stuck": st.sampled_from(stuck)}
    )
    return st.builds(
        make_map,
        st.fixed_dictionaries(dict.fromkeys(NAMES, sensor)),
        every=st.sampled_from(everies),
        window=st.sampled_from([None, 1, 10]),
        settle=st.sampled_from([None, 0, 2]),
        longest_overlap=st.sampled_from([6, "7d"]),
        hold=st.sampled_from([None, 2]),
        label_requests=st.sampled_from([0, 20000]),
    )


def one_by_one(sensor_map, log, learner=None):
    run = Bench(sensor_map, learner)
    for item in items(log):
        run.pipeline.feed(item)
    run.pipeline.advance(run.pipeline.time)
    return run


@settings(max_examples=150, deadline=None, derandomize=True)
@given(maps(), logs(), st.lists(st.floats(0, 1), max_size=4))
def test_batches_give_what_single_items_give(sensor_map, log, cuts):
    single, batched, rest = one_by_one(sensor_map, log), Bench(sensor_map), log
    for share in sorted(cuts):
        batch, rest = split(rest, log.times[0] + share * np.ptp(log.times))
        batched.pipeline.feed_batch(batch)
    batched.pipeline.feed_batch(rest)
    batched.pipeline.advance(batched.pipeline.time)
    assert batched.transcript() == single.transcript()
    assert batched.pipeline.status() == single.pipeline.status()


def test_a_row_with_no_reading_does_not_move_time():
    run = Bench(make_map({"a": {"channels": ["x"], "timeout": 1}}, every="message"))
    for time, value in ((START, 1), (START + 5, np.nan)):
        run.pipeline.feed_batch(Batch(np.array([time], float), (("a", "x"),), np.array([[value]], float), ()))
    assert run.pipeline.time == START


@settings(max_examples=120, deadline=None, derandomize=True)
@given(maps(), logs(), st.randoms(use_true_random=False))
def test_blocks_give_what_their_samples_give_and_replay_as_they_went(sensor_map, log, random):
    """Each sensor sends what it has gathered, so its samples come later than those of the others."""
    single, blocked, replayed = Bench(sensor_map), Bench(sensor_map), Bench(sensor_map)
    micros, sent, messages = np.rint(log.times * 1e6).astype(np.int64), [0, 0, 0], []
    for row, number in itertools.product(range(len(micros)), range(3)):
        if random.random() < 0.2 or row == len(micros) - 1:
            rows, sent[number] = slice(sent[number], row + 1), row + 1
            channels, values = ("x", "y"), log.values[rows, 2 * number : 2 * number + 2]
            if random.random() < 0.3:
                channels, values = channels[::-1], values[:, ::-1]
            if (used := ~np.isnan(values).all(axis=1)).any():
                messages.append(Block(0, NAMES[number], channels, None, values[used]).at(micros[rows][used]))
    for message in sorted([*messages, *log.labels], key=lambda each: each.time):
        for item in message.readings() if isinstance(message, Block) else [message]:
            single.pipeline.feed(item)
        replayed.pipeline.feed(blocked.pipeline.feed(message))
    for run in (single, blocked, replayed):
        run.pipeline.advance(log.times[-1] + 1)
    assert blocked.transcript() == single.transcript()
    assert blocked.pipeline.status() == single.pipeline.status()
    assert replayed.transcript()[:2] == blocked.transcript()[:2]


@settings(max_examples=80, deadline=None, derandomize=True)
@given(maps(), logs(), st.floats(0, 1))
def test_a_restored_pipeline_goes_on_as_an_unbroken_one(sensor_map, log, share):
    whole, learner = one_by_one(sensor_map, log, ClassMeans()), ClassMeans()
    head, tail = split(log, log.times[0] + 0.1 + share * np.ptp(log.times))
    first = one_by_one(sensor_map, head, learner)
    second = Bench(sensor_map, learner, ledger=first.pipeline.ledger)
    second.pipeline.restore(decode(encode(first.pipeline.state()), "runtime"))
    second.pipeline.feed_batch(tail)
    second.pipeline.advance(second.pipeline.time)
    assert tuple(a + b for a, b in zip(first.transcript(), second.transcript(), strict=True)) == whole.transcript()
    assert second.pipeline.status()["accuracy"] == whole.pipeline.status()["accuracy"]


@settings(max_examples=80, deadline=None, derandomize=True)
@given(maps(), logs(), st.randoms(use_true_random=False))
def test_what_a_live_run_took_replays_as_it_went(sensor_map, log, random):
    live, replayed = Bench(sensor_map), Bench(sensor_map)
    for item in items(log):
        taken = live.pipeline.feed(item._replace(time=item.time - random.choice([0, 0, 0.3])))
        assert replayed.pipeline.feed(taken) == taken
        if sensor_map.task.every != "message" and random.random() < 0.3:
            live.pipeline.advance(item.time)
    for run in (live, replayed):
        run.pipeline.advance(log.times[-1] + 1)
    assert replayed.transcript()[:2] == live.transcript()[:2]


def x_is_missing(run, sensor, time):
    news = [*run.events("channel_missing"), *run.events("channel_back")]
    told = [(e.time, e.event) for e in news if e.sensor == sensor and e.time <= time and "x" in e.details["channels"]]
    return bool(told) and max(told)[1] == "channel_missing"


@settings(max_examples=100, deadline=None, derandomize=True)
@given(maps(everies=(0.5, 1, 3), timeouts=(1, 3), stuck=(None,)), logs())
def test_deaths_and_frames_follow_from_the_readings(sensor_map, log):
    run, task = one_by_one(sensor_map, log), sensor_map.task
    end, frames = run.pipeline.time, {frame.stamp: frame.features for frame in run.frames}
    for name, sensor in sensor_map.sensors.items():
        readings = [item for item in items(log) if isinstance(item, Reading) and item.sensor == name]
        times = [reading.time for reading in readings]
        silences = [(a + sensor.timeout, b) for a, b in itertools.pairwise([*times, np.inf]) if b - a > sensor.timeout]
        deaths = [death for death, _ in silences if death <= end]
        assert [event.time for event in run.events("sensor_dead") if event.sensor == name] == deaths
        assert [event.time for event in run.events("sensor_back") if event.sensor == name] == [
            back for _, back in silences if back <= end
        ]
        for time in np.arange(START, end + 0.1, task.every).tolist():
            alive = any(time - sensor.timeout < each <= time for each in times)
            assert (name in frames.get(time, {})) == alive
            if alive:
                since = max([time - (task.window or sensor.timeout), *(death for death in deaths if death <= time)])
                seen = [each.values["x"] for each in readings if since < each.time <= time and "x" in each.values]
                seen = seen if seen and not x_is_missing(run, name, time) else [np.nan]
                expected = [np.mean(seen), np.std(seen), min(seen), max(seen)] if task.window else seen[-1:]
                np.testing.assert_allclose(frames[time][name][: len(expected)], expected, atol=1e-6)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(maps(), logs())
def test_events_tell_a_story_that_the_frames_agree_with(sensor_map, log):
    run = one_by_one(sensor_map, log)
    events, online, overlap, generation = run.events(), set(), False, 1
    assert [time for time, *_ in events] == sorted(time for time, *_ in events)
    for _, event, sensor in events:
        if event in ("sensor_online", "sensor_back", "sensor_dead"):
            assert (sensor in online) == (event == "sensor_dead")
            online ^= {sensor}
        elif event == "outage":
            assert not online
        elif event.startswith("channel_"):
            assert sensor in online
        else:
            assert overlap == (event != "overlap_started")
            overlap, generation = not overlap, generation + (event == "generation_changed")
    status = run.pipeline.status()
    assert (status["generation"], status["phase"] == "overlap") == (generation, overlap)
    assert {name for name, sensor in status["sensors"].items() if sensor["state"] == "online"} == online
    assert all(a.stamp < b.stamp and a.generation <= b.generation for a, b in itertools.pairwise(run.frames))


@pytest.mark.parametrize(("stuck", "refused"), [(1, 1), (None, 1e300)])
def test_a_sensor_comes_back_at_the_first_row_that_counts(stuck, refused):
    sensor_map = make_map({name: {"channels": ["x"], "timeout": 1, "stuck": stuck} for name in "ab"})
    values = np.array([[1, 1], [refused, 2], [2, np.nan]])
    log, batched = Batch(START + np.array([0.0, 5, 5]), (("a", "x"), ("b", "x")), values, ()), Bench(sensor_map)
    batched.pipeline.feed_batch(log)
    assert [each.sensor for each in batched.events("sensor_back")] == ["b", "a"]
