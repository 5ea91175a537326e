import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

from edge_runtime.predictor import session
from edge_runtime.predictor.session import ABSENT
from edge_runtime.records import Estimate
from sensor_adapters.readings import Label, Reading
from tests.pipeline.parts import Bench, ClassMeans, frozen, linear_model, make_map, reports
from trainer.interface import ExportedPredictor, Notice, VirtualSensorModel
from trainer.saving import snapshot

GOOD = frozen()


def said(run):
    return [each.prediction for each in run.predictions]


def signal(*values):
    return [Reading(time, "a", {"x": value}) for time, value in enumerate(values)]


def test_there_is_no_row_before_the_first_model_and_none_missed_at_a_swap():
    run = Bench().play(*reports("a", 0, 1))
    for second, model in ((2, GOOD), (3, frozen([(1, -1)]))):
        run.updates.append(run.pipeline.predictors.prepare(model))
        run.pipeline.advance(second - 0.5)
        run.play(*reports("a", second, second))
    assert [(each.time, each.prediction, each.model_version) for each in run.predictions] == [
        (2, "high", 1),
        (3, "low", 2),
    ]
    assert run.predictions[0].confidence == pytest.approx(1 / (1 + np.exp(-2)))


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (frozen([(np.nan, 1)]), "not finite"),
        (ExportedPredictor(frozen([(5, -5)]).model, GOOD.probe, GOOD.expected), "differ from torch's"),
        (ExportedPredictor(b"no model", GOOD.probe, GOOD.expected), "protobuf"),
        (ExportedPredictor(GOOD.model, GOOD.probe[:0], GOOD.expected[:0]), "shape"),
    ],
)
def test_a_bad_model_is_never_served(model, reason, caplog):
    run = Bench(updates=[GOOD, model]).play(*reports("a", 0, 0))
    assert (said(run), run.pipeline.status()["model_version"], run.pipeline.status()["refused_models"]) == (
        ["high"],
        1,
        1,
    )
    assert reason in caplog.text


@pytest.mark.parametrize(("error", "refused"), [(0.005, 0), (0.1, 1)])
def test_rounding_in_the_novelty_refuses_no_model(error, refused):
    """With very clean classes, two ways of rounding were seen to differ by 0.004."""
    model = onnx.load_from_string(GOOD.model)
    model.graph.node.append(onnx.helper.make_node("Identity", ["probabilities"], ["ambiguity"]))
    model.graph.output.append(onnx.helper.make_tensor_value_info("ambiguity", onnx.TensorProto.FLOAT, None))
    exported = replace(GOOD, model=model.SerializeToString(), also_expected={"ambiguity": GOOD.expected + error})
    assert Bench(updates=[exported]).play(*reports("a", 0, 0)).pipeline.status()["refused_models"] == refused


def gpu_run(provider):
    sensor_map = make_map()
    learner = sensor_map.learner.model_copy(update={"provider": provider})
    return Bench(sensor_map.model_copy(update={"learner": learner}), updates=[GOOD, GOOD]).play(*reports("a", 0, 0))


