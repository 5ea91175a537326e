"""Pairing predictions with labels, against hand-counted values."""

import numpy as np
import pytest

from edge_runtime.recording import Mark
from edge_runtime.records import Event, Outcome, Prediction, iso_time
from edge_runtime.report import figures
from edge_runtime.report.answers import AnswerLog
from edge_runtime.report.what_if import Death, Without, parse_death
from edge_runtime.sensor_map import parse_map
from edge_runtime.sensor_map.task import TaskSettings
from sensor_adapters.readings import Batch, Label, Reading
from trainer.interface import LatentPoints


def answers_of(predictions, every=10, end=100):
    """A replay from 5 to `end`, whose second generation begins at 55."""
    answers = AnswerLog(TaskSettings(classes=("a", "b"), every=every))
    records = [Prediction(time, name, 1, 1 + (time > 55), "steady", 1) for time, name in predictions.items()]
    for record in sorted([Event(5, "sensor_online", "s"), Event(55, "generation_changed"), *records]):
        answers.record(record)
    answers.finish({"time": iso_time(end), "generation": 2})
    return answers


def test_an_instant_goes_to_the_first_frame_at_or_after_it_and_no_answer_is_wrong():
    answers = answers_of({20: "a", 30: "b", 40: "unknown", 80: "b"})
    truth = {0: "a", 10: "a", 20: "a", 20.5: "b", 40: "a", 61: "b", 80: "other", 101: "a"}
    scored, outside = answers.against_truth([Label(time, name) for time, name in truth.items()])
    assert (scored.total, scored.accuracy, outside) == (6, 2 / 6, 2)
    assert figures.confusion(scored, answers.names) == [
        *[("a", None, 1), ("a", "a", 1), ("a", "unknown", 1)],
        *[("b", None, 1), ("b", "b", 1), ("other", "b", 1)],
    ]
    assert figures.generation_rows(scored) == [
        {"generation": 1, "frames": 4, "accuracy": 0.5, "mean_recall": pytest.approx((1 / 3 + 1) / 2)},
        {"generation": 2, "frames": 2, "accuracy": 0.0, "mean_recall": 0.0},
    ]


def test_a_span_counts_each_of_its_frames_though_an_outage_has_no_predictions():
    scored, outside = answers_of({20: "a", 30: "b"}, end=1e9).against_truth([Label(0, "a", 0, 2e9)])
    assert (scored.total, scored.accuracy, len(scored.time), outside) == (10**8, 1e-8, 5, 0)


def test_frames_with_no_answer_count_at_their_own_time_and_in_their_own_generation():
    scored, _ = answers_of({20: "a", 30: "a", 90: "a"}).against_truth([Label(0, "a", 0, 100)])
    assert [(row["frames"], row["accuracy"]) for row in figures.generation_rows(scored)] == [(5, 0.4), (5, 0.2)]
    assert [scored.since(time * 10**6).total for time in (10, 40, 41, 70, 100, 101)] == [10, 7, 6, 4, 1, 0]


def test_with_a_frame_for_each_message_an_instant_goes_to_the_next_prediction():
    answers = answers_of({21.5: "a", 47: "b", 48: "a"}, every="message")
    scored, _ = answers.against_truth([Label(6, "a"), Label(21.5, "a"), Label(22, "b"), Label(40, "b", 40, 99)])
    assert figures.confusion(scored, answers.names) == [("a", None, 1), ("a", "a", 1), ("b", "a", 1), ("b", "b", 2)]


def test_a_corrected_label_counts_once():
    answers = answers_of({})
    for time, label, previous in (10, "b", None), (20, "b", None), (10, "a", "b"), (30, "a", None), (30, None, "a"):
        answers.outcome(Outcome(time, label, previous, "a", 1, 1, None))
    assert figures.confusion(answers.against_labels(), answers.names) == [("a", "a", 1), ("b", "a", 1)]
    assert answers.labels() == [Label(10, "a"), Label(20, "b")]


def test_the_accuracy_line_starts_afresh_after_a_gap():
    times = [*range(10, 410, 10), *range(9000, 9400, 10)]
    answers = answers_of({time: "ab"[time > 500] for time in times}, end=9400)
    _, shares = figures.accuracy_line(answers.against_truth([Label(time, "a") for time in times])[0], 9400 * 10**6)
    assert shares == [1.0] * 31 + [None] + [0.0] * 31 + [None]


def test_both_latent_pictures_share_their_axes():
    old = np.array([[0, 0, 1], [4, 0, 1], [np.nan, 0, 0]], np.float32)
    plane = figures.latent_plane(LatentPoints(old, old / [2, 1, 1] + [1, 0, 0], ["a", "b", "c"]))
    assert [sorted(x for x, _ in plane[side]) for side in ("old", "new")] == [[0, 1], [0.25, 0.75]]
    assert (plane["classes"], plane["variance"]) == (["a", "b"], 1)


def test_a_what_if_removes_only_that_sensors_later_readings():
    batch = Batch(np.array([100.0, 101, 102]), (("a", "x"), ("b", "x")), np.ones((3, 2)))
    later = [Reading(103, "b", {"x": 1}), Label(103, "ok"), Reading(104, "a", {"x": 1})]
    without = Without([batch, *later], [Death("a", 1, relative=True), Death("b", 200, relative=False)])
    silenced, *rest = without
    assert np.isnan(silenced.values).tolist() == [[False, False], [True, False], [True, False]]
    assert not np.isnan(batch.values).any()
    assert rest == [*later[:2], Mark(104, "tick")]
    assert without.describe().endswith("b had died at 00:03:20 (it has no readings after that anyway)?")


def test_a_death_is_read_in_the_logs_time_zone():
    sensor_map = parse_map("task: {classes: [a, b]}\nsensors: {s: {channels: [x]}, s@1: {channels: [x]}}")
    texts = "s", "s@1", "s@1@+2h", "s@1970-01-02T01:00", "s@86400"
    assert [parse_death(text, sensor_map, "+01:00") for text in texts] == [
        *[("s", 0, True), ("s@1", 0, True), ("s@1", 7200, True)],
        *[("s", 86400, False), ("s", 86400, False)],
    ]
