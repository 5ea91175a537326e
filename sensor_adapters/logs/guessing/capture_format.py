"""What the first lines of a capture show about how its devices write, which tells readings from debug text."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from sensor_adapters.decoders.json import split_after_words
from sensor_adapters.decoders.pairs import Pair
from sensor_adapters.logs.guessing.lines import Row, has_values, read_line
from sensor_adapters.logs.vocabulary import is_status

RowKind = tuple[str | None, tuple[str, ...]]  # the topic and the tags

_MOST_LEADS = 32  # more are a counter
_NAMED = re.compile(r"[^\W\d][ :#-]?\d+")


def _is_name(lead: str) -> bool:
    """`Node 2` is one. A number with no word in front is a counter or a clock."""
    return bool(re.search(r"[^\W\d]", lead)) and not is_status(lead) and not re.search(r"\d", _NAMED.sub("", lead))


def _leads_that_tell_lines_apart(lines: list[tuple[str, list[Pair]]]) -> set[str]:
    counts = Counter(text[: pairs[0].start] for text, pairs in lines)
    by_key: dict[str, set[str]] = defaultdict(set)
    for text, pairs in lines:
        lead = text[: pairs[0].start]
        if counts[lead] > 1 and _is_name(lead):
            for pair in pairs:
                by_key[pair.key].add(lead)
    return {lead for leads in by_key.values() if 1 < len(leads) <= _MOST_LEADS for lead in leads}


def _header(texts: list[str], tags: tuple[str, ...], width: int) -> list[str]:
    for text in texts:
        cells = [cell.lstrip("$#@<") for cell in re.split(r"\s*[,;\t]\s*", text)]
        before, names = cells[:-width], cells[-width:]
        fits = all(tag.lstrip("$#@<") in before for tag in tags) if tags else not before
        if fits and 1 < len(set(names)) == width and all(name[:1].isalpha() for name in names):
            return names
    return []


class CaptureFormat:
    """How the devices of a capture write their lines. A lead is the words in front of a line's values."""

    def __init__(self, sample: Sequence[tuple[str | None, str]], total: int) -> None:
        """`sample` is the topics and payloads that are plain text, of `total` in all."""
        before = Counter(parts[0] for _, text in sample if (parts := split_after_words(text)) and text[-1] == "}")
        several = 1 < len(before) <= min(_MOST_LEADS, before.total() / 2)
        #: The words in front of JSON, where they tell lines apart.
        self.json_leads = set(before) if several and all(map(_is_name, before)) else set()
        lines = [(topic, text, read_line(text, spaced=not topic)) for topic, text in sample]
        named = [(text, line) for _, text, line in lines if line and not isinstance(line, Row)]
        shapes = Counter(((topic, line.tags), len(line.cells)) for topic, _, line in lines if isinstance(line, Row))
        texts = [text for topic, text, line in lines if not line and not topic]
        #: Whether a space does for the colon after a name.
        self.spaced = sum(not has_values(text) for text, _ in named) > total / 4
        #: The usual number of cells in each kind of row, and the header that was printed for it.
        self.widths: dict[RowKind, int] = dict(sorted(shapes, key=lambda shape: (shapes[shape], shape[1])))
        self.headers = {kind: _header(texts, kind[1], width) for kind, width in self.widths.items() if not kind[0]}
        #: The starts that tell apart lines with a key in common, as in `Accel X: 1, Y: 2` and `Gyro X: 3, Y: 4`.
        self.leads = _leads_that_tell_lines_apart(named)
        #: The last words of longer keys.
        self.endings = {pair.last_word for _, pairs in named for pair in pairs if " " in pair.key}
        rows = sum(count for (kind, _), count in shapes.items() if kind == (None, ()))
        self.mostly_rows = rows >= len(named) + total - len(sample)
