"""From a file to a checked map."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from edge_runtime.sensor_map.document import Document
from edge_runtime.sensor_map.explaining import explain
from edge_runtime.sensor_map.extending import merged
from edge_runtime.sensor_map.placeholders import escaped, with_task_name
from edge_runtime.sensor_map.root import SensorMap
from sensor_adapters.encoding import decode_text
from sensor_adapters.errors import InputError

LARGEST_MAP = 2_000_000
MOST_BASES = 8


def load_map(path: Path | str, *, of_site: bool = False) -> SensorMap:
    """Raises InputError, with a line for each mistake. A task `of_site` that has no name gets that of its file."""
    return _checked(Document(_read(path), str(path)), of_site)


def parse_map(text: str, name: str = "map") -> SensorMap:
    """`name` is the file that errors name. Relative paths in the map start at its folder."""
    return _checked(Document(text, name), of_site=False)


def _read(path: Path | str) -> str:
    try:
        with Path(path).open("rb") as file:
            data = file.read(LARGEST_MAP + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(data) > LARGEST_MAP:
        raise InputError(f"{path}: too large for a sensor map; is it a log?")
    return "".join(decode_text(iter([data]))).replace("\0", "")


def _checked(document: Document, of_site: bool) -> SensorMap:
    data, path = _with_bases(document, MOST_BASES), Path(document.name)
    if (of_site or document.base) and isinstance(data.get("task"), dict):
        data["task"].setdefault("name", escaped(path.stem))
    document.data = data = with_task_name(data, document, path.stem)
    try:
        return SensorMap.model_validate(data, context={"folder": path.parent})
    except ValidationError as error:
        raise InputError(explain(error, document)) from None


def _with_bases(document: Document, most: int) -> dict[str, Any]:
    if not isinstance(document.data, dict):
        raise InputError(f"{document.name}:1: not a sensor map, which has at least the keys `task` and `sensors`")
    # A section whose lines are all commented out is no section.
    own = {key: value for key, value in document.data.items() if value is not None}
    if not isinstance(base := own.get("extends"), str):
        return own
    file, line = document.place(("extends",))
    if not base.isprintable():
        raise InputError(f"{file}:{line}: extends: should be the name of a file")
    if not most:
        raise InputError(f"{file}:{line}: extends: these maps extend each other in a circle")
    try:
        text = _read(path := Path(document.name).parent / base)
    except InputError as error:
        raise InputError(f"{file}:{line}: extends: {error}") from None
    document.base = Document(text, str(path))
    return dict(merged(_with_bases(document.base, most - 1), own))
