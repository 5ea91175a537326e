"""The interface that every method offers, and the plain values that cross it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Features = Mapping[str, Floats]
#: A frame with a lower stamp is from another machine. No time of this one is so low.
BORROWED = -float(1 << 42)


@dataclass(frozen=True)
class Sensor:
    """A group of features that come and go together. Feature names are unique over all sensors."""

    name: str
    features: tuple[str, ...]
    shape: tuple[int, ...] | None = None  # of an array sensor, whose features are its cells in row order
    replaces: str | None = None
    conversion: str = field(default="", compare=False)  # any text. When it changes, a handover is tested afresh.


class Frame(NamedTuple):
    """The sensors that are online at one moment, each with its unscaled features and NaN for a missing one.

    `stamp` is any number that never falls from one frame to the next. Labels refer to frames by it.
    `newcomers` are the sensors that have joined during the overlap under way, and are alive.
    """

    stamp: float
    features: Features
    generation: int = 1
    newcomers: frozenset[str] = frozenset()


class Frames(NamedTuple):
    """A block of frames in a row that have the same sensors. Each array has a row for each frame."""

    stamps: NDArray[np.float64]
    features: Features
    generation: int = 1
    newcomers: frozenset[str] = frozenset()

    def frame(self, place: int) -> Frame:
        features = {name: values[place] for name, values in self.features.items()}
        return Frame(self.stamps.item(place), features, self.generation, self.newcomers)

    def only(self, places: slice) -> Frames:
        features = {name: values[places] for name, values in self.features.items()}
        return Frames(self.stamps[places], features, self.generation, self.newcomers)


@dataclass(frozen=True)
class Options:
    """What every method may be told."""

    seed: int = 0
    device: Literal["auto", "cpu", "cuda"] = "auto"
    effort: float = 1.0  # scales the number of training steps
    correct_units: bool = False  # undo a sensor's change to another known unit, and do not just report it
    archive: Path | None = None  # the folder for what is kept of retired sensors; a temporary one otherwise
    archive_bytes: int = 64 << 20


class Examples(NamedTuple):
    """Frames that a predictor has learned, as its input takes them."""

    frames: Floats
    classes: NDArray[np.int64]  # of each, as a place among the predictor's
    #: For each class and feature, whether the values are only estimates: that sensor has not been seen on that class.
    estimated: NDArray[np.bool_] | None = None
    #: For each feature, whether its sensor joined later, and neither labels nor a twin's history vouch for it.
    unvouched: NDArray[np.bool_] | None = None


@dataclass(frozen=True)
class ExportedPredictor:
    """A predictor, with frames and torch's answers to them that a runtime checks it against before serving it.

    `model` is ONNX: input `features` (float32, batch x features, unscaled, NaN where missing), output `probabilities`,
    and JSON metadata `features` and `classes`. For each class, further metadata may give its `persistence` (see
    `trainer.spells`) and whether it is the `usual` one.
    `references` lists the kinds of novelty that it judges (see `trainer.novelty.reference`).
    It lists only the features that it can use, and says nothing of value about a frame that has none of them.
    Any further output has a row for each frame too, and is served only
    if `also_expected` has torch's values for it. On the `examples` a runtime finds out which classes the model can
    still tell apart when features are missing.
    """

    model: bytes
    probe: Floats
    expected: Floats
    also_expected: Mapping[str, Floats] = field(default_factory=dict)
    examples: Examples | None = None
    known: tuple[str, ...] | None = None  # the classes that it has learned from frames, where the method says
    withdrawn: tuple[str, ...] = ()  # classes whose labels were all withdrawn or corrected
    repeated: bool = False  # by `Learner.latest`, with the stamp that it first had
    stamp: float | None = None  # of the newest frame that the learner had seen when it made this
    borrowed: tuple[str, ...] = ()  # the classes that have frames from another machine
    only_borrowed: tuple[str, ...] = ()  # those of them that have too few labels from this one
    needs_its_sensors: bool = False  # It must not answer once one is lost, unless its examples show that it can.
    judges_novelty: bool = False  # Its method does, although this one may have had too few frames for that.


@dataclass(frozen=True)
class VirtualSensorModel:
    """Reconstructs the features of dead sensors from the live ones. It replaces any earlier one.

    `model` is ONNX: input `features` as for a predictor, output `estimates` (unscaled), and JSON metadata `features`,
    `estimates` (feature names) and `errors` (for each, the root mean square error on overlap frames not fitted to).
    """

    model: bytes


@dataclass(frozen=True)
class Notice:
    """Something that a learner found out. `details` can be written as JSON."""

    event: Literal["drift", "sensor_changed"]
    sensor: str | None = None
    details: Mapping[str, Any] = field(default_factory=dict)


Update = ExportedPredictor | VirtualSensorModel | Notice


#: A class is `carried` if the overlap has not shown it, and it rests on the history of the newcomers' twins.
ClassState = Literal["ready", "carried", "weak", "untested"]


HANDOVER_FRAMES = 60  # that are compared, before a handover test can pass
CLASS_FRAMES = 5  # of a class, before there is a verdict on it
CLASS_AGREEMENT = 0.7  # the share of them that has to be found


class ClassReadiness(TypedDict):
    state: ClassState
    frames: int  # overlap frames of this class on which the newcomers were tested
    needed: int  # frames it takes for a verdict
    agreement: float | None  # for a carried class, the share of its history that is found


class _HandoverScope(TypedDict, total=False):
    keep: list[str]  # the old sensors that were tested together with the newcomers
    stamp: float | None  # of the newest frame that the learner has seen
    predictor: float | None  # the stamp of the oldest predictor that `ready` holds for


class Handover(_HandoverScope):
    """How well the sensors that will remain agree with the old model, on frames not yet trained on.

    This is evidence. Only the pipeline knows whether those sensors are alive and served.
    """

    newcomers: list[str]
    ready: bool
    frames: int
    agreement: float | None
    classes: dict[str, ClassReadiness]


class Report(TypedDict, total=False):
    """A learner's account of itself. It can be written as JSON, and a method leaves out what it does not have."""

    device: str
    steps: int
    kept_frames: int
    kept_labels: dict[str, int]
    experts: dict[str, float]  # weights of the "old" and the "new" classifier, and any others
    depths: list[float]  # hedge weights, shallowest first
    discriminant: float  # the share of the new classifier's answer that is not its network's
    handover: Handover | None  # during an overlap
    untested: list[str]  # classes that the present sensors took over without having been seen on


