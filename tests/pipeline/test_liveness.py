import pytest

from sensor_adapters.readings import Availability, Reading
from tests.pipeline.parts import Bench, frozen, make_map, reports


def bench(names="abcd", **task):
    model = frozen([(-1, 1)] * len(names), [f"{name}.x" for name in names])
    return Bench(make_map({name: {} for name in names}, **task), updates=[model])


def phases(run):
    """(time, generation, phase) at each change."""
    rows = [(each.time, each.generation, each.phase) for each in run.predictions]
    return [row for before, row in zip([(), *rows], rows, strict=False) if before[1:] != row[1:]]


def test_first_readings_within_settle_are_one_generation_and_listing_is_not_being_online():
    run = bench().play(*reports("a", 0, 10), *reports("b", 3, 10))
    assert run.events() == [(0, "sensor_online", "a"), (3, "sensor_online", "b")]
    assert phases(run) == [(0, 1, "steady")]
    assert run.pipeline.status()["sensors"]["c"]["state"] == "waiting"


def test_a_replacement():
    run = bench().play(*reports("a", 0, 20), *reports("b", 10, 40))
    assert run.events()[1:] == [
        (10, "sensor_online", "b"),
        (10, "overlap_started", "b"),
        (23, "sensor_dead", "a"),
        (26, "generation_changed", None),
    ]
    assert phases(run) == [(0, 1, "steady"), (10, 1, "overlap"), (26, 2, "steady")]
    assert [frame.stamp for frame in run.frames if frame.newcomers == {"b"}] == list(range(10, 26))


def test_a_death_degrades_and_a_return_mends():
    run = bench().play(*reports("a", 0, 5), *reports("a", 20, 30), *reports("b", 0, 30))
    assert run.events()[2:] == [(8, "sensor_dead", "a"), (20, "sensor_back", "a")]
    assert phases(run) == [(0, 1, "steady"), (8, 1, "degraded"), (20, 1, "steady")]


def test_a_reading_at_the_very_timeout_is_in_time():
    assert bench().play(*reports("a", 0, 30)[::3]).events() == [(0, "sensor_online", "a")]


@pytest.mark.parametrize("lasts", [(20, 20, 20), (20, 21, 23), (20, 23, 26)])
def test_deaths_within_settle_of_each_other_change_the_generation_once(lasts):
    old = [reading for name, last in zip("abc", lasts, strict=True) for reading in reports(name, 0, last)]
    run = bench().play(*old, *reports("d", 10, 50))
    assert [event.time for event in run.events("generation_changed")] == [26]
    assert phases(run)[-1] == (26, 2, "steady")


def test_an_older_sensor_that_flaps_does_not_end_the_overlap():
    run = bench().play(*reports("a", 0, 60)[::5], *reports("b", 10, 60))
    assert not run.events("generation_changed")
    assert run.pipeline.status()["phase"] == "overlap"


def test_a_second_newcomer_joins_the_overlap_under_way():
    run = bench().play(*reports("a", 0, 30), *reports("b", 10, 40), *reports("c", 20, 40))
    assert len(run.events("overlap_started")) == 1
    assert run.events("generation_changed")[0].details == {"generation": 2, "joined": ["b", "c"], "retired": ["a"]}


def test_an_overlap_with_no_death_ends_at_its_longest():
    run = bench(longest_overlap=15).play(*reports("a", 0, 40), *reports("b", 10, 40))
    assert phases(run) == [(0, 1, "steady"), (10, 1, "overlap"), (25, 2, "steady")]


def test_a_newcomer_that_dies_first_makes_no_generation_and_may_try_again():
    run = bench(longest_overlap=20).play(*reports("a", 0, 45), *reports("b", 10, 12), *reports("b", 40, 45))
    assert run.events()[3:] == [
        (15, "sensor_dead", "b"),
        (30, "overlap_abandoned", None),
        (40, "sensor_back", "b"),
        (40, "overlap_started", "b"),
    ]
    assert phases(run) == [(0, 1, "steady"), (10, 1, "overlap"), (30, 1, "steady"), (40, 1, "overlap")]


def test_a_replacement_fitted_after_the_death():
    run = bench().play(*reports("a", 0, 5), *reports("b", 0, 30), *reports("c", 20, 30))
    assert phases(run) == [(0, 1, "steady"), (8, 1, "degraded"), (20, 1, "overlap"), (23, 2, "steady")]


def test_a_sensor_of_an_earlier_generation_comes_back_as_a_member():
    run = bench().play(*reports("a", 0, 15), *reports("b", 10, 50), *reports("a", 30, 40))
    assert run.events()[-2:] == [(30, "sensor_back", "a"), (43, "sensor_dead", "a")]
    assert phases(run)[2:] == [(21, 2, "steady"), (43, 2, "degraded")]


def test_an_outage_of_a_century_has_no_frames_and_takes_no_time():
    run = bench(every="10ms").play(Reading(0, "a", {"x": 1}), Reading(3e9, "a", {"x": 1}))
    blind = (603, "alarm_raised", None)
    assert run.events()[1:] == [(3, "sensor_dead", "a"), (3, "outage", None), blind, (3e9, "sensor_back", "a")]
    assert [each.time for each in run.predictions[-2:]] == [2.99, 3e9]


