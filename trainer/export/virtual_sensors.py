"""Virtual sensors: the features of the dead, as the live sensors imply them."""

from __future__ import annotations

import numpy as np
import torch

from trainer.export import predictor
from trainer.export.graph import INPUT, Graph, integers
from trainer.interface import VirtualSensorModel
from trainer.jumps.corrections import Corrections
from trainer.memory.store import Memory
from trainer.network.vae import Network
from trainer.numerics.arrays import spread_out, tensor
from trainer.numerics.kernel_ridge import MOST_FITTED_FRAMES, Regression
from trainer.numerics.scaling import Scaling

FEWEST_SHARED = 24  # frames in which the dead and the live sensors both reported
TESTED_STRETCHES = 20  # every fifth is left out to measure the error, whole, since neighbouring frames are alike


def fit(
    memory: Memory, network: Network, present: frozenset[str], corrections: Corrections
) -> list[VirtualSensorModel]:
    """One model, or none if no dead sensor has shared enough frames with the live ones."""
    known, kept = memory.layout.only(network.layout.names), memory.kept
    dead = known.only(known.names - present)
    company = kept.real[:, memory.layout.flags(known.names & present)].sum(axis=1)
    company *= kept.real[:, memory.layout.flags(dead.names)].all(axis=1)
    if not dead.names or np.count_nonzero(company) < FEWEST_SHARED:
        return []
    places = np.flatnonzero(company >= np.sort(company)[-FEWEST_SHARED])  # the frames with the most of the live sensors
    rows = kept[places[spread_out(len(places), MOST_FITTED_FRAMES)]]
    shared = [name for name, share in zip(memory.layout.sensors, rows.real.mean(axis=0), strict=True) if share > 0.5]
    live = known.only(present.intersection(shared))
    if not live.names:
        return []
    source, target = (Scaling(np.nan_to_num(side.take(network.scaling.table, network.layout))) for side in (live, dead))
    inputs = source.scaled(tensor(live.take(rows.values, memory.layout))).nan_to_num_(0)
    truth = target.reduced(tensor(dead.take(rows.values, memory.layout)))
    outputs = truth.clamp(target.starts[0], target.starts[0] + target.widths.sum(0)) - target.centre
    outputs = (outputs / target.spread).nan_to_num_(0, 0, 0)
    left_out = torch.arange(len(rows)) * TESTED_STRETCHES // len(rows) % 5 == 2
    guess = Regression(inputs[~left_out], outputs[~left_out])(inputs[left_out]) * target.spread + target.centre
    errors = (guess - truth[left_out]).double().square().nanmean(0).sqrt()
    errors = target.restored(torch.where(errors.isfinite(), errors, target.spread))

    regression, graph = Regression(inputs, outputs), Graph()
    values = predictor.corrected(graph, corrections.of(live))
    points = graph.op("Mul", predictor.scaled(graph, source, values, graph.op("IsNaN", values))[1], regression.stretch)
    closeness = graph.op("Gemm", points, 2 * regression.points.T, -regression.points.square().sum(1))
    kernel = graph.op(
        "Exp", graph.op("Sub", closeness, graph.op("ReduceSum", graph.op("Mul", points, points), integers(1)))
    )
    result = graph.op(
        "Gemm", kernel, regression.coefficients * target.spread, regression.mean * target.spread + target.centre
    )
    metadata = {INPUT: live.features, "estimates": dead.features, "errors": errors.tolist()}
    estimates = {"estimates": (predictor.restored(graph, target, result), dead.width)}
    return [VirtualSensorModel(graph.model(estimates, metadata))]
