"""The line between the pipeline and a learner, which may be in another process."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from trainer.interface import Frame, Frames, Handover, Learner, Report, Sensor, Update

if TYPE_CHECKING:
    from edge_runtime.predictor import Predictor


class Declaration(NamedTuple):
    """The classes and sensors of the map. A learner needs the newest one before any other message."""

    classes: tuple[str, ...]
    sensors: tuple[Sensor, ...]
    renamed: tuple[tuple[str, str], ...] = ()  # classes, each by its old name and its new one
    healthy: tuple[str, ...] = ()  # the classes that say that all is well
    context: tuple[str, ...] = ()  # the channels that are causes
    baseline: tuple[float, ...] = ()  # its first and its last stamp, once it is learned


class Labelling(NamedTuple):
    """A class for the frames with stamps from `first` to `last`, all sent already. None withdraws it."""

    name: str | None
    first: float
    last: float


class Recall(NamedTuple):
    """Old frames once more, for a label that follows. With a `name` they are in a row, and get that label at once."""

    frames: Sequence[Frame]
    name: str | None = None


PipelineMessage = Declaration | Frames | Labelling
LearnerMessage = PipelineMessage | Recall


def deliver(message: LearnerMessage, learner: Learner) -> None:
    if isinstance(message, Frames):
        for place in range(len(message.stamps)):
            learner.observe(message.frame(place))
    elif isinstance(message, Labelling):
        learner.label(message.name, message.first, message.last)
    elif isinstance(message, Recall):
        learner.recall(message.frames)
        if message.name is not None and message.frames:
            learner.label(message.name, message.frames[0].stamp, message.frames[-1].stamp)
    else:
        for old, new in message.renamed:
            learner.rename(old, new)
        learner.declare(message.classes, message.sensors)
        learner.declare_healthy(message.healthy, message.context, message.baseline)


class TrainerLink(Protocol):
    def send(self, message: PipelineMessage) -> None:
        """Pass a message on. Live, this never blocks. The arrays of its frames are never changed afterwards."""

    def poll(self) -> Sequence[Update | Predictor]:
        """What the learner has produced since the last call, oldest first. Called for every frame, so it is cheap.

        It may give the result of `Predictors.prepare` for an `ExportedPredictor`, which spares the serving thread.
        """

    def report(self) -> Report:
        """The learner's latest account of itself."""

    def look_ahead(self, coming: Frames) -> int:
        """How many of these frames may be answered together, since `poll` has nothing until after the last.

        They have no labels, and they are sure to be the next that it is sent.
        """
        return 1

    def handover(self) -> Handover | None:
        """That part of its report."""
        return self.report().get("handover")


class InStep(TrainerLink):
    """A learner in this process that does all its due training before the next frame, so a seed fixes the result.

    Unlabelled frames reach it before they are answered, up to the first after which it has news for the pipeline.
    """

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._updates: list[Update] = [latest] if (latest := learner.latest()) else []
        self._ahead = 0  # frames that the learner has had, and that have not been sent yet

    def look_ahead(self, coming: Frames) -> int:
        if self._ahead or not self._learner.exports:  # With no export, the learner itself answers the frames.
            return max(self._ahead, 1)
        while True:
            count = self._learner.idle_frames(coming.frame(self._ahead))
            self._observe(frames := coming.only(slice(self._ahead, self._ahead + count)))
            self._ahead += len(frames.stamps)
            # The last frame may get a label, which comes before the training.
            if self._ahead == len(coming.stamps) or self._learn():
                return self._ahead

    def send(self, message: PipelineMessage) -> None:
        if not isinstance(message, Frames):
            deliver(message, self._learner)
        elif self._ahead:
            self._ahead -= len(message.stamps)
        else:
            self._observe(message)

    def handover(self) -> Handover | None:
        return self._learner.handover()

    def poll(self) -> Sequence[Update]:
        if self._ahead or not self._learn():
            return ()
        updates, self._updates = self._updates, []
        return updates

    def report(self) -> Report:
        return self._learner.report()

    def _observe(self, frames: Frames) -> None:
        if len(frames.stamps) > 1:
            self._learner.observe_all(frames)
        else:
            self._learner.observe(frames.frame(0))

    def _learn(self) -> bool:
        """Returns whether there is news."""
        while self._learner.learn():
            pass
        self._updates += self._learner.take_updates()
        return bool(self._updates)
