"""Numbers and labels as tables spell them."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from enum import Enum
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sensor_adapters.decoders.values import STATES, unit_of
from sensor_adapters.logs.context import Column, FileContext
from sensor_adapters.logs.files import cleaned
from sensor_adapters.logs.time.dates import parse_stamp

_NO_LABEL = frozenset(("", "-", "nan", "na", "n/a", "#n/a", "<na>", "null", "\\n", "unavailable"))
_NO_READING = _NO_LABEL | {"none", "unknown", "-nan", "+nan", "--", "---", "–", "—", "?", "undefined"}  # noqa: RUF001
_NUMBER = re.compile(r"(\(?)([+-]?) *([.,]?\d(?:[\d.,']| (?=\d{3}\b))*)([eE][+-]?\d+)?([)-]?)( *.{0,12})", re.ASCII)
_PLAIN = re.compile(r"-?\d{1,20}(?:\.\d+)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,' ])\d{3}(?:\1\d{3})*")
_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_DOTTED_CLOCK = re.compile(r"[012]?\d\.[0-5]\d\.[0-5]\d(?:[.,]\d{3})?")
_RAISED_DIGIT = re.compile(r"[\W\d]*[¹²³⁰⁴-⁹₀-₉]")
_MINUS = str.maketrans("\u2212\u2013\u2019", "--'")


class Kind(Enum):
    EMPTY, NUMBER, TIME, TEXT = range(4)


def to_cell(value: Any) -> float | str:
    """A decoded value as a table would hold it."""
    if isinstance(value, str | list):
        return str(value)
    return math.nan if value is None else "infinite" if abs(value) > 1e308 else float(value)


def label_name(text: str) -> str | None:
    """None for no label. `1.0` is the class 1, as pandas writes it in a column with gaps."""
    text = (text if text.isprintable() else cleaned(text)).strip()  # JSON may hold such characters as escapes
    if text.startswith(("'=", "'@", "'+", "'-")):  # the apostrophe kept a spreadsheet from running it
        text = text[1:]
    if text.lower() in _NO_LABEL:
        return None
    return whole[1] if text.endswith("0") and (whole := _WHOLE.fullmatch(text)) else text


@lru_cache(maxsize=4096)
def _spelling(text: str) -> tuple[str, str, str, str] | None:
    """The sign, the digits with their marks, the exponent and the unit."""
    if not text.isascii():
        if _RAISED_DIGIT.match(text):  # Normalising would make 102 of 10².
            return None
        text = unicodedata.normalize("NFKC", text).translate(_MINUS)
    match = _NUMBER.fullmatch(text) if len(text) < 400 else None
    if match is None:
        return None
    opened, sign, digits, exponent, closed, unit = match.groups("")
    if bool(opened) != (closed == ")") or (sign and closed) or (unit and unit_of(digits[-1] + unit) != unit.strip()):
        return None
    return ("-" if closed else sign, digits, exponent, unit.strip()) if _marks(digits) else None


def _marks(digits: str) -> str:
    """The decimal marks with which this is a number."""
    marks = ""
    for mark in ".,":
        whole, _, fraction = digits.partition(mark)
        if (not fraction or fraction.isdecimal()) and (not whole or whole.isdecimal() or _GROUPED.fullmatch(whole)):
            marks += mark
    return marks


def kind_of(text: str) -> Kind:
    text = text.strip()
    if text.lower() in _NO_READING:
        return Kind.EMPTY
    if _spelling(text) or text.lower() in STATES:
        return Kind.NUMBER
    return Kind.TIME if parse_stamp(text) or _DOTTED_CLOCK.fullmatch(text) else Kind.TEXT


def _marks_shown(cells: Sequence[str]) -> set[str]:
    spellings = (_spelling(cell.strip()) for cell in cells if "," in cell or "." in cell)
    return {marks for spelling in spellings if spelling and len(marks := _marks(spelling[1])) == 1}


class Cells:
    """Reads the numbers of one file. No reading is NaN; text is NaN too, and is counted."""

    def __init__(self, context: FileContext, separator: str = "", sample: Sequence[str] = ()) -> None:
        self._context, self._separator = context, separator
        self._shown = _marks_shown(sample)
        self._states = STATES | context.states

    @property
    def may_have_commas(self) -> bool:
        """Whether the decimal mark may be a comma, so that 1.234 cannot be taken as it stands."""
        return "," in self._shown or self._context.options.decimal == ","

    def read(self, cells: Sequence[str], lines: Sequence[int], column: Callable[[int], Column]) -> NDArray[np.float64]:
        """`column` gives the series of each row."""
        joined = "".join(cells)
        if not joined:
            return np.full(len(cells), np.nan)
        mark = self._mark(cells, joined)
        plain = cells
        if mark == "," and "." not in joined and "\n" not in joined:
            plain = "\n".join(cells).replace(",", ".").split("\n")
        if "_" not in joined and (mark != "," or "." not in joined):
            try:
                values = np.array([cell or "nan" for cell in plain] if "" in plain else plain, dtype=np.float64)
            except ValueError:
                pass
            else:
                if not np.isinf(values).any():
                    return values
        each = (self._read(cell, lines[row], column(row), mark) if cell else math.nan for row, cell in enumerate(cells))
        return np.fromiter(each, np.float64, len(cells))

    def read_one(self, text: str, line: int, column: Column) -> float:
        if _PLAIN.fullmatch(text) and not self.may_have_commas:
            return float(text)
        return self._read(text, line, column, self._mark([text], text))

    def _mark(self, cells: Sequence[str], joined: str) -> str | None:
        """The decimal mark, for cells such as 1,234 that are a number with either."""
        if self._context.options.decimal:
            return self._context.options.decimal
        if "," not in joined and "," not in self._shown:
            return "."
        own = _marks_shown(cells[:: len(cells) // 50 + 1])
        self._shown |= own
        for shown in (own, self._shown):
            if len(shown) == 1:
                return next(iter(shown))
        return "," if self._separator == ";" and not self._shown else None

    def _read(self, text: str, line: int, column: Column, mark: str | None) -> float:
        text = text.strip()
        word = text.lower()
        if word in self._states:
            return self._states[word]
        if word in _NO_READING:
            return math.nan
        number, cause = math.nan, "not a number"
        if spelling := _spelling(text):
            sign, digits, exponent, unit = spelling
            marks = _marks(digits)
            if len(marks) == 2 and mark is None and "," in digits:
                raise self._context.error(
                    f"{text} is ambiguous: give --decimal , if the comma is the decimal mark, or else --decimal .", line
                )
            mark = marks if len(marks) == 1 else mark or "."
            whole, _, fraction = digits.partition(mark)
            number = float(f"{sign}{''.join(filter(str.isdecimal, whole))}.{fraction}{exponent}")
            # 900 W and 1.2 kW must not become one series.
            if unit and self._context.findings.units.setdefault(column, unit) != unit:
                number, cause = math.nan, "another unit"
        if math.isfinite(number):
            return number
        self._context.not_a_number(column, line, text, cause)
        return math.nan
