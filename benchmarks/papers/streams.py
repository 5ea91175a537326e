"""A stream of frames whose feature spaces follow each other, and the two papers' ways of cutting one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trainer.interface import Sensor


class Space(NamedTuple):
    sensor: Sensor
    values: np.ndarray  # a row for each row of the data set
    start: int  # frames
    end: int


@dataclass
class Stream:
    spaces: list[Space]
    order: np.ndarray  # of each frame, its row in the data set
    truth: np.ndarray  # of each frame, its class, counted from 0
    labelled: int  # the frames before this one reveal their class
    scored_from: int = 0
    transductive: bool = False  # the scored frames are predicted once all of them have been seen, unlabelled

    @property
    def classes(self) -> list[str]:
        return [f"class{number}" for number in range(self.truth.max() + 1)]


def space(number: int, values: np.ndarray, start: int, end: int) -> Space:
    """Values of more than two axes are an array sensor's."""
    name, rows = f"s{number}", values.reshape(len(values), -1)
    features = tuple(f"{name}.{column}" for column in range(rows.shape[1]))
    return Space(Sensor(name, features, values.shape[1:] if values.ndim > 2 else None), rows, start, end)


def doubly_streaming(
    views: Sequence[np.ndarray], truth: np.ndarray, order: np.ndarray, overlap: int, repeat: bool
) -> Stream:
    """The OLD3S protocol, with every frame labelled.

    With `repeat` each space lives through all rows, as in the paper. Without it the spaces share one pass.
    """
    life = len(order) if repeat else (len(order) + (len(views) - 1) * overlap) // len(views)
    starts = [number * (life - overlap) for number in range(len(views))]
    frames = starts[-1] + life if repeat else len(order)
    ends = [*(start + life for start in starts[:-1]), frames]
    order = np.resize(order, frames)
    spaces = [space(number, *each) for number, each in enumerate(zip(views, starts, ends, strict=True), 1)]
    return Stream(spaces, order, truth[order], labelled=frames)


def three_stages(
    views: Sequence[np.ndarray],
    truth: np.ndarray,
    order: np.ndarray,
    previous: int,
    evolving: int,
    transductive: bool = True,
) -> Stream:
    """The EDM protocol: labelled frames of the old space, unlabelled ones of both, and the scored ones of the new."""
    spaces = [space(1, views[0], 0, previous + evolving), space(2, views[1], previous, len(order))]
    return Stream(spaces, order, truth[order], previous, previous + evolving, transductive)
