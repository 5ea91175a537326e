"""A predictor of the first release has no examples, so nothing shows which sensors it can do without."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from edge_runtime.store.migrations.predictor import migrate_predictor
from sensor_adapters.readings import Reading
from tests.pipeline.parts import Bench, frozen, make_map
from trainer.interface import State


def in_format_1(exported):
    arrays = {"model": np.frombuffer(exported.model, np.uint8), "probe": exported.probe, "expected": exported.expected}
    return State(arrays, {"version": 1, "time": 0.0, "generation": 1, "sensors": ["a", "b"]})


def bench(sensors, producer="edge-runtime"):
    exported = frozen([(-1, 1)] * 2, ["a.x", "b.x"])
    model = onnx.load_from_string(exported.model)
    model.producer_name = producer
    run = Bench(make_map(sensors, settle=3))
    said(run, 0, "ab")
    run.pipeline.predictors.restore(migrate_predictor(in_format_1(replace(exported, model=model.SerializeToString()))))
    assert said(run, 10, "ab") == "high"
    return run


def said(run, start, sensors):
    run.play(*(Reading(t, name, {"x": 1}) for t in range(start, start + 10) for name in sensors))
    return run.predictions[-1].prediction if run.predictions else None


@pytest.mark.parametrize(("producer", "expected"), [("edge-runtime", "unknown"), ("another method", "high")])
def test_it_does_not_answer_while_a_sensor_is_dead(producer, expected):
    run = bench({"a": {}, "b": {}}, producer)
    assert said(run, 20, "a") == expected
    assert said(run, 30, "ab") == "high"


def test_nor_after_a_handover_to_a_sensor_that_it_does_not_know():
    run = bench({"a": {}, "b": {}, "c": {"replaces": "b"}})
    assert said(run, 20, "abc") == "high"
    assert said(run, 30, "ac") == "unknown"
    assert run.pipeline.status()["generation"] == 2


def test_nor_when_a_sensor_has_left_the_map():
    run = bench({"a": {}, "b": {}})
    run.pipeline.reload(make_map({"a": {}}))
    assert said(run, 20, "a") == "unknown"


def test_nor_once_a_sensor_that_was_absent_since_a_restart_has_timed_out():
    run = bench({"a": {}, "b": {}})
    run.pipeline.resume(20)
    assert said(run, 20, "a") == "unknown"
