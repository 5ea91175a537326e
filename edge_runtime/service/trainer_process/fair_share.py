"""Whose turn it is."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)

URGENT_WEIGHT = 16


class FairShare(Generic[Key]):
    """The one that has had the least time goes next. Urgent work counts for less, so it comes first but starves none.

    Rest earns the next turn, and no more than that.
    """

    def __init__(self) -> None:
        self._used: dict[Key, float] = {}
        self._floor = 0.0

    def choose(self, ready: Iterable[Key]) -> Key:
        chosen = min(ready, key=lambda key: self._used.get(key, 0.0))
        self._floor = max(self._floor, self._used.get(chosen, 0.0))
        return chosen

    def charge(self, key: Key, seconds: float, urgent: bool) -> None:
        """For the turn that `choose` has just given."""
        self._used[key] = self._floor + seconds / (URGENT_WEIGHT if urgent else 1)

    def forget(self, key: Key) -> None:
        self._used.pop(key, None)
