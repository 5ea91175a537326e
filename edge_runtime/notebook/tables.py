"""From a data frame to a log, and from a replay's records to data frames of the same library."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from edge_runtime.records import Event, Prediction
from edge_runtime.status.event_text import event_text
from sensor_adapters.errors import InputError
from sensor_adapters.logs.names.bookkeeping import is_unix
from sensor_adapters.logs.tables.typed import TypedColumn, TypedTable

NAME = "table"  # in messages, where a file's name would stand


def as_frame(table: Any) -> nw.DataFrame[Any]:
    if nw.dependencies.is_pandas_dataframe(table):
        table = _with_plain_columns(table)
    frame = nw.from_native(table, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        raise TypeError(f"the table must be a pandas or polars DataFrame, and not {type(table).__name__}")
    return frame.collect() if isinstance(frame, nw.LazyFrame) else frame


def _with_plain_columns(table: Any) -> Any:
    """An index becomes columns, unless it only counts the rows or repeats a column."""
    names = [".".join(filter(None, map(str, each))) if isinstance(each, tuple) else str(each) for each in table.columns]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{NAME}: has several columns called {twice[0]!r}")
    table, index = table.set_axis(names, axis=1), table.index
    levels = [index.get_level_values(number) for number in range(index.nlevels)]
    added = {name: each for each in levels if (name := _name_of_index(each)) and name not in names}
    return table.reset_index(drop=True).assign(**added)


def _name_of_index(index: Any) -> str | None:
    if index.name is not None:
        return str(index.name)
    counts_rows = index.dtype.kind in "iu" and not (len(index) and is_unix(index.max()))
    return None if counts_rows else "index" if index.inferred_type == "string" else "timestamp"


def as_log(frame: nw.DataFrame[Any]) -> TypedTable:
    zoned = frozenset(name for name, kind in frame.schema.items() if isinstance(kind, nw.Datetime) and kind.time_zone)
    return TypedTable(NAME, {each.name: _values(each) for each in frame.iter_columns()}, zoned)


def _values(column: nw.Series[Any]) -> TypedColumn:
    kind = column.dtype
    if isinstance(kind, nw.Datetime):
        naive = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if kind.time_zone else column
        return naive.to_numpy()
    if kind in (nw.Duration, nw.Float32):  # As text, a float32 has the digits that it was written with.
        return column.to_numpy()
    if (kind == nw.Boolean or kind.is_integer()) and not column.null_count():
        return np.asarray(column.to_numpy(), bool if kind == nw.Boolean else np.int64)
    if kind.is_numeric():
        return np.asarray(column.cast(nw.Float64).to_numpy(), np.float64)
    cells = zip(column.to_list(), column.is_null().to_list(), strict=True)
    return np.array(["" if is_null else str(cell) for cell, is_null in cells], object)


def prediction_table(predictions: Sequence[Prediction], like: nw.DataFrame[Any]) -> Any:
    """With the columns of `replay --out`."""
    fields = zip(*predictions, strict=True) if predictions else [()] * len(Prediction._fields)
    time, name, confidence, generation, phase, version, novelty, reason = fields
    novelties = np.array(novelty, np.float64)
    columns = {
        "prediction": name,
        "confidence": np.array(confidence, np.float64),
        "generation": np.array(generation, np.int64),
        "phase": phase,
        "model_version": np.array(version, np.int64),
        "novelty": novelties,
        "unfamiliar": novelties >= 1,
        "reason": [each or "" for each in reason],
    }
    return _table(time, columns, like)


def event_table(events: Sequence[Event], like: nw.DataFrame[Any]) -> Any:
    columns = {
        "event": [each.event for each in events],
        "sensor": [each.sensor or "" for each in events],
        "text": [event_text(each) for each in events],
        "details": [json.dumps(dict(each.details)) for each in events],
    }
    return _table([each.time for each in events], columns, like)


def _table(times: Sequence[float], columns: Mapping[str, Any], like: nw.DataFrame[Any]) -> Any:
    """A column that is no array has text."""
    library, instants = like.implementation, np.rint(np.array(times) * 1e6).astype("datetime64[us]")
    series = {
        name: nw.new_series(name, each, None if isinstance(each, np.ndarray) else nw.String, backend=library)
        for name, each in {"time": instants, **columns}.items()
    }
    table = nw.from_dict({name: each.to_native() for name, each in series.items()}, backend=library)
    return table.with_columns(
        nw.col("time").dt.replace_time_zone("UTC"), nw.selectors.numeric().fill_nan(None)
    ).to_native()
