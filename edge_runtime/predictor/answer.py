"""What a predictor says, before any decision is made from it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from numpy.typing import NDArray

from trainer.interface import Floats


class Answer(NamedTuple):
    """What a predictor says about one frame."""

    classes: Sequence[str]
    probabilities: Floats  # in the order of `classes`
    outputs: Mapping[str, NDArray[Any]] = MappingProxyType({})  # further ones by their names in ONNX, and `ABSENT`
    persistence: Sequence[float] = ()  # of each class, if they come in spells

    def row(self, place: int) -> Answer:
        """Of an answer about many frames, whose arrays have a row for each."""
        outputs = {name: values[place] for name, values in self.outputs.items()}
        return Answer(self.classes, self.probabilities[place], outputs, self.persistence)
