"""Writes an `Ensemble` as ONNX. Each function here mirrors one in torch, and `export` supplies the proof."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from trainer.bridge.lines import Line
from trainer.export import novelty
from trainer.export.graph import INPUT, Graph, integers
from trainer.interface import Examples, ExportedPredictor, Floats, Sensor
from trainer.layout import shared
from trainer.network import convolution
from trainer.network.ensemble import TINY, Ensemble, Expert, Guard
from trainer.network.vae import Network
from trainer.novelty.reference import HEALTHY, LEARNED, Reference
from trainer.numerics.scaling import HUGE, LARGEST, SOFT_LIMIT, Scaling

Correction = tuple[Floats, Floats]  # gain and offset of each feature


def export(
    ensemble: Ensemble,
    classes: tuple[str, ...],
    probe: Floats,
    correction: Correction | None,
    examples: Examples | None = None,
    usual: Collection[str] = (),
    references: Mapping[str, Reference] | None = None,
    lines: Sequence[Line] = (),
) -> ExportedPredictor:
    """The ensemble as a predictor. `probe` and `examples` are frames as they are kept, after the `correction`."""
    graph, network = Graph(), ensemble.new.network
    values = corrected(graph, correction)
    calibrated = _calibrated(graph, ensemble, classes, values)
    metadata: dict[str, list[Any]] = {INPUT: network.layout.features, "classes": list(classes)}
    metadata["persistence"] = [ensemble.persistence.get(name, 0.0) for name in classes]
    metadata["usual"] = [name in usual for name in classes]
    outputs, distinct = {"probabilities": (calibrated, len(classes))}, dict(references or {})
    if references is not None:
        metadata["references"] = list(references)
        metadata["twins"] = [[line.new, line.old, int(np.sign(line.gain))] for line in lines if line.trusted]
    if distinct.get(HEALTHY) is distinct.get(LEARNED):
        distinct.pop(HEALTHY, None)
    columns = {kind: list(shared(network.layout.features, each.features)[0]) for kind, each in distinct.items()}
    for kind, reference in distinct.items():
        compared = novelty.compared(graph, reference, graph.op("Gather", values, integers(*columns[kind]), axis=1))
        outputs |= {kind + name: output for name, output in compared.items()}
        metadata |= {f"{kind}novelty_features": list(reference.features), f"{kind}rules": reference.rules.as_json()}
        metadata[f"{kind}wandering"] = list(reference.wandering)
    reported = probe
    if correction is not None:
        gain, offset = correction
        reported = (probe - offset) / gain
        probe, examples = (
            reported * gain + offset,
            examples and examples._replace(frames=(examples.frames - offset) / gain),
        )
    further = {
        kind + name: expected
        for kind, reference in distinct.items()
        for name, expected in reference.compare(probe[:, columns[kind]])._asdict().items()
    }
    return ExportedPredictor(
        graph.model(outputs, metadata),
        reported,
        ensemble(probe, classes),
        further,
        examples,
        needs_its_sensors=True,
        judges_novelty=examples is not None,
    )


def _calibrated(graph: Graph, ensemble: Ensemble, classes: tuple[str, ...], values: str) -> str:
    network = ensemble.new.network
    if len(classes) == 1:  # A machine that has only a baseline need not wait for the network.
        return graph.op("Where", graph.op("IsNaN", graph.columns(values, 0, 1)), 1.0, 1.0)
    mixed, codes = _answer(graph, ensemble.new, values)
    if ensemble.teacher is not None:
        teacher = _teacher(graph, ensemble.new, ensemble.teacher, values, codes)
        weighted = (
            graph.op("Mul", teacher, ensemble.teacher_weight),
            graph.op("Mul", mixed, 1 - ensemble.teacher_weight),
        )
        mixed = graph.op("Add", *weighted)
    if ensemble.guard is not None:
        mixed = _guarded(graph, ensemble.new, ensemble.guard, values, mixed)
    if classes != network.classes:
        mixed = graph.op("Gather", mixed, integers(*shared(network.classes, classes)[0]), axis=1)
    # ONNX Runtime's Log rounds differently by a frame's place in a block. Its Pow does not.
    powers = graph.op("Pow", graph.op("Max", mixed, TINY), ensemble.sharpness)
    return graph.op("Div", powers, graph.op("ReduceSum", powers, integers(1)))


def corrected(graph: Graph, correction: Correction | None) -> str:
    return INPUT if correction is None else graph.op("Add", graph.op("Mul", INPUT, correction[0]), correction[1])


def scaled(graph: Graph, scaling: Scaling, values: str, missing: str) -> tuple[str, str]:
    """`Scaling.reduced` of the values, with their centre for a missing one, and `Scaling.scaled` of those."""
    if scaling.factors is not None:
        values = graph.op("Mul", values, scaling.factors)
    filled = graph.op("Clip", graph.op("Where", missing, scaling.centre, values), -HUGE, HUGE)
    soft = graph.op("Softsign", graph.op("Mul", graph.op("Sub", filled, scaling.centre), scaling.gain))
    return filled, graph.op("Mul", soft, SOFT_LIMIT)


def restored(graph: Graph, scaling: Scaling, reduced: str, columns: list[int] | slice = slice(None)) -> str:
    if scaling.factors is None:
        return reduced
    return graph.op("Clip", graph.op("Div", reduced, scaling.factors[columns]), -LARGEST, LARGEST)


class _Inputs(NamedTuple):
    flat: str | None
    scaled: str
    present: str  # 0.5 for a feature that is there, and 0 for one that is missing


def _inputs(graph: Graph, network: Network, values: str) -> _Inputs:
    scaling, binned, flat = network.scaling, network.binned, network.binned + network.plain

    def part(value: str, start: int, end: int) -> str:
        return value if end - start == network.layout.width else graph.columns(value, start, end)

    missing = graph.op("IsNaN", values)
    filled, soft = scaled(graph, scaling, values, missing)
    parts, present = [], graph.op("Where", missing, 0.0, 0.5)
    if binned:
        half = part(present, 0, binned)
        parts += [part(soft, 0, binned), half]
        if network.recipe.bins:
            passed = graph.op("Sub", graph.reshape(part(filled, 0, binned), -1, 1, binned), scaling.starts[:, :binned])
            signed = graph.op("Sub", graph.op("Mul", passed, 2 * scaling.slopes[:, :binned]), 1.0)
            masked = graph.op("Mul", graph.op("Clip", signed, -1.0, 1.0), graph.reshape(half, -1, 1, binned))
            parts.append(graph.op("Flatten", masked))
    if network.plain:
        parts.append(part(soft, binned, flat))
    return _Inputs(graph.op("Concat", *parts, axis=1) if parts else None, soft, present)


def _array(graph: Graph, network: Network, sensor: Sensor, soft: str) -> str:
    span, weights = network.layout.slices[sensor.name], network.weights
    image = graph.reshape(graph.columns(soft, span.start, span.stop), -1, *convolution.grid(sensor))
    image = graph.op("Transpose", image, perm=[0, 3, 1, 2])
    for layer in convolution.plan(sensor)[0]:
        kernel, bias = weights[layer.name], weights[f"{layer.name}.bias"]
        image = graph.op("Relu", graph.op("Conv", image, kernel, bias, strides=layer.stride, pads=2 * layer.padding))
    return graph.op("MatMul", graph.op("Flatten", image), weights[convolution.projection(sensor)])


def _answer(graph: Graph, expert: Expert, values: str) -> tuple[str, list[str]]:
    """The expert's probabilities, and its network's hidden layers."""
    inputs = _inputs(graph, expert.network, values)
    layers = _codes(graph, expert.network, inputs)
    answer = alone = _probabilities(graph, expert, layers)
    for each in reversed(expert.discriminants):
        own = graph.op("Softmax", graph.op("Gemm", inputs.scaled, each.weights, each.bias))
        joint = graph.op("Add", graph.op("Mul", own, each.share), graph.op("Mul", alone, 1 - each.share))
        given = graph.op("MatMul", inputs.present, 2.0 * each.needs[:, None])
        answer = graph.op("Where", graph.op("Less", given, float(each.needs.sum())), answer, joint)
    return answer, layers


def _codes(graph: Graph, network: Network, inputs: _Inputs) -> list[str]:
    """The hidden layers. The latent means are linear in them, so the readers fold that step into their own weights."""
    w = network.weights
    flat, soft, _ = inputs
    terms = [_array(graph, network, sensor, soft) for sensor in network.arrays]
    if flat is None:
        hidden = graph.op("Sum", *terms, w["input.bias"])
    else:
        hidden = graph.op("Gemm", flat, w["input"], w["input.bias"])
        hidden = graph.op("Sum", hidden, *terms) if terms else hidden
    layers = [graph.op("Relu", hidden)]
    for layer in range(1, network.recipe.depth):
        layers.append(graph.op("Relu", graph.op("Gemm", layers[-1], w[f"hidden{layer}"], w[f"hidden{layer}.bias"])))
    return layers


def _means(network: Network) -> tuple[torch.Tensor, torch.Tensor]:
    latent = network.recipe.latent
    return network.weights["code"][..., :latent], network.weights["code.bias"][..., :latent]


def _probabilities(graph: Graph, expert: Expert, layers: list[str]) -> str:
    network = expert.network
    weight, bias = _means(network)
    weight, bias = weight @ network.weights["class"], network.classify(bias)
    terms = [
        graph.op("Mul", graph.op("Softmax", graph.op("Gemm", layer, weight[depth], bias[depth, 0])), share)
        for depth, (layer, share) in enumerate(zip(layers, expert.depths, strict=True))
        if share
    ]
    return graph.op("Sum", *terms)


def _teacher(graph: Graph, new: Expert, teacher: Expert, values: str, layers: list[str]) -> str:
    network, w = new.network, new.network.weights
    weight, bias = _means(network)
    weight = (weight * weight.new_tensor(new.depths)[:, None, None]).flatten(0, 1)
    code = graph.op("Gemm", graph.op("Concat", *layers, axis=1), weight, new.blend(bias)[0])
    if not network.recipe.linear_mapping:
        code = graph.op("Relu", graph.op("Gemm", code, w["decoder"], w["decoder.bias"]))
    columns, _ = shared(network.layout.features, teacher.network.layout.features)
    decoded = graph.op("Gemm", code, w["output"][:, columns] / SOFT_LIMIT, w["output.bias"][columns] / SOFT_LIMIT)
    share = graph.op("Clip", decoded, -0.9, 0.9)
    stretched = graph.op("Div", share, graph.op("Sub", 1.0, graph.op("Abs", share)))
    spread, centre = SOFT_LIMIT * network.scaling.spread[columns], network.scaling.centre[columns]
    rebuilt = restored(graph, network.scaling, graph.op("Add", graph.op("Mul", stretched, spread), centre), columns)
    own = graph.op("Gather", values, integers(*columns), axis=1)
    filled = graph.op("Where", graph.op("IsNaN", own), rebuilt, own)
    return _answer(graph, teacher, filled)[0]


def _guarded(graph: Graph, new: Expert, guard: Guard, values: str, mixed: str) -> str:
    def total(value: str) -> str:
        return graph.op("ReduceSum", value, integers(1))

    untested = np.array(guard.untested, dtype=np.float32)
    shown = graph.op("Where", new.network.layout.mask(guard.proven), values, float("nan"))
    reserved = graph.op("Mul", _answer(graph, new, shown)[0], untested)
    tested = graph.op("Mul", graph.op("Add", mixed, TINY), 1 - untested)
    rest = graph.op("Div", graph.op("Sub", 1.0, total(reserved)), total(tested))
    guarded = graph.op("Add", reserved, graph.op("Mul", tested, rest))
    reporting = total(graph.op("Where", graph.op("IsNaN", shown), 0.0, 1.0))
    return graph.op("Where", graph.op("Greater", reporting, 0.0), guarded, mixed)
