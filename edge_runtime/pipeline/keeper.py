"""The end of a frame's way: with its prediction it goes to the store, the learner and the labels that wait for it."""

from __future__ import annotations

from collections.abc import Sequence

from edge_runtime.labels.labels import Labels
from edge_runtime.labels.scoring import UNSCORED, Scoreboard
from edge_runtime.link import TrainerLink
from edge_runtime.records import Prediction
from edge_runtime.store.ledger import Ledger
from trainer.interface import Frames, Handover


class Keeper:
    """Takes blocks of frames that have been answered. Times are microseconds."""

    def __init__(self, ledger: Ledger, trainer: TrainerLink, labels: Labels, scoreboard: Scoreboard) -> None:
        self.frames = 0  # that have gone to the learner
        self._ledger, self._store, self._trainer = ledger, ledger.frames, trainer
        self._labels, self._scoreboard = labels, scoreboard

    def takes_singly(self, first: int) -> bool:
        """Whether something may answer to the frame at this time, so that it has to be kept by itself."""
        return self._labels.awaits_frames or first <= self._store.newest

    def look_ahead(self, coming: Frames) -> int:
        """How many of these frames may be kept together. They must be the next that `keep` gets."""
        return self._trainer.look_ahead(coming)

    def keep_unlearned(self, times: Sequence[int], frames: Frames, predictions: Sequence[Prediction | None]) -> None:
        """Frames for the history alone, such as those of a machine that stands still."""
        self._store.add(times, frames, predictions, learnable=False)

    def keep(
        self, times: Sequence[int], frames: Frames, predictions: Sequence[Prediction | None], is_scored: bool
    ) -> None:
        """No more than `look_ahead` allows. The prediction is None where there was no model."""
        self.count(frames.generation, len(times))
        # The store comes first, since the trainer's process is fed from it.
        were_open = self._ledger.offer(times) if self._store.add(times, frames, predictions) else []
        self._trainer.send(frames)
        self._labels.after_frames(times, frames.generation if is_scored else UNSCORED, predictions, were_open)

    def count(self, generation: int, frames: int = 1) -> None:
        self.frames += frames
        self._scoreboard.count_frames(generation, frames)

    def evidence(self) -> Handover | None:
        """The learner's newest result of the handover test."""
        return self._trainer.handover()
