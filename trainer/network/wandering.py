"""Features that tell when a frame was made rather than its class, such as the weather or a meter's total."""

from __future__ import annotations

import numpy as np

from trainer.channels import running_totals
from trainer.interface import Floats
from trainer.layout import Layout, kind_of
from trainer.memory.store import NO_LABEL, Memory
from trainer.numerics.arrays import spread_out

FEWEST_FRAMES, MOST_FRAMES = 300, 1000  # With fewer, the lag would reach only to neighbours, which are always alike.
LAG_SHARE = 0.02  # of them. What stays alike for that long has been seen only a few dozen times.
CHANCE_RATE, MOST_SHARE = 0.2, 0.975  # a rate that is no more than chance, and the highest share that counts
RATE_OF_A_TOTAL = 0.75  # the rate for a counter's total


def wandering(memory: Memory, layout: Layout) -> Floats:
    """For each feature, how often training takes it from another frame.

    That is the square of the share of its variance that changes slowly, and that the classes do not explain.
    """
    kept, shares = memory.kept, np.zeros(layout.width, np.float32)
    order, classes = np.argsort(kept.serial), kept.targets.argmax(axis=1)
    for name, sensor in layout.sensors.items():
        own = memory.witnessed([name]) & kept.useful
        labelled = own & (kept.label != NO_LABEL)  # A teacher may have been blind to what this sensor shows.
        places = order[(labelled if labelled.sum() >= FEWEST_FRAMES else own)[order]]
        if len(places) >= FEWEST_FRAMES and kind_of(sensor) == "binned":
            places = places[spread_out(len(places), MOST_FRAMES)]
            values = layout.only([name]).take(kept.values[places], memory.layout)
            shares[layout.slices[name]] = _slow_share(values.astype(np.float64), classes[places])
    rates = shares.clip(0, MOST_SHARE) ** 2
    return np.asarray(np.maximum(rates * (rates > CHANCE_RATE), RATE_OF_A_TOTAL * running_totals(layout)), np.float32)


def _slow_share(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    given, members = np.isfinite(values), np.eye(classes.max() + 1)[classes]
    values = np.where(given, values, 0)
    values = (values - values.sum(axis=0) / np.maximum(given.sum(axis=0), 1)) * given
    rest = (values - (members.T @ values / np.maximum(members.T @ given, 1))[classes]) * given
    lag = round(LAG_SHARE * len(rest))
    return np.asarray((rest[lag:] * rest[:-lag]).sum(axis=0) / np.maximum((values**2).sum(axis=0), 1e-300))