class LatentPoints(NamedTuple):
    """The same overlap frames in the shared subspace, as the old and the new sensors place them."""

    old: Floats
    new: Floats
    classes: list[str]  # of each frame, by its label or else by the old model


class State(NamedTuple):
    """All that a learner needs to go on exactly as it would have. `meta` can be written as JSON."""

    arrays: dict[str, NDArray[Any]]
    meta: dict[str, Any]

    @staticmethod
    def join(parts: Mapping[str, State], separator: str = "/") -> State:
        """The states of several objects as one. The separator goes into the arrays' names, and so to disk."""
        arrays = {name + separator + key: array for name, part in parts.items() for key, array in part.arrays.items()}
        return State(arrays, {name: part.meta for name, part in parts.items()})

    def part(self, name: str, separator: str = "/") -> State:
        """One of the states that were joined."""
        return State(self.arrays_of(name, separator), self.meta[name])

    def arrays_of(self, name: str, separator: str = "/") -> dict[str, NDArray[Any]]:
        prefix = name + separator
        return {key.removeprefix(prefix): array for key, array in self.arrays.items() if key.startswith(prefix)}


class Learner(ABC):
    """An online classifier over sensors that come and go.

    Call `declare` once, then for each frame `predict`, `observe`, `label` if there is one, and `learn`.
    """

    #: Whether `take_updates` yields ONNX predictors. Without them a method can be replayed but not served.
    exports: bool = False
    #: Whether it takes frames from another machine through `recall`, and keeps them apart from its own.
    borrows: bool = False

    @abstractmethod
    def declare(self, classes: Sequence[str], sensors: Sequence[Sensor]) -> None:
        """Name the classes and the sensors that may appear. When called again, keeps all that still applies."""

    def declare_healthy(  # noqa: B027
        self, classes: Sequence[str], context: Sequence[str] = (), baseline: Sequence[float] = ()
    ) -> None:
        """Name the classes that say that all is well. Until this is called, none does.

        `context` has the channels or features that are causes. `baseline` has the first and the last stamp of the
        frames that are only taken to be healthy, so that a few of them may be faults.
        """

    @abstractmethod
    def predict(self, features: Features) -> Floats | None:
        """Probabilities in the order of the declared classes, or None where there is no model for these sensors."""

    @abstractmethod
    def observe(self, frame: Frame) -> None:
        """Take in a frame, as yet unlabelled. The arrays are copied where they are kept."""

    def idle_frames(self, first: Frame) -> int:
        """How many frames like this one it can observe, with no label, while `learn` has work only after the last."""
        return 1

    def observe_all(self, frames: Frames) -> None:
        """Like `observe` for each, for no more than `idle_frames`."""
        for place in range(len(frames.stamps)):
            self.observe(frames.frame(place))

    @abstractmethod
    def label(self, name: str | None, first: float, last: float) -> int:
        """Label the frames with stamps from `first` to `last`, and return how many of them are still kept.

        Saying it twice changes nothing, another name corrects it, and None withdraws it.
        Raises ValueError for a class that was not declared.
        """

    def recall(self, frames: Sequence[Frame]) -> None:  # noqa: B027
        """Take in frames from long ago again, in any order, so that a `label` call that follows at once finds them.

        Their features are in the order of the present declaration. Stamps that it still has are skipped.
        Frames with stamps below `BORROWED` teach their class. They are not familiar, and not counted as labels.
        """

    def rename(self, old: str, new: str) -> None:  # noqa: B027
        """Know under `new` all that is known of the class `old`. Saying it twice changes nothing."""

    @abstractmethod
    def learn(self, steps: int | None = None) -> bool:
        """Do the training that is due, or about `steps` steps of it, and return whether more is due.

        What is due depends on the frames and labels alone, never on a clock. The call is cheap when nothing is.
        """

    def take_updates(self) -> list[Update]:
        """What `learn` has produced since the last call, oldest first. The call is cheap."""
        return []

    def latest(self) -> ExportedPredictor | None:
        """After `restore`: the last predictor again, for a runtime that has lost it. None if a newer one is coming."""
        return None

    def report(self) -> Report:
        return {}

    def handover(self) -> Handover | None:
        """That part of the report. It is asked for at every frame of an overlap."""
        return self.report().get("handover")

    def latent_points(self) -> LatentPoints | None:
        """For the overlap under way or else the last one, where the method has a latent subspace."""
        return None

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def restore(self, state: State) -> None:
        """Continue from `state`, on a learner that was just created. Call `declare` afterwards."""
