"""Reads recordings, a file torn by a power cut included."""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from edge_runtime.recording.entries import FOLDER, HEADER_KEY, SUFFIX, VERSION, Entry, Mark, decode
from sensor_adapters.errors import InputError
from sensor_adapters.readings import Batch, Block, Label, Reading
from sensor_adapters.rejects import Rejects

PIECE = 4096  # compressed bytes, which cannot unpack to more than a few megabytes
LONGEST_LINE = 4 << 20
BATCH_ROWS = 1024


def file_number(path: Path) -> int:
    number = path.name.partition("-")[0]
    return int(number) if number.isdecimal() else 0


def recording_files(path: Path) -> list[Path]:
    """The recordings of a folder or a state directory, oldest first, or the file itself."""
    if not path.is_dir():
        return [path]
    folder = path / FOLDER if (path / FOLDER).is_dir() else path
    return sorted(folder.glob(f"*{SUFFIX}"), key=lambda file: (file_number(file), file.name))


def is_recording(path: str | Path) -> bool:
    """Whether this is a recording, under any name, or a folder or state directory that has some."""
    path = Path(path)
    if path.is_dir():
        return bool(recording_files(path))
    if not path.is_file():
        return False  # Looking into a pipe would use it up.
    try:
        with path.open("rb") as file:
            return path.name.endswith(SUFFIX) or HEADER_KEY.encode() in _unpacker().decompress(file.read(PIECE), 40)
    except (OSError, zlib.error):
        return False


def _unpacker() -> zlib._Decompress:
    return zlib.decompressobj(wbits=31)


class Recordings:
    """The entries of some recordings in the order in which they were made. It can be read more than once."""

    def __init__(self, paths: Iterable[str | Path], rejects: Rejects | None = None) -> None:
        files = dict.fromkeys(file for path in paths for file in recording_files(Path(path)))
        self._files = sorted(files, key=file_number)
        self._rejects = rejects or Rejects()
        try:
            self._size = sum(file.stat().st_size for file in self._files)
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from None
        self._read = 0

    @property
    def progress(self) -> float:
        return min(self._read / self._size, 1.0) if self._size else 1.0

    def __iter__(self) -> Iterator[Entry]:
        self._read, last = 0, 0  # the number of the last file that had an entry
        for path in self._files:
            number = file_number(path)
            for entry in self._entries(path):
                if last and number > last + 1:  # Files are missing, which is no sensor's silence.
                    yield Mark(entry.start if isinstance(entry, Block) else entry.time, "start")
                last = number
                yield entry

    def _entries(self, path: Path) -> Iterator[Entry]:
        lines = read_lines(path, self._rejects, self._count)
        if (header := next(lines, None)) is not None:
            _check_header(path, header)
        for number, line in enumerate(lines, 2):
            try:
                yield decode(line)
            except ValueError:
                self._rejects.add(path.name, "damaged line", line.decode(errors="replace"), line=number)

    def _count(self, size: int) -> None:
        self._read += size


def read_lines(path: Path, rejects: Rejects, count: Callable[[int], None] = lambda _: None) -> Iterator[bytes]:
    """`count` hears how many bytes of the file each step has read."""
    rest = b""
    for piece in _pieces(path, rejects, count):
        *lines, rest = (rest + piece).split(b"\n")
        yield from lines
        rest = rest[:LONGEST_LINE]
    if rest:
        rejects.add(path.name, "torn last line")


def _pieces(path: Path, rejects: Rejects, count: Callable[[int], None]) -> Iterator[bytes]:
    unpacker = _unpacker()
    try:
        with path.open("rb") as file:
            while not unpacker.eof and (piece := file.read(PIECE)):
                count(len(piece))
                before = unpacker.copy()
                try:
                    yield unpacker.decompress(piece)
                except zlib.error:
                    yield from _salvage(before, piece)
                    rejects.add(path.name, "damaged end of file")
                    return
    except FileNotFoundError:
        rejects.add(path.name, "rotated away while being read")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _salvage(unpacker: zlib._Decompress, piece: bytes) -> Iterator[bytes]:
    """What comes before the damage, which zlib withholds when it is given all of the piece at once."""
    for index in range(len(piece)):
        try:
            yield unpacker.decompress(piece[index : index + 1])
        except zlib.error:
            return


def _check_header(path: Path, line: bytes) -> None:
    try:
        version = int(json.loads(line)[HEADER_KEY])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path}: not a recording of edge-runtime") from None
    if version > VERSION:
        raise InputError(f"{path}: recording format {version} is newer than this edge-runtime reads; upgrade it")


class RecordingBatches:
    """The readings and labels of some recordings, in the form that a log reader gives."""

    def __init__(self, recordings: Recordings) -> None:
        self._recordings = recordings

    @property
    def progress(self) -> float:
        return self._recordings.progress

    def __iter__(self) -> Iterator[Batch]:
        latest = -math.inf
        for batch in self._as_recorded():
            # A reading that the pipeline ignored was not put in order by it.
            times = np.maximum.accumulate(np.append(latest, batch.times))
            latest = times[-1]
            yield batch._replace(times=times[1:])

    def _as_recorded(self) -> Iterator[Batch]:
        for are_blocks, entries in groupby(self._recordings, lambda entry: isinstance(entry, Block)):
            while chunk := list(islice(entries, 1 if are_blocks else BATCH_ROWS)):
                yield chunk[0].batch() if isinstance(chunk[0], Block) else _batch_of(chunk)


def _batch_of(entries: list[Entry]) -> Batch:
    readings = [entry for entry in entries if isinstance(entry, Reading)]
    columns = tuple(dict.fromkeys((each.sensor, channel) for each in readings for channel in each.values))
    position = {column: index for index, column in enumerate(columns)}
    values = np.full((len(readings), len(columns)), np.nan)
    for row, reading in zip(values, readings, strict=True):
        row[[position[reading.sensor, channel] for channel in reading.values]] = list(reading.values.values())
    labels = tuple(entry for entry in entries if isinstance(entry, Label))
    return Batch(np.array([reading.time for reading in readings]), columns, values, labels)


def read_recordings(paths: Iterable[str | Path], rejects: Rejects | None = None) -> Recordings:
    """`paths` are files, folders of them, or state directories."""
    return Recordings(paths, rejects)


def recording_batches(paths: Iterable[str | Path], rejects: Rejects | None = None) -> RecordingBatches:
    return RecordingBatches(Recordings(paths, rejects))
