"""What a predictor says, before any decision is made from it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from numpy.typing import NDArray

from trainer.interface import Floats


class Answer(NamedTuple):
    """What a predictor says of some frames. Each array has a row for each frame."""

    classes: Sequence[str]
    probabilities: Floats  # in the order of `classes`
    outputs: Mapping[str, NDArray[Any]] = MappingProxyType({})  # further ones by their names in ONNX, and `ABSENT`
    persistence: Sequence[float] = ()  # of each class, if they come in spells

    def only(self, frames: slice) -> Answer:
        if frames.stop - frames.start == len(self.probabilities):
            return self
        outputs = {name: values[frames] for name, values in self.outputs.items()}
        return Answer(self.classes, self.probabilities[frames], outputs, self.persistence)
