"""A log: any number of files, read as one sequence of batches in time order."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sensor_adapters.errors import InputError, suggest
from sensor_adapters.logs.context import Column, Findings
from sensor_adapters.logs.doubts import doubts
from sensor_adapters.logs.files import LogFile, find_files
from sensor_adapters.logs.names.binding import Binding, Name, listed, match
from sensor_adapters.logs.names.bookkeeping import set_aside
from sensor_adapters.logs.names.naming import name_columns, shown
from sensor_adapters.logs.options import LogOptions
from sensor_adapters.logs.order import EMPTY, drop_repeats, is_empty, merge
from sensor_adapters.logs.scan import Scan
from sensor_adapters.logs.vocabulary import split_unit
from sensor_adapters.readings import Batch
from sensor_adapters.rejects import Rejects
from sensor_adapters.sensors import LabelSettings, SensorSettings

logger = logging.getLogger(__name__)

_SCAN_SHARE = 0.15  # of `progress`


def _briefly(columns: Sequence[Column]) -> str:
    """Without their origins, unless they have no names of their own."""
    names = (f"field {shown(column)}" if column[1].isdecimal() else column[1] for column in columns)
    return listed(dict.fromkeys(names), 12)


class _Scratch:
    """A temporary folder, made when it is first asked for."""

    def __init__(self) -> None:
        self.folder: tempfile.TemporaryDirectory[str] | None = None

    def __call__(self) -> Path:
        self.folder = self.folder or tempfile.TemporaryDirectory(prefix="edge-runtime-")
        return Path(self.folder.name)


class Log:
    """Iterate over it, any number of times, for batches. Made by `open_logs`.

    The first iteration starts by reading all files through, and gives empty batches meanwhile. So whatever stops it
    with an InputError does so before the first reading. What was skipped then goes to `rejects`, once.
    """

    def __init__(
        self, scan: Scan, scratch: _Scratch, sensors: Mapping[str, SensorSettings] | None, rejects: Rejects | None
    ):
        self._scan, self._scratch, self._sensors, self._rejects = scan, scratch, sensors, rejects
        self._binding: Binding | None = None
        self._notes: list[str] = []
        self._derived: list[Log] = []
        #: After an iteration: the series that are not used unless a map names them, each with the reason.
        self.offered: dict[Column, str] = {}
        #: How far the current iteration has got, from 0 to 1.
        self.progress = 0.0

    @property
    def options(self) -> LogOptions:
        return self._scan.options

    @property
    def names(self) -> list[str]:
        """Of the files."""
        return [file.name for file in self._scan.files]

    @property
    def findings(self) -> Findings:
        return self._scan.findings

    @property
    def channels(self) -> Mapping[Column, Name]:
        """After an iteration: the sensor and channel of each of the log's series."""
        return self._binding.names if self._binding else {}

    @property
    def units(self) -> dict[Name, str]:
        """After an iteration: the units that the log states."""
        stated = self.findings.units
        return {name: unit for c, name in self.channels.items() if (unit := stated.get(c) or split_unit(c[1])[1])}

    @property
    def notes(self) -> list[str]:
        """After an iteration: what was assumed, and what was left out."""
        return [*self.findings.notes, *self._notes]

    def with_map(
        self,
        sensors: Mapping[str, SensorSettings],
        rejects: Rejects | None = None,
        labels: LabelSettings | None = None,
    ) -> Log:
        """The same log as a map's sensors see it. It is not parsed again unless the map has a say in that."""
        self._derived.append(Log(self._scan.for_map(sensors, labels), self._scratch, sensors, rejects))
        return self._derived[-1]

    def __iter__(self) -> Iterator[Batch]:
        scan, rejects = self._scan, None
        share = 0.0 if scan.done else _SCAN_SHARE
        for done in scan.run():
            self.progress = share * done
            yield EMPTY
        if self._binding is None:
            self._binding = self._bind()
            if self._rejects is not None:
                rejects = self._rejects
                scan.findings.report(rejects)
                for note in self.notes:
                    logger.warning("%s", note)
        binding, rows, repeats = self._binding, 0, 0

        def bound(batches: Iterator[Batch]) -> Iterator[Batch]:
            nonlocal rows
            for batch in batches:
                rows += len(batch.times)
                if not is_empty(batch := binding.apply(batch, rejects)):
                    yield batch

        for batch in merge([(start, bound(batches)) for start, batches in scan.runs()]):
            self.progress = share + (1 - share) * min(rows / max(scan.rows, 1), 1)
            batch, dropped = drop_repeats(batch)
            repeats += dropped
            yield batch
        if repeats and (note := f"rows that repeat another exactly were read once: {repeats:,}") not in self._notes:
            self._notes.append(note)
            if rejects is not None:
                logger.warning("%s", note)
        self.progress = 1.0

    def _bind(self) -> Binding:
        lives, findings = self._scan.lives, self.findings
        unnamed = {column: life for column, life in lives.items() if column not in findings.decoded}
        self.offered = set_aside(unnamed, findings)
        used = {c: life for c, life in unnamed.items() if c not in self.offered and c not in findings.texts} or unnamed
        names = name_columns(used)
        if self._sensors is None:
            every = name_columns(unnamed, plain=True) | names
            given = {c: to.partition(".") for c in every if (to := self.options.columns.get(shown(c), ""))}
            found = names | {column: (to[0], to[2] or "value") for column, to in given.items()}
        else:
            found = self._matched(self._sensors, names, name_columns(unnamed, plain=True))
        self.offered = {column: why for column, why in self.offered.items() if column not in found}
        for why in dict.fromkeys(self.offered.values()):
            offered = [column for column in self.offered if self.offered[column] == why]
            self._notes.append(f"{why}, and so not used unless a map names them: {_briefly(offered)}")
        if texts := [column for column in findings.texts if column not in found]:
            self._notes.append(f"text, and so not channels: {_briefly(texts)}")
        self._notes += doubts({c: (name, lives[c]) for c, name in found.items()}, self._sensors or {})
        return Binding(found, self._sensors or {}, findings.decoded)

    def _matched(
        self, sensors: Mapping[str, SensorSettings], inferred: Mapping[Column, Name], names: Mapping[Column, Name]
    ) -> dict[Column, Name]:
        lives, findings = self._scan.lives, self.findings
        found = match(inferred, names, sensors, self.options.columns, findings.titles)
        found |= {column: column for column in lives if column in findings.decoded}
        findings.close(found)
        channels = [f"{name}.{channel}" for name, sensor in sensors.items() for channel in sensor.channel_names]
        if not found:
            raise InputError(
                f"{listed(self.names, 3)}: nothing in the log is a channel of the map. The log has "
                f"{listed(map(shown, names))}; the map has {listed(channels)}. "
                "Pair them under log.columns in the map, or write a map with `edge-runtime init --from LOG`"
            )
        taken = set(found.values())
        if unused := [shown(column) for column in inferred if column not in found]:
            hint = suggest(unused[0], [channel for channel in channels if tuple(channel.split(".", 1)) not in taken])
            self._notes.append(f"not in the map, and so ignored: {listed(unused)}" + f"; {hint}" * hint.endswith("?"))
        present = {sensor for sensor, _ in found.values()}
        absent = [(name, c) for name in sensors if name in present for c in sensors[name].channel_names]
        if absent := [name for name in absent if name not in taken]:
            self._notes.append(f"in the map, but with no readings in the log: {listed(map('.'.join, absent))}")
        return found

    def close(self) -> None:
        """Remove the temporary files."""
        for log in self._derived:
            log.close()
        self._scan.close()
        if self._scratch.folder is not None:
            self._scratch.folder.cleanup()

    def __enter__(self) -> Log:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_logs(
    paths: Sequence[str | Path | LogFile],
    options: LogOptions | None = None,
    sensors: Mapping[str, SensorSettings] | None = None,
    rejects: Rejects | None = None,
    labels: LabelSettings | None = None,
) -> Log:
    """Files, folders, archives or `-` for standard input. Without `sensors`, names are inferred."""
    options, scratch = options or LogOptions(), _Scratch()
    files = [file for path in dict.fromkeys(paths) for file in find_files(path, options.encoding, scratch)]
    label_files = find_files(options.labels, None, scratch) if options.labels else []
    return Log(Scan(files, label_files, options, sensors, labels), scratch, sensors, rejects)
