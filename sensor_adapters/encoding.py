"""Bytes of a file to text."""

from __future__ import annotations

import codecs
import json
from collections.abc import Iterator
from itertools import chain
from typing import Any

_WINDOWS_1252 = "edge-runtime-windows-1252"


def _as_windows_1252(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_WINDOWS_1252, _as_windows_1252)


def decode_text(pieces: Iterator[bytes], encoding: str | None = None) -> Iterator[str]:
    """The text of a file's pieces, which may be cut anywhere. By default it is UTF-8, or UTF-16 if it has that mark.

    Each byte that is not UTF-8 is Windows-1252. So a late accent, or noise on one line, says nothing of other lines.
    """
    if encoding:
        return codecs.iterdecode(pieces, encoding, "replace")
    first = next(pieces, b"")
    # Three bytes hold the mark. With more, a stray NUL at the start of a capture would be taken for UTF-16.
    return codecs.iterdecode(chain([first], pieces), json.detect_encoding(first[:3]), _WINDOWS_1252)
