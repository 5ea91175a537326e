"""`Reference.compare` as ONNX."""

from __future__ import annotations

import numpy as np

from trainer.export.graph import Graph, integers
from trainer.novelty.reference import FURTHEST, LARGEST, LEAST_AMBIGUITY, Reference


def compared(graph: Graph, reference: Reference, values: str) -> dict[str, tuple[str, int]]:
    """The outputs by name, each with its width. `values` has the reference's features."""
    missing, last = graph.op("IsNaN", values), integers(-1)
    given = graph.op("Where", missing, 0.0, 1.0)
    scaled = graph.op("Div", graph.op("Sub", values, reference.centre), reference.scale)
    own = graph.op("Where", missing, 0.0, graph.op("Clip", scaled, -FURTHEST, FURTHEST))
    # How near each learned frame is: its squared distance, over `softness` and negative. That leaves out the squares
    # of the frame's own values, which are the same for all and so change no weight.
    factors = np.hstack([-(reference.frames**2), 2 * reference.frames]) / np.float32(reference.softness)
    nearness = graph.op("Gemm", graph.op("Concat", given, own, axis=1), factors.T, -reference.empty)
    usual = graph.op("MatMul", graph.op("Softmax", nearness), reference.frames)
    count = graph.op("Max", graph.op("ReduceSum", given, last), 1.0)
    weighted = graph.op("Mul", graph.op("Mul", graph.op("Sub", own, usual), given), reference.weight)
    deviation = graph.op("Div", weighted, graph.op("Sqrt", count))
    ambiguity = graph.op("Min", count, 1.0)
    if reference.classes > 1:
        by_class = graph.op("ReduceMax", graph.reshape(nearness, 0, reference.classes, -1), axes=[2], keepdims=0)
        nearest = graph.op("Mul", graph.op("TopK", by_class, integers(2), outputs=2), reference.softness)
        squares = graph.op("Relu", graph.op("Sub", graph.op("ReduceSumSquare", own, axes=[1]), nearest))
        two = graph.op("Add", squares, reference.softness)
        ratio = graph.op("Div", graph.columns(two, 0, 1), graph.columns(two, 1, 2))
        ambiguity = graph.op("Max", graph.op("Sqrt", ratio), LEAST_AMBIGUITY)
    # Halves, since a float32 may not hold the distance between two that it holds.
    halved = graph.op("Add", graph.op("Mul", usual, reference.scale / np.float32(2)), reference.centre / np.float32(2))
    width, gains, length = len(reference.features), reference.gains, graph.op("ReduceL2", deviation, axes=[1])
    if gains.signs:
        signs = graph.op("Abs", graph.op("Gather", deviation, integers(*gains.signs), axis=1))
        length = graph.op("Max", length, graph.op("Mul", graph.op("ReduceMax", signs, axes=[1]), gains.sign_at_once))
    return {
        "novelty": (graph.op("Mul", length, ambiguity), 1),
        "deviation": (deviation, width),
        "ambiguity": (ambiguity, 1),
        "usual": (graph.op("Clip", graph.op("Mul", halved, 2.0), -LARGEST, LARGEST), width),
    }
