"""Tells a row of numbers from named values, in a line that no map describes."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from sensor_adapters.decoders.pairs import Pair, find_pairs
from sensor_adapters.decoders.text import decode_delimited
from sensor_adapters.decoders.values import to_number
from sensor_adapters.errors import BadPayload
from sensor_adapters.logs.vocabulary import is_status, is_unit

_WORD = re.compile(r"[$#@<]?[^\W\d][\w-]{0,31}:?")
_WEIGHED = (["S", "S"], ["S", "D"])  # MT-SICS: a stable and a dynamic weight


class Row(NamedTuple):
    tags: tuple[str, ...]  # the words in front that say what it is, as in `ACC,1,2,3`
    cells: list[str]  # after them


@lru_cache(maxsize=1024)
def is_number(text: str) -> bool:
    return to_number(text, ",") is not None


def _cells(text: str) -> list[str]:
    try:
        cells = decode_delimited(text)
        if "," in text and " " in text and any(re.fullmatch(r"\s*\d+ +-?\d+", cell) for cell in cells):  # 21,5 40,2
            cells = decode_delimited(text, decimal=",")
    except BadPayload:
        return []
    return [cell.strip() for cell in (cells[:-1] if len(cells) > 1 and not cells[-1].strip() else cells)]


def _as_row(text: str, cells: list[str]) -> Row | None:
    if not (numeric := set(filter(is_number, cells))):
        return None
    words = list(takewhile(lambda cell: cell not in numeric and (_WORD.fullmatch(cell) or is_status(cell)), cells))
    tags = () if words in _WEIGHED else tuple(takewhile(lambda word: not is_status(word), words))
    rest = [cell for cell in cells[len(words) :] if cell]
    texts = [cell for cell in rest if cell not in numeric]
    numbers, odd = len(rest) - len(texts), sum(not (is_unit(cell) or is_status(cell)) for cell in texts)
    if "," in text or ";" in text or (not words and "\t" in text):
        sound = numbers > odd
    elif not words:
        sound = numbers > 0 and not odd
    else:  # Between blanks, a word in front of one number is its name, unless that is a scale's status.
        weighed = numbers == 1 and not tags and rest[-1][-1].isalpha()
        sound = (numbers > 1 or weighed) and len(tags) < 3 and not odd and numeric.issuperset(rest[:numbers])
    return Row(tags, cells[len(tags) :]) if sound else None


def _any_number(pairs: list[Pair]) -> bool:
    return any(pair.cells or is_number(pair.value) for pair in pairs)


def has_values(text: str) -> bool:
    """Whether a line has a number after a name and a colon."""
    return _any_number(find_pairs(text))


def read_line(text: str, *, spaced: bool) -> Row | list[Pair]:
    """`spaced` allows pairs with no colon, which most debug text looks like."""
    cells = _cells(text)
    if cells and is_number(cells[0]) and (row := _as_row(text, cells)):
        return row
    if _any_number(pairs := find_pairs(text)):
        return pairs
    row = _as_row(text, cells)
    if not pairs and not row and spaced:
        pairs = find_pairs(text, spaced=True)
    return pairs if _any_number(pairs) else row or []
