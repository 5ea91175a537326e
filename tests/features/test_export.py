"""An exported file and `make_features` against the pipeline's own predictions."""

import json

import numpy as np
import onnxruntime
import pytest

from edge_runtime.extraction import make_features
from edge_runtime.store.state import StateDir
from edge_runtime.store.state.runtime import save_runtime
from sensor_adapters.readings import Reading
from tests.features.parts import tone
from tests.pipeline.parts import Bench, frozen, make_map
from tests.support import run_command

SENSORS = {
    "fast": {"channels": {"x": {"unit": "g"}, "y": {}}, "features": ["auto", "velocity", {"bands": [1, 9]}]},
    "plain": {"timeout": "never"},
    "camera": {"shape": [2]},
    "meter": {"channels": {"energy_wh": {}, "pulses": {"counter": True}, "wind": {"wrap": 360}}},
}
# The rate rises, so the bands of the later readings cannot be told from those alone. One sensor dies, and one holds.
FAST = np.r_[np.arange(0, 10, 1 / 25), np.arange(10, 30, 1 / 64)]
READINGS = {
    "fast": (FAST, np.random.default_rng(0).normal(size=(len(FAST), 2)) + tone(5, FAST)[:, None]),
    "plain": (np.arange(0, 20, 0.5), np.arange(40.0)[:, None]),
    "camera": (np.arange(18.0), np.arange(36.0).reshape(18, 2)),
    "meter": (FAST, np.column_stack([100 + FAST**2, FAST * 3, FAST * 100 % 360])),
}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder, sensor_map = tmp_path_factory.mktemp("export"), make_map(SENSORS, window=2)
    names = [feature for sensor in Bench(sensor_map).messages[0].sensors for feature in reversed(sensor.features)]
    names.append("meter.energy_wh.rate")  # which the pipeline has to find
    weights = np.random.default_rng(0).normal(0, 0.01, (len(names), 2))
    run = Bench(sensor_map, updates=[frozen(weights, names)]).play(
        *(
            Reading(float(time), name, dict(zip(sensor_map.sensors[name].channel_names, row.tolist(), strict=True)))
            for name, columns in READINGS.items()
            for time, row in zip(*columns, strict=True)
        )
    )
    save_runtime(StateDir(folder), run.pipeline.state())
    run_command("export", "--state-dir", folder, "--out", folder / "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    return run, session, session.get_modelmeta().custom_metadata_map


def test_raw_samples_give_the_service_s_predictions(exported):
    run, session, metadata = exported
    later = {name: (times[times > 10], values[times > 10]) for name, (times, values) in READINGS.items()}
    said = [each for each in run.predictions if each.time >= 14]
    features = make_features(metadata, later, [each.time for each in said])
    (probabilities,) = session.run(["probabilities"], {"features": features})
    assert len(said) == 16
    assert not np.isnan(features[:, -1]).any()
    assert np.array(json.loads(metadata["classes"]))[probabilities.argmax(axis=1)].tolist() == [
        each.prediction for each in said
    ]
    assert probabilities.max(axis=1) == pytest.approx([each.confidence for each in said], abs=1e-6)


@pytest.mark.parametrize(
    ("readings", "message"),
    [
        ({"slow": ([0], [1])}, "and not slow"),
        ({"fast": ([0], [1])}, "the columns x, y"),
        ({"plain": ([1, 0], [1, 1])}, "never fall"),
    ],
)
def test_mistakes(exported, readings, message):
    with pytest.raises(ValueError, match=message):
        make_features(exported[2], readings, [1])
