import numpy as np
import pytest

from edge_runtime.answer.label_requests import LabelRequests
from edge_runtime.labels import recent
from sensor_adapters.readings import Label, Reading
from tests.pipeline.parts import Bench, ClassMeans, frozen, make_map, reports


def final_labels(run):
    return {time: name for time, name in {each.time: each.label for each in run.outcomes}.items() if name}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([Label(2, "low")], {2: "low"}),
        ([Label(2.01, "low")], {3: "low"}),
        ([Label(8, "low", 2.5)], {3: "low"}),
        ([Label(8, "low", 1.5, 4.5)], {2: "low", 3: "low", 4: "low"}),
        ([Label(8, "low", 1.2, 1.4)], {2: "low"}),
        ([Label(3.5, "low", 3, 5)], {3: "low", 4: "low", 5: "low"}),
        ([Label(1, "low", 6, 7)], {6: "low", 7: "low"}),
        ([Label(2, "low"), Label(5, "high", 2)], {2: "high"}),
        ([Label(1, "low", 1, 4), Label(2.5, "high")], {1: "low", 2: "low", 3: "high", 4: "low"}),
        ([Label(1, "low", 1, 9), Label(4, None, 2, 9)], {1: "low"}),
    ],
)
@pytest.mark.parametrize("every", [1, "message"])
def test_a_label_finds_its_frames(given, expected, every):
    learner = ClassMeans()
    run = Bench(make_map(every=every), learner).play(*reports("a", 0, 10), *given)
    assert final_labels(run) == expected
    assert {int(index): name for index, name in learner.labels.items() if name} == expected
    assert not run.rejects.total


def test_a_label_that_arrives_late_keeps_its_frame():
    run = Bench().play(*reports("a", 0, 5))
    assert run.pipeline.feed(Label(2, "low")) == Label(5.000001, "low", 2)
    run.pipeline.advance(5.1)
    assert run.labellings == [("low", 2, 2)]


def test_a_frame_is_predicted_before_its_label_is_learned():
    run = Bench(learner=ClassMeans()).play(*reports("a", 0, 2), Label(0, "low"), Label(1, "high", 0, 1))
    assert [(each.time, each.prediction, each.model_version) for each in run.predictions] == [
        (1, "low", 1),
        (2, "high", 2),
    ]


@pytest.mark.parametrize(
    ("label", "cause"),
    [
        (Label(1, "hihg"), "unknown class"),
        (Label(9, "low", 3, 2), "span ends before it starts"),
        (Label(9, "low", -1e30), "time out of range"),
        (Label(12, "low"), "no frame at that time"),
        (Label(12.5, "low"), "no frame at that time"),
        (Label(21, "low", 10, 15), "no frame at that time"),
    ],
)
def test_a_label_that_cannot_be_learned_is_reported(label, cause):
    run = Bench().play(*reports("a", 0, 2), *reports("a", 20, 22), label)
    assert run.labellings == []
    assert run.rejects.counts() == {"labels": {cause: 1}}


def test_a_label_for_frames_no_longer_remembered_still_reaches_the_learner(monkeypatch):
    monkeypatch.setattr(recent, "REMEMBERED", 4)
    run = Bench().play(*reports("a", 0, 20), Label(20, "low", 1, 3))
    assert (run.labellings, run.outcomes) == ([("low", 1, 3)], [])


def restarted(run, state):
    """From a state that was saved before the run's last frames."""
    again = Bench(run.sensor_map, ledger=run.pipeline.ledger)
    again.pipeline.restore(state)
    again.pipeline.recall()
    again.pipeline.resume(50.0)
    return again


def test_frames_made_after_the_last_save_can_be_recalled_for_labels():
    run = Bench().play(*reports("a", 0, 2))
    state = run.pipeline.state()
    run = restarted(run.play(*reports("a", 3, 4)), state).play(Label(51, "low", 3, 10))
    assert run.labellings == [("low", 3, 4)]
    assert run.pipeline.status()["frames"] == 5


def test_a_label_that_waited_for_a_recalled_frame_does_not_take_another():
    run = Bench(make_map(every="message")).play(*reports("a", 0, 2), Label(2.5, "low"))
    state = run.pipeline.state()
    assert restarted(run.play(*reports("a", 3, 3)), state).play(*reports("a", 51, 51)).labellings == []


def test_a_class_added_to_the_map_is_learned_and_the_model_stays():
    run = Bench(learner=ClassMeans()).play(*reports("a", 0, 1), Label(0, "high"))
    run.pipeline.reload(make_map(classes=["low", "high", "odd"]))
    run.play(*reports("a", 2, 2), *reports("a", 3, 4, -5), *reports("a", 5, 5), Label(3, "odd"))
    assert [each.prediction for each in run.predictions] == ["high", "high", "low", "odd", "high"]


def test_scores_count_each_frame_once_under_its_last_label():
    given = [Label(0, "high"), Label(1, "high"), Label(1, "high"), Label(2, "high"), Label(3, "high"), Label(4, "low")]
    run = Bench(updates=[frozen()]).play(*reports("a", 0, 9), *given, Label(8, "low", 2), Label(9, None, 3))
    confidence = 1 / (1 + np.exp(-2))
    assert run.pipeline.status()["accuracy"] == [
        {
            "generation": 1,
            "frames": 10,
            "labelled": 4,
            "accuracy": 0.5,
            "repeat_last_label": 0.25,
            "calibration_error": round(confidence - 0.5, 4),
        }
    ]


def test_requests_keep_to_their_budget_and_pick_doubtful_frames():
    requests, likeliest = LabelRequests(per_day=24), np.random.default_rng(0).uniform(0.5, 1, 3 * 1440)
    asked = [minute for minute, p in enumerate(likeliest) if requests.wants(minute * 60.0, np.array([p, 1 - p]))]
    assert [minute // 60 for minute in asked] == list(range(72))
    assert likeliest[asked].mean() < 0.53


def test_a_request_stays_open_until_its_frame_is_labelled():
    readings = [Reading(time, "a", {"x": 0.1 if time == 7 else 3}) for time in range(10)]
    run = Bench(make_map(label_requests=8640), updates=[frozen()]).play(*readings)
    assert [(each.time, each.details["reason"]) for each in run.events("label_requested")] == [(7, "doubtful")]
    assert run.pipeline.status()["label_requests"] == [{"time": "1970-01-01T00:00:07Z", "reason": "doubtful"}]
    assert run.play(Label(9.5, "low", 7)).pipeline.status()["label_requests"] == []


def test_a_late_label_is_scored_against_the_new_name_of_a_renamed_class():
    run = Bench(learner=ClassMeans()).play(*reports("a", 0, 5), Label(1, "high"))
    run.pipeline.reload(make_map(classes=["low", "up"], renamed={"high": "up"}))
    run.play(*reports("a", 6, 7), Label(6, "up", 4, 4))
    assert [(each.time, each.label, each.prediction) for each in run.outcomes[1:]] == [(4, "up", "up")]
