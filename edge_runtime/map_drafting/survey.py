"""What a log holds, gathered in one pass and in bounded memory."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from edge_runtime.readings.counters import Proof
from sensor_adapters.readings import Batch

MOST_CLASSES = 1000
KEPT_GAPS = 100
BLOCK = 8  # readings with one time, on average, that are a block of samples

_BURST, _PAUSE = 2.0, 0.15  # seconds: at most between the readings of a burst, and at least between bursts
_MOST_IN_BURST = 12
_EDGES = 10 ** np.arange(-6, 10, 0.02)  # of the histogram of intervals, each 5% wide


class Rhythm:
    """When something reports."""

    def __init__(self) -> None:
        self.first = self.last = math.nan
        self.readings = 0
        self._longest: list[tuple[float, float]] = []
        self._pending: list[NDArray[np.float64]] = []
        self._counts = np.zeros(len(_EDGES) + 1, dtype=np.int64)
        self._sums = np.zeros(len(_EDGES) + 1)

    def add(self, times: NDArray[np.float64]) -> None:
        if math.isnan(self.first):
            self.first = float(times[0])
        self.last, self.readings = float(times[-1]), self.readings + len(times)
        # A log of many sensors gives each a few times a batch, and these are cheaper to count together.
        self._pending.append(times)
        if len(self._pending) > 64 or len(times) > 64:
            self._catch_up()

    def _catch_up(self) -> None:
        times = np.concatenate([np.empty(0), *self._pending])
        self._pending = [times[-1:].copy()]
        times, steps = times[1:], np.round(np.diff(times), 6)
        ends, steps = times[steps > 0], steps[steps > 0]
        bins = np.searchsorted(_EDGES, steps)
        self._counts += np.bincount(bins, minlength=len(self._counts))
        self._sums += np.bincount(bins, steps, minlength=len(self._sums))
        rows = np.flatnonzero(steps > (self._longest[-1][0] if len(self._longest) == KEPT_GAPS else 0))
        rows = rows[np.argsort(-steps[rows], kind="stable")[:KEPT_GAPS]]
        new = zip(steps[rows].tolist(), np.round(ends[rows] - steps[rows], 6).tolist(), strict=True)
        self._longest = sorted([*self._longest, *new], key=lambda gap: -gap[0])[:KEPT_GAPS]

    @property
    def longest(self) -> list[tuple[float, float]]:
        """The longest intervals, longest first, each as its length and its start."""
        self._catch_up()
        return self._longest

    @property
    def intervals(self) -> int:
        self._catch_up()
        return int(self._counts.sum())

    @property
    def block(self) -> float | None:
        """How many readings share each time, if they come in blocks."""
        size = self.readings / (self.intervals + 1)
        return size if size >= BLOCK and self.intervals else None

    def interval(self, quantile: float = 0.5) -> float | None:
        """None after a single report."""
        if not self.intervals:
            return None
        skipped = 0 if self.block else self._inside_bursts()
        return self._at(skipped + int(quantile * (self.intervals - skipped - 1)))

    def _at(self, rank: int) -> float:
        at = np.searchsorted(np.cumsum(self._counts), rank, side="right")
        return float(f"{self._sums[at] / self._counts[at]:.4g}")

    def _inside_bursts(self) -> int:
        """How many intervals lie within one report. A radio repeats itself, and a sketch may print several lines."""
        used = np.flatnonzero(self._counts)
        means, total = self._sums[used] / self._counts[used], self.intervals
        for at in np.flatnonzero((means[:-1] <= _BURST) & (means[1:] >= np.maximum(10 * means[:-1], _PAUSE))):
            short = int(self._counts[: used[at] + 1].sum())
            long = total - short
            steady = self._at(short + long * 3 // 4) <= 3.2 * self._at(short + long // 4)  # but for two lost reports
            if steady and long >= max(2, total / _MOST_IN_BURST):
                return short
        return 0

    def gaps(self, timeout: float) -> list[tuple[float, float]]:
        """The longest of the silences that outlast `timeout`, as start and end, in time order."""
        return sorted((start, round(start + length, 6)) for length, start in self.longest if length > timeout)


@dataclass
class Range:
    count: int = 0
    min: float = math.inf
    max: float = -math.inf


@dataclass
class Survey:
    channels: dict[tuple[str, str], Range] = field(default_factory=dict)
    #: That each channel is a counter, if it has no counter's name, and if it has.
    proofs: dict[tuple[str, str], tuple[Proof, Proof]] = field(default_factory=dict)
    sensors: dict[str, Rhythm] = field(default_factory=dict)
    classes: Counter[str] = field(default_factory=Counter)
    labels: Rhythm = field(default_factory=Rhythm)

    @property
    def start(self) -> float:
        return min(rhythm.first for rhythm in self.sensors.values())

    @property
    def end(self) -> float:
        return max(rhythm.last for rhythm in self.sensors.values())

    def add(self, batch: Batch) -> None:
        table = np.asfortranarray(batch.values)  # numpy is several times as fast along a column that lies in one piece
        present = ~np.isnan(table)
        by_sensor: dict[str, list[int]] = defaultdict(list)
        counts = present.sum(axis=0).tolist()
        lows = np.fmin.reduce(table, axis=0, initial=math.inf).tolist()
        highs = np.fmax.reduce(table, axis=0, initial=-math.inf).tolist()
        times = np.rint(batch.times * 1e6).astype(np.int64)
        for index, column in enumerate(batch.columns):
            if counts[index]:
                seen = self.channels.setdefault(column, Range())
                seen.count += counts[index]
                seen.min, seen.max = min(seen.min, lows[index]), max(seen.max, highs[index])
                by_sensor[column[0]].append(index)
                for proof in self.proofs.get(column) or self.proofs.setdefault(column, (Proof(False), Proof(True))):
                    if not proof.refuted:
                        proof.take_all(times, table[:, index], until_proved=False)
        for sensor, indices in by_sensor.items():
            if sensor not in self.sensors:
                self.sensors[sensor] = Rhythm()
            self.sensors[sensor].add(batch.times[present[:, indices].any(axis=1)])
        if batch.labels:
            self.labels.add(np.array([label.time for label in batch.labels]))
        for label in batch.labels:
            if label.name is not None and (label.name in self.classes or len(self.classes) <= MOST_CLASSES):
                self.classes[label.name] += 1


def survey(batches: Iterable[Batch]) -> Survey:
    found = Survey()
    for batch in batches:
        found.add(batch)
    return found
