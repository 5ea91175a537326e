"""The history as CSV."""

from __future__ import annotations

import csv
import math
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
    writer, count = csv.writer(file, lineterminator="\n"), 0
    writer.writerow([*_COLUMNS, *map(as_text, features), "reason"])
    starts, ends = np.array([each[:2] for each in labels]).reshape(-1, 2).T
    ends, names = np.r_[-np.inf, ends], np.array(["", *(as_text(name) for _, _, name in labels)], object)
    for block in history.blocks(*span):
        moments = [to_wall(seconds(time)) for time in block.times.tolist()]
        by_kind = [
            (as_text(each.prediction or ""), each.generation, each.phase, each.model_version, each.reason)
            for each in block.kinds
        ]
        prediction, generation, phase, version, reason = np.array(by_kind, object)[block.kind].T
        confidence, novelty = ([_score(value) for value in column] for column in block.scores.T.tolist())
        unfamiliar = np.where(block.scores[:, 1] >= 1, "true", "false").tolist()
        places = starts.searchsorted(moments, "right")
        is_labelled = (ends[places] >= moments) & np.array([each.learnable for each in block.kinds])[block.kind]
        said = prediction, confidence, generation, phase, version, novelty, unfamiliar, names[places * is_labelled]
        values = rearranged(block.values, block.features, features, np.nan)
        cells = np.where(np.isnan(values), "", values.astype(str)).T.tolist()
        writer.writerows(zip(map(iso_time, moments), *said, *cells, reason, strict=True))
        count += len(moments)
    return count


def _score(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.4f}"