def test_a_power_cut_in_an_overlap_does_not_end_it():
    before = [*reports("a", 0, 20), *reports("b", 10, 20)]
    run = bench().play(*before, *reports("b", 100, 110), *reports("a", 102, 110))
    assert not run.events("generation_changed")


def test_a_stop_of_the_service_is_no_silence():
    run = bench(longest_overlap=60).play(*reports("a", 0, 20), *reports("b", 10, 20))
    run.pipeline.resume(1000.0)
    run.play(*reports("a", 1002, 1010), *reports("b", 1001, 1010))
    assert run.events()[-1] == (10, "overlap_started", "b")
    assert [(frame.stamp, list(frame.features)) for frame in run.frames[20:23]] == [
        (20, ["a", "b"]),
        (1001, ["b"]),
        (1002, ["a", "b"]),
    ]


def test_a_sensor_that_reports_on_change_lives_by_its_own_word():
    run = Bench(make_map({"a": {"timeout": "never"}}, every=100))
    run.play(
        Availability(0, "a", True),
        *reports("a", 1, 1, 7),
        Availability(250, "a", False),
        Availability(380, "a", True),
        until=400,
    )
    assert [event[:2] for event in run.events()] == [
        (1, "sensor_online"),
        (250, "sensor_dead"),
        (250, "outage"),
        (380, "sensor_back"),
    ]
    assert [(frame.stamp, *frame.features["a"]) for frame in run.frames] == [(100, 7), (200, 7), (400, 7)]


def test_a_stuck_sensor_dies_and_returns_when_it_moves():
    run = Bench(make_map({"a": {"stuck": 5}})).play(*reports("a", 0, 19, 85), *reports("a", 20, 21, 22))
    assert run.events()[1:] == [(7, "sensor_dead", "a"), (7, "outage", None), (20, "sensor_back", "a")]
    assert run.rejects.counts() == {"a": {"stuck value": 15}}


def test_an_old_sensor_taken_out_of_the_map_ends_the_overlap():
    run = bench().play(*reports("a", 0, 20), *reports("b", 10, 20))
    run.pipeline.reload(make_map({"b": {}}))
    run.play(*reports("b", 21, 30))
    assert run.events()[-2:] == [(20, "sensor_dead", "a"), (23, "generation_changed", None)]
    assert list(run.pipeline.status()["sensors"]) == ["b"]
    assert run.pipeline.status()["readings"] == 42


def test_a_newcomer_taken_out_of_the_map_calls_the_overlap_off():
    run = bench().play(*reports("a", 0, 20), *reports("b", 10, 20))
    run.pipeline.reload(make_map({"a": {}}))
    run.play(*reports("a", 21, 30))
    assert run.events()[-2:] == [(20, "sensor_dead", "b"), (20, "overlap_abandoned", None)]
    assert phases(run)[-1] == (21, 1, "steady")


def hinted():
    return Bench(make_map({"vib": {}, "temp": {}, "mic": {"replaces": "vib"}}, longest_overlap=40))


@pytest.mark.parametrize(
    ("vib_until", "temp_until", "changed", "retired"),
    [(30, 15, 36, ["vib"]), (30, 5, 36, ["vib"]), (30, 33, 36, ["vib"]), (60, 15, 50, [])],
    ids=["in the overlap", "before it", "just after it", "in one that runs out"],
)
def test_a_sensor_that_dies_and_was_not_to_be_replaced_is_missed(vib_until, temp_until, changed, retired):
    run = hinted().play(*reports("vib", 0, vib_until), *reports("temp", 0, temp_until), *reports("mic", 10, 60))
    status = run.pipeline.status()
    assert [(each.time, each.details["retired"]) for each in run.events("generation_changed")] == [(changed, retired)]
    assert (status["phase"], status["sensors"]["temp"]["role"]) == ("degraded", "member")


def test_a_sensor_that_leaves_the_map_and_was_not_to_be_replaced_does_not_end_the_overlap():
    run = hinted().play(*reports("vib", 0, 20), *reports("temp", 0, 20), *reports("mic", 10, 20))
    run.pipeline.reload(make_map({"vib": {}, "mic": {"replaces": "vib"}}))
    run.play(*reports("vib", 21, 30), *reports("mic", 21, 30))
    assert run.pipeline.status()["phase"] == "overlap"


def test_the_replacement_of_a_sensor_that_has_left_the_map_does_not_wait_for_another_death():
    run = hinted().play(*reports("vib", 0, 5), *reports("temp", 0, 5))
    run.pipeline.reload(make_map({"temp": {}, "mic": {"replaces": "vib"}}))
    run.play(*reports("temp", 6, 30), *reports("mic", 10, 30))
    assert [(each.time, each.details["retired"]) for each in run.events("generation_changed")] == [(13, [])]


def test_a_misspelt_hint_is_no_hint():
    run = Bench(make_map({"vib": {}, "mic": {"replaces": "vbi"}})).play(*reports("vib", 0, 20), *reports("mic", 10, 30))
    assert [(each.time, each.details["retired"]) for each in run.events("generation_changed")] == [(26, ["vib"])]


def test_a_wildcard_s_sensor_is_declared_before_its_first_frame():
    run = Bench(make_map({"room": {"enrol": 4, "topic": "rooms/+"}})).play(*reports("room:hall", 0, 0))
    assert [sensor.features for sensor in run.messages[-2].sensors] == [("room:hall.x",)]
    assert list(run.frames[0].features) == ["room:hall"]
