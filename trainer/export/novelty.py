"""`Reference.compare` as ONNX."""

from __future__ import annotations

import numpy as np

from trainer.export.graph import Graph, integers
from trainer.novelty.metric import Gauge
from trainer.novelty.reference import LARGEST, LARGEST_SCALED, LEAST_AMBIGUITY, SOFT_LIMIT, ContextPath, Reference


def compared(graph: Graph, reference: Reference, values: str) -> dict[str, tuple[str, int]]:
    """The outputs by name, each with its width. `values` has the reference's features."""
    missing, states, width = graph.op("IsNaN", values), reference.states, len(reference.features)
    given = graph.op("Where", missing, 0.0, 1.0)
    complete, gauges = graph.op("ReduceMin", given, axes=[1]), reference.rules.complete_and_not
    scaled = graph.op("Div", graph.op("Sub", values, reference.centre), reference.scale)
    left = own = graph.op("Where", missing, 0.0, graph.op("Clip", scaled, -LARGEST_SCALED, LARGEST_SCALED))
    if reference.path:
        context = graph.op("Gather", own, reference.rules.context.columns, axis=1)
        mean, factor = _along(graph, reference.path, context)
        left = graph.op("Sub", own, mean)
    costs = ambiguity = graph.op("Max", complete, 1.0)
    if len(states.means) > 1:
        differences = graph.op("Sub", graph.reshape(left, 0, 1, -1), states.means)
        counted = graph.op("Div", given, factor) if reference.path else given
        scales = graph.op("Div", graph.reshape(counted, 0, 1, -1), states.spreads * SOFT_LIMIT)
        soft = graph.op("Mul", graph.op("Asinh", graph.op("Mul", differences, scales)), SOFT_LIMIT)
        squares = graph.op("Flatten", _squares(graph, gauges, soft, graph.reshape(complete, 0, 1, 1))[0])
        costs = graph.op("Add", graph.op("Gemm", given, states.widening.T, squares), 1.0)
        costs = graph.op("Mul", costs, states.precedence)
        if len(states.of_classes) > 1:
            by_class = graph.op(
                "ReduceMin", graph.op("Gather", squares, states.of_classes, axis=1), axes=[2], keepdims=0
            )
            two = graph.op("Add", graph.op("TopK", by_class, integers(2), largest=0, outputs=2), 1.0)
            ratio = graph.op("Div", graph.columns(two, 0, 1), graph.columns(two, 1, 2))
            ambiguity = graph.op("Max", ratio, LEAST_AMBIGUITY)
    chosen = graph.op("ArgMin", costs, axis=1, keepdims=0)
    usual, spread = (graph.op("Gather", each, chosen) for each in (states.means, states.spreads))
    if reference.path:
        usual, spread = graph.op("Add", usual, mean), graph.op("Mul", spread, factor)
    deviation = graph.op("Mul", graph.op("Div", graph.op("Sub", own, usual), spread), given)
    squares, unexplained = _squares(graph, gauges, deviation, complete)
    sides = zip(*((each.upward, each.downward) for each in gauges), strict=True)
    own_sizes = (graph.op("Mul", unexplained, _either(graph, complete, *each)) for each in sides)
    largest = graph.op("ReduceMax", graph.op("Max", *own_sizes), axes=[1])
    size = graph.op("Max", graph.op("Div", graph.op("Sqrt", squares), gauges[0].level), largest)
    # Halves, since a float32 may not hold the distance between two that it holds.
    halved = graph.op("Add", graph.op("Mul", usual, reference.scale / np.float32(2)), reference.centre / np.float32(2))
    return {
        "novelty": (graph.op("Mul", size, ambiguity), 1),
        "deviation": (deviation, width),
        "ambiguity": (ambiguity, 1),
        "usual": (graph.op("Clip", graph.op("Mul", halved, 2.0), -LARGEST, LARGEST), width),
        "spread": (graph.op("Min", graph.op("Mul", spread, reference.scale), LARGEST), width),
    }


def _along(graph: Graph, path: ContextPath, context: str) -> tuple[str, str]:
    inside = graph.reshape(graph.op("Min", graph.op("Max", context, path.low), path.high), 0, 1, -1)
    squares = graph.op("ReduceSumSquare", graph.op("Sub", inside, path.centres), axes=[2], keepdims=0)
    basis = graph.op("Concat", context, graph.op("Exp", graph.op("Div", squares, -path.reach)), axis=1)
    variance = graph.op("MatMul", graph.op("Softmax", graph.op("Div", squares, -path.nearby)), path.variances)
    return graph.op("MatMul", basis, path.coefficients), graph.op("Sqrt", variance)


def _either(graph: Graph, complete: str, whole: np.ndarray, apart: np.ndarray) -> str:
    return graph.op("Add", graph.op("Mul", complete, whole - apart), apart)


def _squares(graph: Graph, gauges: tuple[Gauge, Gauge], deviations: str, complete: str) -> tuple[str, str]:
    """The squared distances along the last axis, and `Gauge.unexplained`."""
    weighted = graph.op("Mul", deviations, _either(graph, complete, *(each.weight for each in gauges)))
    shared = graph.op("MatMul", graph.op("MatMul", weighted, gauges[0].shared), gauges[0].shared.T)
    unexplained = graph.op("Sub", weighted, graph.op("Mul", shared, complete))
    return graph.op("Relu", graph.op("ReduceSum", graph.op("Mul", weighted, unexplained), integers(-1))), unexplained
