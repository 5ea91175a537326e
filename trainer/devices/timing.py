"""Times training on each device, and compares their arithmetic, on made-up frames."""

from __future__ import annotations

import logging
import statistics
import time
from collections.abc import Sequence

import numpy as np
import torch

from trainer.layout import Layout
from trainer.memory.store import Memory
from trainer.network.sampling import Table
from trainer.network.step import SLICE, Fitter
from trainer.network.vae import Network
from trainer.numerics import scaling
from trainer.recipe import Recipe

log = logging.getLogger(__name__)

TIMED_FRAMES = 256
WARM_UP = 3  # slices


def made_up(layout: Layout, classes: Sequence[str], recipe: Recipe, device: torch.device) -> tuple[Fitter, Table]:
    """A new network and frames to train it on, the same on every device."""
    values = np.random.default_rng(0).standard_normal((TIMED_FRAMES, layout.width), dtype=np.float32)
    memory = Memory()
    memory.add_classes(classes)
    memory.change_layout(layout)
    for stamp, row in enumerate(values):
        memory.add(stamp, {name: row[span] for name, span in layout.slices.items()}, False)
        memory.label(int(row[: len(classes)].argmax()), stamp, stamp)
    memory.file()
    network = Network(layout, classes, scaling.statistics(values, recipe.bins), recipe, device)
    network.initialise(0)
    return Fitter(network), Table(memory, network, network.copy(), {layout.names: 1.0})


def step_seconds(fitter: Fitter, table: Table, slices: int = 3) -> float:
    """The median time of a training step, the drawing of its batch included."""
    depth, times = table.network.recipe.depth, []
    for seed in range(WARM_UP + slices):
        start = time.perf_counter()
        fitter.fit(table, [1 / depth] * depth, torch.Generator(table.network.device).manual_seed(seed))
        table.network.vector[0].item()  # waits for the device
        times.append((time.perf_counter() - start) / SLICE)
    return statistics.median(times[WARM_UP:])


def fastest(devices: Sequence[torch.device], layout: Layout, classes: Sequence[str], recipe: Recipe) -> torch.device:
    """A small network can be faster on the CPU, so where there is a choice it is measured."""
    if len(devices) == 1:
        return devices[0]
    times = {device: step_seconds(*made_up(layout, classes, recipe, device)) for device in devices}
    best = min(times, key=times.__getitem__)
    log.info("training on %s: a step takes %s", best, ", ".join(f"{1e3 * t:.2f} ms on {d}" for d, t in times.items()))
    return best
