"""From paths to text: folders, standard input, archives, compression and encodings."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
import shutil
import sys
import tarfile
import tempfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from sensor_adapters.encoding import decode_text
from sensor_adapters.errors import InputError

CHUNK = 1 << 18  # characters read at once
LONGEST_LINE = 1 << 22

_COMPRESSED: dict[bytes, Callable[[Any], Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_UNSUPPORTED = {
    b"\x28\xb5\x2f\xfd": "is compressed with Zstandard; pipe it in with `zstd -dc FILE | edge-runtime ... -`",
    b"7z\xbc\xaf": "is a 7-Zip archive; unpack it first",
    b"\xd0\xcf\x11\xe0": "is an Excel workbook; save it as CSV",
    **dict.fromkeys((b"fLaC", b"OggS", b"ID3\x03", b"ID3\x04"), "is compressed sound; convert it to WAV"),
    b"PAR1": "is a Parquet file; export it as CSV",
    b"SQLite format": "is an SQLite database; export the table as CSV",
}
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x1a\x1c-\x1f]")
#: NULs are dropped, which is harmless where they are stray or follow every character. Here they do neither.
_SPOILT_BY_NULS = re.compile(r"(?:[\t-~]\0{1,3}){4}[^\0\r\n]{2}|[^\0\r\n]{2}(?:\0{1,3}[\t-~]){4}\0")
_NOT_LOGS = (".md", ".yaml", ".yml", ".pdf", ".png", ".jpg", ".html")


class NoRows(InputError):
    """A file with nothing to read, which is no error among others that have."""


class LogFile:
    """One file or member of an archive, which can be read any number of times."""

    def __init__(self, name: str, path: Path, encoding: str | None, member: str | None = None) -> None:
        self.name, self._path, self._encoding, self._member = name, path, encoding, member
        self.size = path.stat().st_size
        self.position = 0  # in the stored bytes
        self.damage: str | None = None  # why the last reading ended early

    def pieces(self) -> Iterator[str]:
        """The text, cut anywhere, with `\\n` for every kind of line end and without NULs or colour codes."""
        self.damage = None
        try:
            with self._open() as (stored, stream):
                lines = io.IncrementalNewlineDecoder(None, translate=True)
                for text in decode_text(iter(partial(self._read, stream), b""), self._encoding):
                    if "\0" in text and not self._encoding and _SPOILT_BY_NULS.search(text):
                        raise InputError(
                            f"{self.name}: has NUL bytes between its letters; if it is UTF-16 with no byte order mark, "
                            "give --encoding utf-16-le or utf-16-be"
                        )
                    self.position = stored.tell()
                    yield lines.decode(cleaned(text))
                yield lines.decode("", final=True)
        except (*_DAMAGE, UnicodeError, NotImplementedError) as error:
            raise InputError(f"{self.name}: cannot be read: {getattr(error, 'strerror', None) or error}") from None

    def chunks(self) -> Iterator[tuple[int, str]]:
        """Whole lines, with the number of the first. An overlong line is cut, and marked so that it is refused."""
        number, rest = 1, ""
        for piece in self.pieces():
            text = rest + piece
            end = _last_line_end(text)
            text, rest = text[:end], text[end:]
            if len(rest) > LONGEST_LINE:
                rest = "(overlong line) \ufffd"
            if text:
                yield number, text
                number += text.count("\n")
        if rest and not self.damage:
            yield number, rest + "\n"

    def lines(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, stripped, with their numbers."""
        for first, text in self.chunks():
            for number, line in enumerate(text.split("\n"), first):
                if line := line.strip():
                    yield number, line

    def head(self) -> list[str]:
        """The first lines, from which the format is recognised."""
        text = ""
        for piece in self.pieces():
            text += piece
            if len(text) > LONGEST_LINE or (len(text) > CHUNK // 2 and text.count("\n") > 20):
                text = text[: text.rfind("\n") + 1] or text
                break
        if len(_CONTROL.findall(text[:4096])) > 0.05 * len(text[:4096]) + 8:
            raise InputError(f"{self.name}: is not a text file")
        if not text.strip():
            raise NoRows(f"{self.name}: is damaged: {self.damage}" if self.damage else f"{self.name}: is empty")
        return text.split("\n")[:1000]

    def first_bytes(self) -> bytes:
        """Enough to tell a binary format by. Damage is for the reading proper to report."""
        with suppress(*_DAMAGE, NotImplementedError), self._open() as (_, stream):
            return bytes(stream.read(16))
        return b""

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """The file itself, or an unpacked copy, for a library that needs to move about in it."""
        self.damage = None
        with self._open() as (stored, stream):
            if stream is stored:
                yield self._path
                return
            with tempfile.NamedTemporaryFile(prefix="edge-runtime-") as copy:
                while data := self._read(stream):
                    copy.write(data)
                copy.flush()
                yield Path(copy.name)

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], Any]]:
        with ExitStack() as stack:
            stream: Any
            stream = stored = stack.enter_context(self._path.open("rb"))
            if self._member is not None and _is_zip(self._path):
                stream = stack.enter_context(stack.enter_context(zipfile.ZipFile(stored)).open(self._member))
            elif self._member is not None:
                archive = stack.enter_context(tarfile.open(fileobj=stored))
                stream = archive.extractfile(next(each for each in archive if each.name == self._member))
            magic = stream.peek(16)
            for start, unpack in _COMPRESSED.items():
                if magic.startswith(start):
                    stream = stack.enter_context(unpack(stream))
            for start, advice in _UNSUPPORTED.items():
                if magic.startswith(start):
                    raise InputError(f"{self.name}: {advice}")
            yield stored, stream

    def _read(self, stream: io.BufferedIOBase) -> bytes:
        """In small steps, so that a file torn by a power cut gives all that it has."""
        data = bytearray()
        try:
            while not self.damage and len(data) < CHUNK and (more := stream.read1(CHUNK - len(data))):
                data += more
        except _DAMAGE as error:
            self.damage = str(error)
        return bytes(data)


