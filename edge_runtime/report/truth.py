"""Reads labels that are only for scoring."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from edge_runtime.sensor_map.class_names import spelled_as
from sensor_adapters.errors import InputError
from sensor_adapters.logs.context import FileContext, Findings
from sensor_adapters.logs.files import LogFile, find_files
from sensor_adapters.logs.names.binding import listed
from sensor_adapters.logs.options import LogOptions
from sensor_adapters.logs.tables.label_file import read_label_file
from sensor_adapters.logs.time.dates import DateOrder
from sensor_adapters.readings import Batch, Label
from sensor_adapters.rejects import Rejects

log = logging.getLogger(__name__)


class TruthColumn(NamedTuple):
    """The true classes are in the log itself, which is opened a second time for them."""

    name: str
    log: Iterable[Batch]

    def __str__(self) -> str:
        return self.name


def read_truth(
    source: Path | TruthColumn, options: LogOptions, classes: Sequence[str], rejects: Rejects
) -> list[Label]:
    """A file is a table as `--labels` takes it, in the log's time zone. Lines that cannot be read go to `rejects`."""
    if isinstance(source, TruthColumn):
        return _as_classes([label for batch in source.log for label in batch.labels], classes, source.name)
    options = options.model_copy(update={"separator": None, "time": None, "time_format": None})
    with tempfile.TemporaryDirectory(prefix="edge-runtime-") as scratch:
        files, dates = find_files(source, None, lambda: Path(scratch)), DateOrder(options.date_order)
        labels, findings = _read(files, options, dates)
        if (order := dates.settle()) != dates.order:
            labels, findings = _read(files, options, DateOrder(order))
    findings.report(rejects)
    return _as_classes(labels, classes, str(source))


def _as_classes(labels: list[Label], classes: Sequence[str], source: str) -> list[Label]:
    spelled = {name: spelled_as(str(name), classes) or name for name in {label.name for label in labels}}
    labels = [label._replace(name=spelled[label.name]) for label in labels]
    names = dict.fromkeys(str(label.name) for label in labels)
    if not names:
        raise InputError(f"{source}: has no labels")
    strangers = [name for name in names if name not in classes]
    if len(strangers) == len(names):
        raise InputError(f"{source}: none of its labels ({listed(names)}) is a class of the task ({listed(classes)})")
    if strangers:
        log.warning("%s: not classes of the task, so their frames count as wrong: %s", source, listed(strangers))
    return labels


def _read(files: Sequence[LogFile], options: LogOptions, dates: DateOrder) -> tuple[list[Label], Findings]:
    findings = Findings()
    batches = (batch for file in files for batch in read_label_file(FileContext(file, options, findings, dates)))
    return [label for batch in batches for label in batch.labels], findings
