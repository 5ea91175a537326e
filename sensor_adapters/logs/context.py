"""What the reader of one file is given, and where it leaves what it learns beside the readings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from sensor_adapters.errors import InputError
from sensor_adapters.logs.files import LogFile
from sensor_adapters.logs.options import LogOptions
from sensor_adapters.logs.time.dates import DateOrder
from sensor_adapters.logs.vocabulary import LABEL, fold
from sensor_adapters.rejects import EXAMPLE_LENGTH, EXAMPLES, Rejects
from sensor_adapters.sensors import LabelSettings, SensorSettings

#: What the log says that a series is from (empty if nothing), and what it calls the series.
Column = tuple[str, str]

#: Stands between the parts of an origin, such as a measurement and its tags.
PARTS = "\x1f"
MOST_COLUMNS = 20_000


class Example(NamedTuple):
    file: str
    line: int
    cause: str
    text: str

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' * bool(self.line)}: {self.cause}: {self.text!r}"


def _keep(example: Example, examples: list[Example], first: int) -> None:
    """Keep the first few, and after those one for each further cause."""
    if len(examples) < first or all(each.cause != example.cause for each in examples):
        examples.append(example)


@dataclass
class Findings:
    """Collected over all files of a log. It is passed on only at the end, as a file may have to be read twice."""

    formats: dict[str, None] = field(default_factory=dict)
    units: dict[Column, str] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    skipped: Counter[tuple[str, str]] = field(default_factory=Counter)  # lines and cells, by file and cause
    examples: list[Example] = field(default_factory=list)
    #: Cells with text. They are bad input only if their series turns out to have numbers too.
    texts: dict[Column, tuple[Counter[tuple[str, str]], list[Example]]] = field(default_factory=dict)
    #: Series that the map's own decoders have read, and so have named and scaled.
    decoded: set[Column] = field(default_factory=set)
    #: Origins that come from a file's title, which the map may call something else.
    titles: set[str] = field(default_factory=set)
    #: For the series of a capture, the settings with which a sensor would read each live.
    live: dict[Column, dict[str, Any]] = field(default_factory=dict)
    #: Whether each column of a table is about the row, as the table's own order shows it.
    bookkeeping: dict[str, bool] = field(default_factory=dict)
    #: Series that their reader knows to be no measurements, each with the reason.
    aside: dict[Column, str] = field(default_factory=dict)
    #: The files of samples, by their series and the time at which they begin.
    starts: dict[tuple[tuple[Column, ...], float], str] = field(default_factory=dict)
    label_topic: str | None = None

    def note(self, text: str) -> None:
        if len(self.notes) < 20:
            self.notes[text] = None

    def skip(self, example: Example) -> None:
        self.skipped[example.file, example.cause] += 1
        _keep(example, self.examples, EXAMPLES)

    def add_text(self, column: Column, example: Example) -> None:
        if column in self.texts or len(self.texts) < MOST_COLUMNS:
            counts, examples = self.texts.get(column) or self.texts.setdefault(column, (Counter(), []))
            counts[example.file, example.cause] += 1
            _keep(example, examples, 3)

    def close(self, numeric: Container[Column]) -> None:
        for column in [column for column in self.texts if column in numeric]:
            counts, examples = self.texts.pop(column)
            self.skipped += counts
            self.examples += examples
        found, self.examples = sorted(self.examples), []
        for example in found:
            _keep(example, self.examples, EXAMPLES)

    def report(self, rejects: Rejects) -> None:
        left = self.skipped.copy()
        for file, line, cause, text in self.examples:
            rejects.add(file, cause, text, line=line or None)
            left[file, cause] -= 1
        for (file, cause), count in (+left).items():
            rejects.add(file, cause, count=count)


@dataclass
class FileContext:
    """For one file."""

    file: LogFile
    options: LogOptions
    findings: Findings
    dates: DateOrder
    sensors: Mapping[str, SensorSettings] | None = None
    labels: LabelSettings | None = None
    several: bool = False  # whether the log has other files too

    @property
    def states(self) -> dict[str, float]:
        """The numbers that any channel of the map has for words."""
        channels = (channel for sensor in (self.sensors or {}).values() for channel in sensor.channels.values())
        return {word.lower(): number for channel in channels for word, number in channel.states.items()}

    def is_label(self, name: str) -> bool:
        """Whether a column, key or topic of this name holds labels."""
        return fold(name) == fold(self.options.label) if self.options.label else fold(name) in LABEL

    def aside(self) -> FileContext:
        """For a dry parse, whose findings do not count."""
        return replace(self, findings=Findings())

    def skip(self, line: int, cause: str, text: str) -> None:
        """Count a line from which nothing was read."""
        self.findings.skip(Example(self.file.name, line, cause, text[:EXAMPLE_LENGTH]))

    def not_a_number(self, column: Column, line: int, text: str, cause: str = "not a number") -> None:
        self.findings.add_text(column, Example(self.file.name, line, cause, text[:EXAMPLE_LENGTH]))

    def note(self, text: str) -> None:
        self.findings.note(text)

    def error(self, message: str, line: int | None = None) -> InputError:
        return InputError(f"{self.file.name}{'' if line is None else f':{line}'}: {message}")