def cleaned(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.replace("\ufeff", "").replace("\xa0", " "))
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    return text.replace("\0", "").replace("\x1a", "")


def _last_line_end(text: str) -> int:
    """Where to cut: after the last line, or a few before where that avoids cutting a quoted cell in two."""
    end = last = text.rfind("\n") + 1
    inside = '"' in text and text.count('"', 0, end) % 2
    for _ in range(20):
        if not inside:
            return end
        before = text.rfind("\n", 0, max(end - 1, 0)) + 1
        inside ^= text.count('"', before, end) % 2
        end = before
    return last


def _is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def _members(name: str, path: Path) -> list[str] | None:
    """The files in an archive, or None if it is not one."""
    if _is_zip(path):
        with zipfile.ZipFile(path) as archive:
            if any(member.flag_bits & 1 for member in archive.infolist()):
                raise InputError(f"{name}: is encrypted; unpack it first")
            members = [member.filename for member in archive.infolist() if not member.is_dir()]
        if "xl/workbook.xml" in members or "content.xml" in members:
            raise InputError(f"{name}: is a spreadsheet; save it as CSV")
        return members
    try:
        with tarfile.open(path) as tar:
            return [member.name for member in tar if member.isfile()] or None
    except _DAMAGE:
        return None


def _may_be_log(name: str) -> bool:
    hidden = any(part.startswith((".", "__MACOSX")) for part in Path(name).parts)
    return not hidden and not name.lower().endswith(_NOT_LOGS) and not Path(name).name.upper().startswith("README")


def find_files(given: str | Path | LogFile, encoding: str | None, scratch: Callable[[], Path]) -> list[LogFile]:
    """The logs at a path. `-` is standard input. A pipe is copied into `scratch()`, as it can be read only once."""
    if isinstance(given, LogFile):
        return [given]
    name, path = str(given), Path(given)
    try:
        if name == "-" or not (path.is_file() or path.is_dir()):
            with ExitStack() as stack:
                pipe = sys.stdin.buffer if name == "-" else stack.enter_context(path.open("rb"))
                if pipe.isatty():
                    raise InputError(f"{name}: is a terminal or a port, not a log; `init --serial` listens to a port")
                copy = stack.enter_context(tempfile.NamedTemporaryFile(dir=scratch(), delete=False))
                shutil.copyfileobj(pipe, copy)
            name, path = "stdin" if name == "-" else name, Path(copy.name)
        if path.is_dir():
            inside = sorted(child for child in path.iterdir() if child.is_file() and _may_be_log(child.name))
            files = [file for child in inside for file in find_files(child, encoding, scratch)]
        elif (members := _members(name, path)) is not None:
            files = [LogFile(f"{name}/{each}", path, encoding, each) for each in members if _may_be_log(each)]
        else:
            files = [LogFile(name, path, encoding)]
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"{name}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if not files:
        raise InputError(f"{name}: holds no logs")
    return files
