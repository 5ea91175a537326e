"""Recognises how a text file was saved."""

from __future__ import annotations

import codecs

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def wide_encoding(start: bytes) -> str | None:
    """UTF-16 or UTF-32, by the byte order mark or by the zeros in every other byte. None for anything else."""
    if marked := next((name for bom, name in _BOMS if start.startswith(bom)), None):
        return marked
    even, odd = start[0:512:2].count(0), start[1:512:2].count(0)
    if abs(even - odd) > len(start[:512]) / 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def decode_file(data: bytes) -> str:
    """The text of a whole file in UTF-8, UTF-16, UTF-32 or Windows-1252."""
    if wide := wide_encoding(data):
        return data.decode(wide, errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
