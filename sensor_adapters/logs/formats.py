"""Recognises the kind of a file."""

from __future__ import annotations

from collections.abc import Iterator

from sensor_adapters.logs.context import Context
from sensor_adapters.logs.tables import read_table
from sensor_adapters.readings import Batch


def read_file(context: Context) -> Iterator[Batch]:
    return read_table(context, context.file.head())
