"""Accuracy and calibration on labelled frames, for each generation."""

from __future__ import annotations

from dataclasses import dataclass, field

from edge_runtime.readings.liveness import KEPT_GENERATIONS
from edge_runtime.records import UNKNOWN, Outcome
from edge_runtime.status.snapshot import Score

BINS = 10
UNSCORED = 0  # in place of the generation of a frame whose prediction is lost


@dataclass
class _Tally:
    frames: int = 0
    labelled: int = 0
    right: int = 0
    repeated: int = 0
    answered: int = 0
    excess: list[float] = field(default_factory=lambda: [0.0] * BINS)  # of confidence over being right, in each bin


@dataclass
class Scoreboard:
    """No answer counts as wrong. Calibration error is the expected one, over the frames that were given a class."""

    _tallies: dict[int, _Tally] = field(default_factory=dict)  # by generation

    def count_frames(self, generation: int, frames: int) -> None:
        if generation not in self._tallies:
            self._tallies[generation] = _Tally()
            if len(self._tallies) > KEPT_GENERATIONS:
                del self._tallies[min(self._tallies)]
        self._tallies[generation].frames += frames

    def add(self, outcome: Outcome) -> None:
        tally = self._tallies.get(outcome.generation)
        for label, sign in ((outcome.previous, -1), (outcome.label, 1)):
            if tally is None or label is None:
                continue
            right = label == outcome.prediction
            tally.labelled += sign
            tally.right += sign * right
            tally.repeated += sign * (label == outcome.last_label)
            if outcome.prediction not in (None, UNKNOWN):
                tally.answered += sign
                tally.excess[min(int(outcome.confidence * BINS), BINS - 1)] += sign * (outcome.confidence - right)

    def rows(self) -> list[Score]:
        return [
            {
                "generation": generation,
                "frames": tally.frames,
                "labelled": tally.labelled,
                "accuracy": _share(tally.right, tally.labelled),
                "repeat_last_label": _share(tally.repeated, tally.labelled),
                "calibration_error": _share(sum(map(abs, tally.excess)), tally.answered),
            }
            for generation, tally in self._tallies.items()
        ]


def _share(amount: float, total: int) -> float | None:
    return round(amount / total, 4) if total else None
