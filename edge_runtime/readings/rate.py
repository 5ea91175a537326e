"""A sensor's rate: the first, on which its bands are laid out, and changes since."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from edge_runtime.common.micros import LONG_AGO, micros
from edge_runtime.features.extractor import Basis, Samples, Times, Timing
from edge_runtime.features.statistics import STATISTICS
from edge_runtime.features.timing import timing, without_copies

CHANGE = math.log(1.1)  # a smaller one is not reported
STEADY = math.log(1.03)
WINDOWS = 4  # that do not overlap, and agree on a rate, before it is believed
MANY = 1000  # readings, whose mean rate is sure however irregular they are
RECENT = 200  # frames, within which a learner judges a jump
#: The default bands are shares of the rate. A spectrum's stay, but the sensor's noise spreads over more or fewer.
_MOVED = (*(f".{name}" for name in STATISTICS if name.startswith("band")), "_dB")


class RateWatch:
    """Times are microseconds."""

    def __init__(self, window: float | None, sample_rate: float | None) -> None:
        self._window, self._span, self.sample_rate = window or 0.0, micros(window or 0.0), sample_rate
        self.basis = Basis(sample_rate, window) if sample_rate and window else None
        self._change: tuple[float, float] | None = None
        self._believed = self._seen = 0.0
        self._agreeing, self._due = 0, LONG_AGO
        self._recent = 0  # frames for which the last change still is

    def look(self, time: int, samples: Samples) -> Timing | None:
        """For windows throughout which the sensor was alive. Returns `Samples.timing`, which costs much to find."""
        if not self.is_due(time):
            return None
        times, _ = without_copies(samples.times, samples.series)
        self.take(found := self.timing(times), len(times))
        return found if len(times) == len(samples.times) else None

    def is_due(self, time: int) -> bool:
        """Call it once for each frame. If it is true, `take` must follow."""
        self._recent -= self._recent > 0
        if due := time >= self._due:
            self._due = time + self._span
        return due

    def timing(self, times: Times) -> Timing | None:
        return timing(times, self._window, self.sample_rate)

    def take(self, found: Timing | None, readings: int) -> None:
        if found is None:
            return
        self.basis = self.basis or Basis(float(f"{found.rate:.4g}"), self._window)
        if not found.regular and readings < MANY:
            self._agreeing = 0
        elif self._agreeing and abs(math.log(found.rate / self._seen)) < STEADY:
            self._agreeing += 1
        else:
            self._seen, self._agreeing = found.rate, 1
        if self._agreeing == WINDOWS and not self._believed:
            self._believed = found.rate
        elif self._agreeing == WINDOWS and abs(math.log(found.rate / self._believed)) > CHANGE:
            self._change = self._believed, found.rate
            self._believed, self._recent = found.rate, RECENT

    @property
    def is_news(self) -> bool:
        """Whether the rate has just changed."""
        return self._recent > 0

    def explains(self, jumped: Iterable[str]) -> bool:
        """Whether these features are all bands, and the rate has just changed."""
        return self.is_news and all(feature.endswith(_MOVED) for feature in jumped)

    def take_change(self) -> dict[str, float] | None:
        """The details of an event, once."""
        change, self._change = self._change, None
        return change and {"from": float(f"{change[0]:.3g}"), "to": float(f"{change[1]:.3g}")}

    def state(self) -> list[Any]:
        return [self.basis and list(self.basis), self._believed, self._seen, self._agreeing, self._due, self._recent]

    def restore(self, state: list[Any]) -> None:
        basis, self._believed, self._seen, self._agreeing, self._due, self._recent = state
        self.basis = Basis(*basis) if basis else self.basis
