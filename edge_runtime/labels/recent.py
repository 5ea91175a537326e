"""The newest frames with their predictions, by which a label that comes later is scored. Times are microseconds."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from edge_runtime.common.micros import LONG_AGO, seconds
from edge_runtime.records import Outcome, Prediction

REMEMBERED = 8192  # frames, at least. A label for an older one is learned, but is not scored.
if TYPE_CHECKING:
    Column = array[Any]
else:  # where an array's type takes no parameter
    Column = array


@dataclass
class RecentFrames:
    """Each column has an item for each frame. A class is a place in `_names`."""

    _time: Column = field(default_factory=lambda: array("q"))
    _generation: Column = field(default_factory=lambda: array("i"))
    _prediction: Column = field(default_factory=lambda: array("i"))
    _confidence: Column = field(default_factory=lambda: array("f"))
    _last_label: Column = field(default_factory=lambda: array("i"))  # the newest that was known at the frame's time
    _label: Column = field(default_factory=lambda: array("i"))
    _names: list[str | None] = field(default_factory=lambda: [None])
    _newest_labelled: int = LONG_AGO
    _newest_label: int = 0

    @property
    def last(self) -> int:
        return self._time[-1] if self._time else LONG_AGO

    @property
    def is_last_labelled(self) -> bool:
        return bool(self._label[-1])

    def has_any(self, first: int, last: int) -> bool:
        return bisect_left(self._time, first) < bisect_right(self._time, last)

    def add(self, times: Sequence[int], generation: int, predictions: Sequence[Prediction | None]) -> None:
        said, count = [each.prediction if each else None for each in predictions], len(times)
        codes = {name: self._code(name) for name in dict.fromkeys(said)}
        self._time.fromlist(list(times))
        self._generation.fromlist([generation] * count)
        self._prediction.fromlist([codes[name] for name in said])
        self._confidence.fromlist([each.confidence if each else 0.0 for each in predictions])
        self._last_label.fromlist([self._newest_label] * count)
        self._label.fromlist([0] * count)
        if (surplus := len(self._time) // REMEMBERED - 1) > 0:
            for column in (
                self._time,
                self._generation,
                self._prediction,
                self._confidence,
                self._last_label,
                self._label,
            ):
                del column[: surplus * REMEMBERED]

    def label(self, name: str | None, first: int, last: int) -> list[Outcome]:
        """Gives the frames of a span this label, or none. Returns an outcome for each that had another."""
        code, places = self._code(name), range(bisect_left(self._time, first), bisect_right(self._time, last))
        outcomes = list(self._outcomes(name, places))
        self._label[places.start : places.stop] = array("i", [code]) * len(places)
        if places and self._time[places[-1]] >= self._newest_labelled and name is not None:
            self._newest_labelled, self._newest_label = self._time[places[-1]], code
        return outcomes

    def _outcomes(self, name: str | None, places: range) -> Iterator[Outcome]:
        names = self._names
        for at in places:
            if (previous := names[self._label[at]]) != name:
                answer = names[self._prediction[at]], self._confidence[at], self._generation[at]
                yield Outcome(seconds(self._time[at]), name, previous, *answer, names[self._last_label[at]])

    def rename(self, renamed: Mapping[str, str]) -> None:
        self._names = [name and renamed.get(name, name) for name in self._names]

    def _code(self, name: str | None) -> int:
        if name not in self._names:
            self._names.append(name)
        return self._names.index(name)
