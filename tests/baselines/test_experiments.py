"""The protocols and the driver of benchmarks/papers, on generated data."""

import numpy as np
import pytest

from benchmarks.papers.driving import accuracies, frames, predictions
from benchmarks.papers.results import Results
from benchmarks.papers.streams import doubly_streaming, three_stages
from trainer.interface import Options
from trainer.methods import create


def data(rows, spaces=2):
    random = np.random.default_rng(0)
    truth = random.integers(2, size=rows)
    return [truth[:, None] + 0.5 * random.standard_normal((rows, 2)) for _ in range(spaces)], truth, np.arange(rows)


@pytest.mark.parametrize(
    ("spaces", "repeat", "lives"),
    [
        (2, True, [(0, 19020), (17101, 36121)]),
        (2, False, [(0, 10469), (8550, 19020)]),
        (3, True, [(0, 19020), (17101, 36121), (34202, 53222)]),
    ],
)
def test_the_spaces_overlap_and_rows_repeat_only_when_asked(spaces, repeat, lives):
    stream = doubly_streaming(*data(19020, spaces), overlap=1919, repeat=repeat)
    assert [(space.start, space.end) for space in stream.spaces] == lives
    assert np.bincount(stream.order).max() == (spaces if repeat else 1)


def test_only_the_current_stage_is_scored():
    stream = three_stages(*data(300), previous=100, evolving=80)
    measures = accuracies(create("fesl"), stream)
    assert measures["frames"] == 120
    assert measures["errors"] < 20


@pytest.mark.torch
def test_batches_through_onnx_are_what_the_learner_says_before_each_label():
    stream, options = doubly_streaming(*data(120), overlap=40, repeat=False), Options(device="cpu", effort=0.1)
    learner, said = create("old3s-l", options), []
    learner.declare(stream.classes, [space.sensor for space in stream.spaces])
    for frame, truth in zip(frames(stream), stream.truth, strict=True):
        answer = learner.predict(frame.features)
        said.append(-1 if answer is None else answer.argmax())
        learner.observe(frame)
        learner.label(stream.classes[truth], frame.stamp, frame.stamp)
        learner.learn()
    assert predictions(create("old3s-l", options), stream).tolist() == said


def test_a_result_that_is_redone_replaces_only_itself(tmp_path):
    Results(tmp_path).add("one", [{"method": name, "seed": 0, "errors": 5} for name in ("fesl", "olsf")])
    Results(tmp_path).add("one", [{"method": "fesl", "seed": 0, "errors": 3}])
    results = Results(tmp_path)
    assert [run["errors"] for name in ("fesl", "olsf") for run in results.of("one", name)] == [3, 5]
    assert not results.has("one", "fesl", 1)
