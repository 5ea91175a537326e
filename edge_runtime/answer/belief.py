"""The class that the machine is believed to be in, from the answers so far. It never waits for a later frame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from trainer import spells


@dataclass
class Belief:
    """A sure answer changes it at once, and doubtful ones do so together."""

    _shares: dict[str, float] = field(default_factory=dict)  # by name, as the next predictor may have other classes

    def follow(
        self, classes: Sequence[str], probabilities: list[list[float]], persistence: Sequence[float], alone: bool
    ) -> list[int]:
        """For each frame, the place of that class. With no `persistence`, it is the frame's likeliest.

        With `alone`, each frame is taken as if it were the first.
        """
        places = [own.index(max(own)) for own in probabilities]
        if alone:
            self.forget()
        if not any(persistence):
            return places
        shares, nothing = [self._shares.get(name, 0.0) for name in classes], [0.0] * len(classes)
        stay = max(persistence)
        for frame, own in enumerate(probabilities):
            shares = nothing if alone else shares
            if persistence[places[frame]]:  # a brief class would be lost among the others
                shares = spells.believed(shares, own, stay)
                places[frame] = shares.index(max(shares))
        self._shares = dict(zip(classes, shares, strict=True))
        return places

    def forget(self) -> None:
        self._shares = {}
