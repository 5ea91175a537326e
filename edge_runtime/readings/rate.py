"""A sensor's rate: the first, on which its bands are laid out, and changes since."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_runtime.common.micros import LONG_AGO, NEVER, micros
from edge_runtime.features.copies import without_copies
from edge_runtime.features.extractor import Basis, Times, Windows
from edge_runtime.features.stacks import stacks
from edge_runtime.features.statistics import STATISTICS
from edge_runtime.features.timing import FEWEST, timing
from trainer.saving import Unsaved

CHANGE = math.log(1.1)  # a smaller one is not reported
STEADY = math.log(1.03)
WINDOWS = 4  # that do not overlap, and agree on a rate, before it is believed
MANY = 1000  # readings, whose mean rate is sure however irregular they are
RECENT = 200  # frames, within which a learner judges a jump
#: The default bands are shares of the rate. A spectrum's stay, but the sensor's noise spreads over more or fewer.
_MOVED = (*(f".{name}" for name in STATISTICS if name.startswith("band")), "_dB")


class RateFindings(NamedTuple):
    """What a block of frames has shown of a sensor's rate. Places are those of the frames in the block."""

    basis_from: int  # the first frame for which the basis was known, or the number of frames if it still is not
    changes: list[tuple[int, dict[str, float]]]  # the place and the details of each `rate_changed` event


@dataclass
class RateWatch:
    """Follows a sensor's rate, in windows that do not overlap. Times are microseconds."""

    _window: Unsaved[float] = 0.0  # seconds
    sample_rate: Unsaved[float | None] = None  # that the map gives
    basis: Basis | None = None
    _believed: float = 0.0
    _seen: float = 0.0
    _agreeing: int = 0  # windows in a row that have shown the rate that was last seen
    _due: int = LONG_AGO
    _frames_left: int = 0  # for which the last change is still recent
    _recent: tuple[tuple[int, int], ...] = ()  # from when and until when each change was recent

    def __post_init__(self) -> None:
        self._span = micros(self._window)
        if self.basis is None and self.sample_rate and self._window:
            self.basis = Basis(self.sample_rate, self._window)

    def follow(self, frame_times: Times, windows: Windows, first_full: int) -> RateFindings:
        """Takes the next frames, each with its window. The windows before the place `first_full` are not looked at."""
        times: list[int] = frame_times.tolist()
        basis_from, changes, counted = 0 if self.basis else len(times), [], first_full
        for place, rate, is_sure in self._measure(windows, self._take_due(times, first_full)):
            if not self.basis:
                self.basis, basis_from = Basis(float(f"{rate:.4g}"), self._window), place
            if change := self._take_rate(rate, is_sure):
                changes.append((place, change))
                self._count_down(times[counted : place + 1])
                earlier = [(since, min(until, times[place])) for since, until in self._recent if until > times[0]]
                self._recent, self._frames_left, counted = (*earlier, (times[place], NEVER)), RECENT, place + 1
        self._count_down(times[counted:])
        return RateFindings(basis_from, changes)

    def _take_due(self, times: list[int], place: int) -> list[int]:
        """The places, from `place` on, of the frames whose windows do not overlap the last that was looked at."""
        due = []
        while (place := bisect_left(times, self._due, place)) < len(times):
            due.append(place)
            self._due, place = times[place] + self._span, place + 1
        return due

    def _measure(self, windows: Windows, due: list[int]) -> list[tuple[int, float, bool]]:
        """For each of these windows that shows a rate, in order: its place, the rate, and whether that is sure."""
        starts, ends = windows.starts, windows.ends
        if not (due := [place for place in due if ends.item(place) - starts.item(place) >= FEWEST]):
            return []
        places, rates = np.array(due), list[tuple[int, float, bool]]()
        for stack in stacks(windows.only(places)):
            for part in without_copies(stack):
                if found := timing(part.times, self._window, self.sample_rate):
                    sure = found.regular.tolist() if part.times.shape[1] < MANY else [True] * len(part.places)
                    rates += zip(places[part.places].tolist(), found.rate.tolist(), sure, strict=True)
        return sorted(rates)

    def _take_rate(self, rate: float, is_sure: bool) -> dict[str, float] | None:
        """Returns the details of an event, if this window completes the evidence of a change."""
        if not is_sure:
            self._agreeing = 0
        elif self._agreeing and abs(math.log(rate / self._seen)) < STEADY:
            self._agreeing += 1
        else:
            self._seen, self._agreeing = rate, 1
        if self._agreeing != WINDOWS or (self._believed and abs(math.log(rate / self._believed)) <= CHANGE):
            return None
        before, self._believed = self._believed, rate
        return {"from": float(f"{before:.3g}"), "to": float(f"{rate:.3g}")} if before else None

    def _count_down(self, times: list[int]) -> None:
        """Counts these frames, and notes the time of the one at which the last change stops being recent."""
        if 0 < self._frames_left <= len(times):
            *earlier, (since, _) = self._recent
            self._recent = (*earlier, (since, times[self._frames_left - 1]))
        self._frames_left = max(self._frames_left - len(times), 0)

    def explains(self, jumped: Iterable[str], time: int) -> bool:
        """Whether these features are all bands, and the rate had changed shortly before `time`."""
        is_recent = any(since <= time < until for since, until in self._recent)
        return is_recent and all(feature.endswith(_MOVED) for feature in jumped)
