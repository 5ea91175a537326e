"""What the times of a window's readings say about how they were sampled."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from edge_runtime.features.extractor import Doubles, Indices, Times
from edge_runtime.features.stacks import Mask, rows_of

FEWEST = 8  # readings that show a rate


class Timing(NamedTuple):
    """How the readings of a stack were sampled. Each array has a row for each window."""

    rate: Doubles  # samples a second
    slots: Indices  # each reading's number among the samples that were taken. It skips those that are lost.
    regular: Mask  # whether the times follow the rate, and not merely average it


def timing(times: Times, span: float, sample_rate: float | None) -> Timing | None:
    """For a stack's times. None if there are too few readings. `span` is that of the windows, in seconds."""
    windows, count = times.shape
    if count < FEWEST:
        return None
    steps, mean = times[:, 1:] - times[:, :-1], (times[:, -1] - times[:, 0]) / (count - 1)
    slots = np.arange(count)[None].repeat(windows, axis=0)
    regular = np.sqrt(np.square(steps - mean[:, None]).sum(axis=1) / (count - 1)) < 0.25 * mean
    uneven = (steps.max(axis=1) >= 1.5 * mean) | (steps.min(axis=1) <= 0.5 * mean)
    if not np.count_nonzero(uneven):
        return Timing(1e6 / mean, slots, regular)
    timed = mean > 0  # The others are one block, with one time for all its samples.
    rate = np.divide(1e6, mean, out=np.full(windows, sample_rate or count / span, np.float64), where=timed)
    if len(places := (uneven & timed).nonzero()[0]):
        found = _of_uneven(rows_of(times, places), rows_of(steps, places), mean[places, None], sample_rate)
        rate[places], slots[places], regular[places] = found
    return Timing(rate, slots, regular)


def _of_uneven(times: Times, steps: Times, mean: Doubles, sample_rate: float | None) -> Timing:
    """For windows in which some step is far from the mean: readings were lost, or late, or came in bursts."""
    windows, count = times.shape
    usual = np.partition(steps, count // 2 - 1)[:, count // 2 - 1, None]
    near = np.abs(steps - usual) < 0.5 * usual
    bursts = ((usual < 0.1 * mean) & ((usual == 0) | (count < 32 * (~near).sum(axis=1, keepdims=True))))[:, 0]
    found = Timing(np.empty(windows), np.empty_like(times), np.zeros(windows, np.bool_))
    for window in bursts.nonzero()[0].tolist():
        breaks = (steps[window] > mean[window]).nonzero()[0]
        found.rate[window], found.slots[window] = _of_bursts(times[window], breaks, sample_rate)
    if len(places := (~bursts).nonzero()[0]):
        own = (rows_of(each, places) for each in (times, steps, mean, usual, near))
        found.rate[places], found.slots[places], found.regular[places] = _of_losses(*own)
    return found


def _of_losses(times: Times, steps: Times, mean: Doubles, usual: Times, near: Mask) -> Timing:
    """For readings that came one by one. `near` marks the steps that are near the `usual` one, which is the median."""
    count = times.shape[1]
    period, elapsed, numbers = _mean_of(steps, near), times - times[:, :1], np.arange(count)
    on_time = (np.abs(steps - period) < 0.25 * period).sum(axis=1, keepdims=True)
    regular = (on_time / (count - 1) > 0.6) & (period < 1.1 * mean)
    gaps = steps > 1.5 * period
    # A long step is a gap, unless some readings are so late that the next one follows at once.
    if not (steps_tell := regular & (steps.min(axis=1, keepdims=True) > 0.5 * usual)).all():
        delayed = _lasting_delays(elapsed - numbers * period) > np.where(regular, 0.5, 4) * period
        gaps = np.where(steps_tell, gaps, delayed)
        between_gaps = _mean_of(steps, ~gaps)
        period = np.where(regular, period, np.where(between_gaps > 0, between_gaps, mean))
    slots = numbers[None].repeat(len(times), axis=0)
    slots[:, 1:] += (gaps * np.maximum(np.rint(steps / period) - 1, 0)).cumsum(axis=1).astype(np.int64)
    rate = np.where(regular, 1e6 / period, 1e6 * slots[:, -1:] / elapsed[:, -1:])
    return Timing(rate[:, 0], slots, regular[:, 0])


def _mean_of(steps: Times, chosen: Mask) -> Doubles:
    mean: Doubles = (steps * chosen).sum(axis=1, keepdims=True) / chosen.sum(axis=1, keepdims=True)
    return mean


def _of_bursts(times: Times, breaks: Indices, sample_rate: float | None) -> tuple[float, Indices]:
    """The rate and the slots of one window whose times are those of delivery. `breaks` are where its bursts end.

    Each burst was sampled since the one before.
    """
    ends = np.append(breaks, len(times) - 1)
    waits, sizes = times[ends[1:]] - times[breaks], ends[1:] - breaks
    period = 1e6 / sample_rate if sample_rate else float(np.sort(waits / sizes)[(len(waits) - 1) // 2])
    gaps = _lasting_delays(times[ends] - times[0] - ends * period) > period * np.maximum(sizes / 2, 4)
    if not sample_rate:
        period = float(waits[~gaps].sum() / sizes[~gaps].sum())
    lost = np.zeros(len(times), np.int64)
    lost[breaks[gaps] + 1] = np.maximum(np.rint(waits / period - sizes)[gaps], 0)
    return 1e6 / period, np.arange(len(times)) + lost.cumsum()


def _lasting_delays(lateness: Doubles) -> Doubles:
    """For each step. A reading that is merely late is followed by an early one, but after a loss all are later."""
    least_after = np.minimum.accumulate(lateness[..., ::-1], axis=-1)[..., ::-1]
    delays: Doubles = least_after[..., 1:] - np.maximum.accumulate(lateness, axis=-1)[..., :-1]
    return delays
