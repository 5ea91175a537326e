"""The end of a frame's way: with its prediction it goes to the store, the learner and the labels that wait for it."""

from __future__ import annotations

from collections.abc import Sequence

from edge_runtime.common.micros import seconds
from edge_runtime.labels.labels import Labels
from edge_runtime.labels.scoring import UNSCORED, Scoreboard
from edge_runtime.link import BlockLink, TrainerLink
from edge_runtime.records import Prediction
from edge_runtime.store.history import History
from edge_runtime.store.ledger import Ledger
from trainer.interface import Frames, Handover

FEWEST_TOGETHER = 4


class Keeper:
    """Takes blocks of frames that have been answered. Times are microseconds."""

    def __init__(
        self, history: History, ledger: Ledger, trainer: TrainerLink, labels: Labels, scoreboard: Scoreboard
    ) -> None:
        self.frames = 0  # that have gone to the learner
        self._history, self._ledger, self._trainer = history, ledger, trainer
        self._labels, self._scoreboard = labels, scoreboard
        self._blocks = trainer if isinstance(trainer, BlockLink) else None

    def room(self, coming: Frames) -> int:
        """How many of these frames may be kept together, since nothing answers to any but the last. At least one."""
        if self._blocks is None or coming.newcomers or self._labels.awaits_frames:
            return 1
        first = coming.frame(0)
        return max(self._blocks.room(first), 1) if first.stamp > seconds(self._ledger.newest) else 1

    def keep_unlearned(self, times: Sequence[int], frames: Frames, predictions: Sequence[Prediction | None]) -> None:
        """Frames for the history alone, such as those of a machine that stands still."""
        for place, time in enumerate(times):
            self._history.add(time, frames.frame(place), predictions[place], learnable=False)

    def keep(
        self, times: Sequence[int], frames: Frames, predictions: Sequence[Prediction | None], is_scored: bool
    ) -> None:
        """No more than `room` allows. The prediction is None where there was no model."""
        for place, time in enumerate(times) if self._history.limit else ():
            self._history.add(time, frames.frame(place), predictions[place], learnable=True)
        said = [(each.prediction, each.confidence) if each else (None, 0.0) for each in predictions]
        generation = frames.generation if is_scored else UNSCORED
        self.count(frames.generation, len(times))
        if self._blocks and len(times) >= FEWEST_TOGETHER:
            self._ledger.add_frames(times, frames)
            self._blocks.send_all(frames)
            self._labels.after_frames(times, generation, said)
            return
        for place, (time, (name, confidence)) in enumerate(zip(times, said, strict=True)):
            # The ledger comes first, so that it is never behind a learner.
            were_open = self._ledger.add_frame(frame := frames.frame(place), name)
            self._trainer.send(frame)
            self._labels.after_frame(time, generation, name, confidence, were_open)

    def count(self, generation: int, frames: int = 1) -> None:
        self.frames += frames
        self._scoreboard.count_frames(generation, frames)

    def evidence(self) -> Handover | None:
        """The learner's newest result of the handover test."""
        return self._blocks.handover() if self._blocks else self._trainer.report().get("handover")
