"""The history as CSV."""

from __future__ import annotations

import csv
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import TextIO

import numpy as np

from edge_runtime.common.micros import seconds
from edge_runtime.common.tables import as_text
from edge_runtime.records import iso_time
from edge_runtime.store.history.history import History
from trainer.layout import rearranged

_COLUMNS = (
    "time",
    "prediction",
    "confidence",
    "generation",
    "phase",
    "model_version",
    "novelty",
    "unfamiliar",
    "label",
)


def write_csv(
    history: History,
    span: tuple[int, int],
    to_wall: Callable[[float], float],
    labels: Sequence[tuple[float, float, str]],
    file: TextIO,
) -> int:
    """Returns the number of frames. `labels` are stretches on the wall clock, oldest first."""
    features = list(dict.fromkeys(name for sensor in history.sensors(*span) for name in sensor.features))
    writer, starts, count = csv.writer(file, lineterminator="\n"), [each[0] for each in labels], 0
    writer.writerow([*_COLUMNS, *map(as_text, features), "reason"])
    for block in history.blocks(*span):
        values = rearranged(block.values, block.features, features, np.nan)
        cells = np.where(np.isnan(values), "", values.astype(str)).tolist()
        for time, number, scores, row in zip(block.times.tolist(), block.kind, block.scores, cells, strict=True):
            kind, moment = block.kinds[number], to_wall(seconds(time))
            confidence, novelty = ("" if np.isnan(each) else f"{each:.4f}" for each in scores)
            place = bisect_right(starts, moment) - 1
            label = labels[place][2] if place >= 0 and moment <= labels[place][1] and kind.learnable else ""
            said = as_text(kind.prediction or ""), confidence, kind.generation, kind.phase, kind.model_version
            judged = novelty, str(scores[1] >= 1).lower()
            writer.writerow([iso_time(moment), *said, *judged, as_text(label), *row, kind.reason])
        count += len(cells)
    return count
