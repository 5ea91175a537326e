"""Migrates a saved predictor from formats 1 and 2, so that it is served like one of today."""

from __future__ import annotations

import json
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from trainer.interface import Examples, ExportedPredictor, Floats, State
from trainer.novelty.metric import Metric
from trainer.novelty.reference import HEALTHY, LEARNED
from trainer.novelty.rules import Context, Rules
from trainer.saving import snapshot

if TYPE_CHECKING:
    import onnx

_OWN_PRODUCER = "edge-runtime"  # in the models of the OLD3S methods
_RATE = 0.18  # of format 2's lasting mean


def migrate_predictor(old: State) -> State:
    import onnx  # Only a state that needs it pays for this import.

    arrays = old.arrays
    model = onnx.load_from_string(arrays["model"].tobytes())
    metadata = {each.key: each.value for each in model.metadata_props}
    is_own, probe = model.producer_name == _OWN_PRODUCER, arrays["probe"]
    if is_own and "examples" not in arrays:
        probe = _remove_correction(model, probe)
    further = old.arrays_of("also")
    if "novelty_features" in metadata:
        _give_rules(model, metadata)
        further["spread"] = np.zeros_like(further["usual"])
    examples = Examples(arrays["examples"], arrays["example_classes"]) if len(arrays.get("examples", ())) else None
    classes = json.loads(metadata["classes"])
    exported = ExportedPredictor(
        model.SerializeToString(),
        probe,
        arrays["expected"],
        further,
        examples,
        stamp=arrays["stamp"].item() if "stamp" in arrays else None,
        borrowed=tuple(compress(classes, arrays.get("borrowed", ()))),
        only_borrowed=tuple(compress(classes, arrays.get("carried", ()))),
        needs_its_sensors=is_own,
        judges_novelty=is_own and examples is not None,
    )
    return snapshot({"exported": exported, "known": None, "overlap": False, **old.meta})


def _give_rules(model: onnx.ModelProto, metadata: dict[str, str]) -> None:
    """Format 2 has the plain length of a deviation, and no spreads, context or slow level.

    Its only reference has to stand for the healthy frames too.
    """
    import onnx

    width, [gain] = len(json.loads(metadata["novelty_features"])), json.loads(metadata["lasting"])
    at_once, lasting = (Metric(np.full(width, x), np.zeros((width, 0)), 1.0, np.ones((2, width))) for x in (1.0, gain))
    nothing = np.zeros(0, np.int64)
    rules = Rules(
        at_once,
        lasting,
        _RATE,
        Context(nothing, np.zeros((0, width)), []),
        64,
        np.zeros(width),
        np.ones(width),
        nothing,
        [],
    )
    added = {"references": json.dumps([LEARNED, HEALTHY]), "rules": json.dumps(rules.as_json())}
    onnx.helper.set_model_props(model, metadata | added)
    model.graph.node.append(onnx.helper.make_node("Sub", ["usual", "usual"], ["spread"]))
    model.graph.output.append(onnx.helper.make_tensor_value_info("spread", onnx.TensorProto.FLOAT, ["batch", width]))


def _remove_correction(model: onnx.ModelProto, probe: Floats) -> Floats:
    """Format 1 has fitted gains and offsets in the model, where they can hide a fault. Returns the new probe."""
    import onnx

    nodes = model.graph.node[:2]
    if [node.op_type for node in nodes] != ["Mul", "Add"]:
        return probe
    constants = {each.name: each for each in model.graph.initializer}
    gain, offset = (onnx.numpy_helper.to_array(constants[node.input[1]]) for node in nodes)
    for node, neutral in zip(nodes, (np.ones_like(gain), np.zeros_like(offset)), strict=True):
        constants[node.input[1]].CopyFrom(onnx.numpy_helper.from_array(neutral, node.input[1]))
    return np.asarray(probe * gain + offset)
