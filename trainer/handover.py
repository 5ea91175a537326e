"""Is it safe to unplug the old sensors? Decided from frames that the newcomers had not been trained on."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from trainer.interface import ClassReadiness, Handover

WINDOW = 30  # the newest frames of each class count, since the first ones met an untrained network
NEEDED = 5  # frames of a class before there is a verdict on it
CLASS_READY = 0.7
FEWEST_FRAMES = 60
READY = 0.75
LAPSED = 0.65  # well below that, so that the verdict does not flap


@dataclass
class Trial:
    """The newcomers' answers on their own, against a label or else the old model. Can be written as JSON."""

    newcomers: list[str] = field(default_factory=list)
    outcomes: dict[str, list[bool]] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    own: list[list[str]] = field(default_factory=list)  # expected and answered, with no help from survivors
    announced: bool = False

    def record(self, expected: Sequence[str], answered: Sequence[str], unaided: Sequence[str]) -> None:
        self.own = [*self.own, *map(list, zip(expected, unaided, strict=True))][-10 * WINDOW :]
        for name, answer in zip(expected, answered, strict=True):
            self.counts[name] = self.counts.get(name, 0) + 1
            # A common class keeps more frames, as long as those are the newer half of its frames.
            window = max(NEEDED, min(max(WINDOW, self.counts[name] // 4), self.counts[name] // 2 + 1, 10 * WINDOW))
            self.outcomes[name] = [*self.outcomes.get(name, []), name == answer][-window:]

    def _readiness(self, name: str) -> ClassReadiness:
        frames = self.counts.get(name, 0)
        agreement = float(np.mean(self.outcomes[name])) if frames else None
        if agreement is None or frames < NEEDED:
            return {"state": "untested", "frames": frames, "needed": NEEDED, "agreement": agreement}
        state = "ready" if agreement >= CLASS_READY else "weak"
        return {"state": state, "frames": frames, "needed": NEEDED, "agreement": agreement}  # type: ignore[typeddict-item]

    def _has_skill(self) -> bool:
        """Whether the unaided answers are right well beyond what their own mix of classes would be by luck."""
        expected, answered = (Counter(side) for side in zip(*self.own, strict=True))
        frames = len(self.own)
        luck = sum(count * answered[name] for name, count in expected.items()) / frames**2
        right = sum(name == answer for name, answer in self.own) / frames
        return right > luck + 3 * math.sqrt(luck * (1 - luck) / frames)

    def verdict(self, classes: Sequence[str]) -> Handover:
        """Ready takes two classes told apart. One class proves nothing, nor does a guess at the commonest."""
        each = {name: self._readiness(name) for name in classes}
        seen = [(entry["agreement"], entry["frames"]) for entry in each.values() if entry["agreement"] is not None]
        frames = sum(count for _, count in seen)
        agreement = sum(share * count for share, count in seen) / frames if frames else None
        tested = [entry["agreement"] or 0.0 for entry in each.values() if entry["state"] != "untested"]
        ready = (
            frames >= FEWEST_FRAMES
            and sum(entry["state"] == "ready" for entry in each.values()) >= 2
            and sum(sorted(count for _, count in seen)[:-1]) >= FEWEST_FRAMES / 3
            and (agreement or 0.0) >= READY
            and float(np.mean(tested)) >= CLASS_READY
            and self._has_skill()
        )
        return {"newcomers": self.newcomers, "ready": ready, "frames": frames, "agreement": agreement, "classes": each}
