"""The first pass over a log, which finds its series, its order and its faults."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from sensor_adapters.errors import InputError
from sensor_adapters.logs.context import Column, Example, FileContext, Findings
from sensor_adapters.logs.files import LogFile, NoRows
from sensor_adapters.logs.formats.detect import read_file
from sensor_adapters.logs.lives import Life, add_batch
from sensor_adapters.logs.names.binding import listed
from sensor_adapters.logs.names.naming import shown
from sensor_adapters.logs.options import LogOptions
from sensor_adapters.logs.order import SortedRun, SortSpool, is_empty, sort_batch, span
from sensor_adapters.logs.tables.label_file import read_label_file
from sensor_adapters.logs.time.dates import DateOrder
from sensor_adapters.readings import Batch
from sensor_adapters.sensors import LabelSettings, SensorSettings

#: Parsed batches are kept in a temporary file up to this size. Past it, files in time order are parsed again
#: instead, since the temporary folder of a gateway is often in memory.
SPOOL_BYTES = 96 << 20


@dataclass
class _Part:
    """One file's batches: in the spool, or to be parsed again."""

    file: LogFile
    runs: list[SortedRun] = field(default_factory=list)
    start: float = math.inf
    end: float = -math.inf
    columns: set[Column] = field(default_factory=set)
    in_order: bool = True
    spooled: bool = True


def _overlapping(parts: list[_Part]) -> Iterator[tuple[_Part, _Part]]:
    """Each file that has a series while an earlier one still has it, after that earlier one."""
    latest: dict[Column, _Part] = {}
    for part in sorted(parts, key=lambda each: each.start):
        earlier = [latest[column] for column in sorted(part.columns & latest.keys())]
        if (one := max(earlier, key=lambda each: each.end, default=None)) and part.start < one.end:
            yield one, part
        latest |= {column: part for column in part.columns if column not in latest or latest[column].end < part.end}


class Scan:
    def __init__(
        self,
        files: list[LogFile],
        label_files: list[LogFile],
        options: LogOptions,
        sensors: Mapping[str, SensorSettings] | None,
        labels: LabelSettings | None,
    ) -> None:
        self.files, self._label_files, self.options = files, label_files, options
        self._sensors, self._labels = sensors, labels
        self._spool, self._order = SortSpool(), options.date_order and str(options.date_order)
        self.done = False
        self._reset()

    def _reset(self) -> None:
        self.close()
        self._spool, self._dates = SortSpool(), DateOrder(self._order)
        self.findings = Findings()
        self.lives: dict[Column, Life] = {}
        self.rows = self._label_count = 0
        self._parts: list[_Part] = []
        self._runs: list[SortedRun] = []

    def for_map(self, sensors: Mapping[str, SensorSettings], labels: LabelSettings | None) -> Scan:
        capture = any("capture" in name for name in self.findings.formats)
        states = any(channel.states for sensor in sensors.values() for channel in sensor.channels.values())
        if self.done and self._sensors is None and not capture and not states:
            return self
        return Scan(self.files, self._label_files, self.options, sensors, labels)

    def run(self) -> Iterator[float]:
        """Gives the share that is done. Does nothing a second time."""
        while not self.done:
            self._reset()
            files = self.files + self._label_files
            total, before = sum(file.size for file in files) or 1, 0
            for file in files:
                for _ in self._scan(_Part(file)):
                    yield min((before + file.position) / total, 1.0)
                before += file.size
            self._order = self._dates.settle()
            if self._order == self._dates.order:
                self._finish()

    def runs(self) -> list[tuple[float, Iterator[Batch]]]:
        """Sequences of batches in time order, each with its first time."""
        again = [(part.start, self._parse(part.file, Findings())) for part in self._parts if not part.spooled]
        return [(run.start, self._spool.read(run)) for run in self._runs] + again

    def close(self) -> None:
        self._spool.close()

    def _parse(self, file: LogFile, findings: Findings) -> Iterator[Batch]:
        options = self.options
        if file in self._label_files:  # which another program may have written
            options = options.model_copy(update={"separator": None, "time": None, "time_format": None})
        several = len(self.files) + len(self._label_files) > 1
        context = FileContext(file, options, findings, self._dates, self._sensors, self._labels, several)
        for batch in read_label_file(context) if file in self._label_files else read_file(context):
            if not is_empty(batch := sort_batch(batch)):
                yield batch

    def _scan(self, part: _Part) -> Iterator[None]:
        file, skipped = part.file, self.findings.skipped.total()
        try:
            for batch in self._parse(file, self.findings):
                self._count(batch)
                part.columns.update(batch.columns)
                start, end = span(batch)
                part.in_order &= start >= part.end
                part.start, part.end = min(part.start, start), max(part.end, end)
                part.spooled &= not part.in_order or self._spool.size < SPOOL_BYTES
                if part.spooled:
                    self._spool.write(batch, part.runs)
                yield None
        except NoRows as error:  # a logger may leave an empty file for a day
            if len(self.files) == 1 or file in self._label_files:
                raise
            self.findings.note(str(error))
        if not part.spooled and not part.in_order:
            part.runs, part.spooled = [], True
            for batch in self._parse(file, Findings()):
                self._spool.write(batch, part.runs)
                yield None
        if file.damage:
            self.findings.skip(Example(file.name, 0, "cut short or damaged", file.damage))
        if part.start == math.inf and self.findings.skipped.total() > skipped:
            self.findings.note(f"{file.name}: no line could be read")
        self._parts.append(part)

    def _count(self, batch: Batch) -> None:
        self.rows += len(batch.times)
        self._label_count += len(batch.labels)
        add_batch(self.lives, batch)

    def _finish(self) -> None:
        findings, names = self.findings, listed((file.name for file in self.files), 3)
        findings.close(
            {
                c
                for c, life in self.lives.items()
                if c not in findings.texts or life.readings >= findings.texts[c][0].total()
            }
        )
        if not self.lives:
            texts = [example for _, examples in findings.texts.values() for example in examples]
            reasons = [*findings.notes, *map(str, (findings.examples or texts)[:3])]
            raise InputError("\n  ".join([f"{names}: has no readings", *reasons]))
        if self.options.label and not self._label_count:
            message = f"{names}: has no labels under {self.options.label!r}, which --label names"
            if self._sensors is None:
                raise InputError(message)
            findings.note(message)  # the map may be from the days when there were labels
        for one, other in _overlapping(self._parts):
            both = listed(sorted(map(shown, one.columns & other.columns)))
            findings.note(
                f"{one.file.name} and {other.file.name} overlap in time, and both count for {both}. They are merged "
                "into one signal, which is wrong if they are from two machines. Then replay one, and give the other "
                "to `edge-runtime teach`"
            )
        self._runs = self._spool.reduce([run for part in self._parts if part.spooled for run in part.runs])
        self.done = True
