"""The class that the machine is believed to be in, from the answers so far. It never waits for a later frame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from trainer import spells


@dataclass
class Belief:
    """A sure answer changes it at once, and doubtful ones do so together."""

    _shares: dict[str, float] = field(default_factory=dict)  # by name, as the next predictor may have other classes

    def follow(self, classes: Sequence[str], probabilities: Sequence[float], stay: float) -> int:
        """The place of that class among the answer's."""
        known = self._shares
        shares = spells.believed([known.get(name, 0.0) for name in classes], probabilities, stay)
        self._shares = dict(zip(classes, shares))  # noqa: B905 - `strict` would double the time of this line
        return shares.index(max(shares))

    def forget(self) -> None:
        self._shares = {}
