"""Checks that a GPU trains as the CPU does, and times both."""

from __future__ import annotations

from typing import NamedTuple

import torch

from trainer.devices import choice, timing
from trainer.export import predictor
from trainer.interface import ExportedPredictor, Sensor
from trainer.layout import Layout
from trainer.network.ensemble import Ensemble, Expert
from trainer.network.sampling import TrainingBatch
from trainer.network.step import SLICE, Fitter
from trainer.recipe import Recipe

CLASSES = ("a", "b", "c", "d")
#: Of a probability, on average; rounding differs between devices, and training magnifies it.
PROBABILITY_TOLERANCE = 0.02
CHECKED_SLICES = 3  # the first runs eagerly, the others as a CUDA graph


def _sensors(count: int, channels: int, shape: tuple[int, ...] | None = None) -> Layout:
    return Layout(Sensor(f"s{n}", tuple(f"s{n}.{c}" for c in range(channels)), shape) for n in range(count))


CASES = {
    "30 features": _sensors(3, 10),
    "2,000 features of 200 sensors": _sensors(200, 10),
    "a 24 x 32 array": _sensors(1, 24 * 32, (24, 32)),
}


class Check(NamedTuple):
    case: str
    step_seconds: dict[str, float]  # by device
    difference: float | None  # between the probabilities after the same steps on the GPU and the CPU
    exported: ExportedPredictor  # as trained on the last of the devices

    @property
    def agrees(self) -> bool:
        return self.difference is None or self.difference <= PROBABILITY_TOLERANCE


def check(case: str) -> Check:
    layout, recipe, devices = CASES[case], Recipe(), choice.usable("auto")
    depths = (1 / recipe.depth,) * recipe.depth
    trainers = [timing.made_up(layout, CLASSES, recipe, place) for place in devices]
    source = trainers[0][1]
    for seed in range(CHECKED_SLICES):
        batches = source.draw(SLICE, torch.Generator().manual_seed(seed))
        for place, (fitter, table) in zip(devices, trainers, strict=True):
            fitter.run(TrainingBatch(*(part.to(place) for part in batches)), depths, table.shift, table.aligned)
    probe = source.values[:64].numpy()
    exported = [
        predictor.export(Ensemble(Expert(table.network, depths)), CLASSES, probe, None) for _, table in trainers
    ]
    difference = float(abs(exported[0].expected - exported[1].expected).mean()) if len(exported) > 1 else None
    seconds = {place.type: timing.step_seconds(*pair, 10) for place, pair in zip(devices, trainers, strict=True)}
    if devices[-1].type == "cuda":
        eager = Fitter(trainers[-1][1].network, capture=False)
        seconds["cuda without graphs"] = timing.step_seconds(eager, trainers[-1][1], 10)
    return Check(case, seconds, difference, exported[-1])
