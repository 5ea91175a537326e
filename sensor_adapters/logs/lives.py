"""What the first pass over a log keeps of each series."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from sensor_adapters.logs.context import Column
from sensor_adapters.readings import Batch

HEAD = 100  # values
#: What loggers and data sets write in place of a reading.
CODES = frozenset(
    [-99, -99.9, -99.99, -127, -200, -6999, -32768, 65535, 9.999999e25, 2**32 - 1, 9.91e37]
    + [sign * size for size in (999, 999.9, 999.99, 7999, 9999, 9999.9, 32767, 99999, 9.9e37) for sign in (1, -1)]
)


@dataclass
class Life:
    first: float = math.inf
    last: float = -math.inf
    readings: int = 0
    head: list[float] = field(default_factory=list)
    codes: Counter[float] = field(default_factory=Counter)  # that were the least or the greatest value of a batch
    low: float = math.inf  # of the other values
    high: float = -math.inf


def add_batch(lives: dict[Column, Life], batch: Batch) -> None:
    """The batch is sorted, and has no empty column."""
    if not len(batch.times):
        return
    table = np.asfortranarray(batch.values)  # numpy is several times as fast along a column that lies in one piece
    present = ~np.isnan(table)
    firsts, lasts = batch.times[present.argmax(axis=0)], batch.times[-1 - present[::-1].argmax(axis=0)]
    facts = (firsts, lasts, present.sum(axis=0), np.fmin.reduce(table), np.fmax.reduce(table))
    for index, (first, last, count, low, high) in enumerate(zip(*(each.tolist() for each in facts), strict=True)):
        life = lives.get(batch.columns[index]) or lives.setdefault(batch.columns[index], Life())
        if len(life.head) < HEAD:
            life.head += table[present[:, index], index][: HEAD - len(life.head)].tolist()
        if low in CODES or high in CODES:
            values = table[present[:, index], index]
            coded = np.isin(values, list(CODES & {low, high}))
            life.codes.update(values[coded].tolist())
            low, high = values[~coded].min(initial=math.inf), values[~coded].max(initial=-math.inf)
        life.first, life.last, life.readings = min(life.first, first), max(life.last, last), life.readings + count
        life.low, life.high = min(life.low, low), max(life.high, high)