@pytest.mark.skipif("CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="needs the CPU package")
@pytest.mark.parametrize("provider", ["cuda", "tensorrt"])
def test_a_missing_provider_falls_back_with_one_message(provider, caplog):
    run = gpu_run(provider)
    assert (said(run), run.pipeline.status()["provider"]) == (["high"], "cpu")
    assert [f"cannot predict with {provider}" in message for message in caplog.messages] == [True]


@pytest.mark.skipif(
    "CUDAExecutionProvider" not in onnxruntime.get_available_providers(), reason="needs onnxruntime-gpu"
)
@pytest.mark.parametrize("provider", ["auto", "cuda", "tensorrt"])
def test_the_gpu_package_predicts_with_a_gpu_or_says_why_not(provider, caplog):
    caplog.set_level("INFO")
    run = gpu_run(provider)
    used = run.pipeline.status()["provider"]
    assert said(run) == ["high"]
    assert used == provider or f"using {used}" in caplog.text


def test_a_provider_that_is_listed_but_does_not_run_is_found_out(monkeypatch, caplog):
    monkeypatch.setitem(session.PROVIDERS, "cuda", "CPUExecutionProvider")
    monkeypatch.setitem(session._FALLS_TO, "cuda", [])
    run_rows = session.Session.run

    def run(self, rows):
        return {name: values * (self.provider == "cpu") for name, values in run_rows(self, rows).items()}

    monkeypatch.setattr(session.Session, "run", run)
    assert gpu_run("auto").pipeline.status()["provider"] == "cpu"
    assert "cannot predict with cuda (its probabilities differ" in caplog.text


def test_with_no_survivors_it_says_unknown_and_asks_once_until_it_is_labelled():
    run = Bench(make_map({"a": {}, "b": {}}), ClassMeans())
    run.play(*reports("a", 0, 0), Label(0, "low"), *reports("b", 10, 13), Label(12, "high"))
    assert [(each.prediction, each.confidence) for each in run.predictions[2:5]] == [("unknown", 0)] * 3
    assert said(run)[5:] == ["high"]
    assert [(each.time, each.details["sensors"]) for each in run.events("label_requested")] == [(10, ["b"])]
    assert run.pipeline.status()["label_requests"] == []


def test_with_no_survivors_a_named_replacement_stands_in_at_once():
    run = Bench(make_map({"a": {}, "b": {"replaces": "a"}}), updates=[GOOD])
    assert said(run.play(*reports("a", 0, 0), *reports("b", 10, 10, -1)))[-1] == "low"


def test_features_are_matched_by_name():
    model = frozen([(0, 1), (0, 0), (1, 0)], ["a.y", "gone.x", "a.x"])
    run = Bench(make_map({"a": {"channels": ["x", "new", "y"]}}), updates=[model])
    assert said(run.play(Reading(0, "a", {"x": 1, "new": 9, "y": 2}), Reading(1, "a", {"x": 3}))) == ["high", "low"]


def test_a_class_that_left_the_map_is_unknown_until_it_is_back():
    run = Bench(updates=[frozen([(-1, 0, 5, 4)], classes=["low", "high", "gone", "too"])]).play(*signal(1, -1))
    run.pipeline.reload(make_map(classes=["low", "high", "gone"]))
    assert said(run.play(*reports("a", 2, 2))) == ["unknown", "low", "gone"]


def test_a_frame_that_overflows_the_model_is_unknown():
    assert said(Bench(updates=[frozen([(-100, 100)])]).play(*signal(1, 1e37, 1))) == ["high", "unknown", "high"]


def test_a_slow_sensor_s_prediction_stands_between_its_readings_but_not_past_its_timeout():
    run = Bench(make_map(window="0.5s"), updates=[frozen(features=["a.x.mean"])])
    run.play(*(Reading(time, "a", {"x": x}) for time, x in ((0, 1), (2, -1), (4.2, 1))), until=5)
    assert said(run) == ["high", "high", "low", "low", "low", "unknown"]


def test_a_doubtful_prediction_becomes_unknown():
    run = Bench(make_map(threshold=0.8), updates=[GOOD]).play(*signal(2, 0.2, -2))
    assert said(run) == ["high", "unknown", "low"]


def test_the_hold_time_rides_out_blips_and_announces_changes():
    run = Bench(make_map(hold=2), updates=[GOOD]).play(*signal(1, -1, -1, 1, -1, -1, -1, 1))
    assert said(run) == ["high"] * 6 + ["low"] * 2
    assert run.predictions[1].confidence == pytest.approx(1 / (1 + np.exp(2)))
    changes = [(each.time, each.details["from"], each.details["to"]) for each in run.events("class_changed")]
    assert changes == [(0, None, "high"), (6, "high", "low")]


def test_a_notice_becomes_an_event():
    run = Bench().play(*reports("a", 0, 4))
    run.updates.append(Notice("sensor_changed", "a", {"gain": 1.8}))
    run.play(*reports("a", 5, 5))
    assert run.records[-1].as_json() == {
        "time": "1970-01-01T00:00:05Z",
        "event": "sensor_changed",
        "sensor": "a",
        "gain": 1.8,
    }


@pytest.mark.parametrize("wanted", [True, False])
def test_a_dead_sensor_is_estimated_where_the_map_asks(wanted):
    estimator = VirtualSensorModel(
        linear_model([[2.5]], "estimates", features=["b.x"], estimates=["a.x"], errors=[0.25])
    )
    run = Bench(make_map({"a": {}, "b": {}}, virtual_sensors=wanted), updates=[estimator])
    run.play(*reports("a", 0, 1), *reports("b", 0, 4, 2))
    estimates = [record for record in run.records if isinstance(record, Estimate)]
    assert estimates == [Estimate(4, "a", {"x": 5}, {"x": 0.25})] * wanted


def test_the_status_counts_and_is_plain_json():
    status = Bench(learner=ClassMeans()).play(*reports("a", 0, 4), Label(1, "low")).pipeline.status()
    assert json.loads(json.dumps(status, allow_nan=False)) == status
    assert [status[key] for key in ("readings", "frames", "labels", "model_version")] == [5, 5, 1, 1]


def test_further_outputs_are_checked_saved_and_answered_for_a_block_of_frames(caplog):
    model = onnx.load_from_string(GOOD.model)
    model.graph.output.append(onnx.helper.make_tensor_value_info("sums", onnx.TensorProto.FLOAT, ["batch", 2]))
    right, wrong = (
        ExportedPredictor(model.SerializeToString(), GOOD.probe, GOOD.expected, {"sums": np.float32([sums])})
        for sums in ([-0.01, 0.01], [0, 1])
    )
    saved = snapshot(Bench(updates=[right, wrong]).pipeline.predictors.newest)
    assert "its sums differ" in caplog.text
    predictors = Bench().pipeline.predictors
    predictors.restore(saved)
    answer = predictors.answer({"a": np.float32([[-2], [np.nan], [3]])})
    assert answer.outputs["sums"][::2].tolist() == [[2, -2], [-3, 3]]
    assert answer.outputs[ABSENT].tolist() == [[False], [True], [False]]
    assert answer.classes[answer.probabilities[2].argmax()] == "high"
