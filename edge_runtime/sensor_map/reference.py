"""The reference of the map's keys, in Markdown, made from its schema."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Iterator

from edge_runtime.sensor_map.schema import Schema, alternatives, description, map_schema, type_name
from sensor_adapters.value_types import format_duration

_KINDS = {"string": "text", "integer": "whole number", "number": "number", "boolean": "true or false"}


def map_reference() -> str:
    return "\n".join(_sections(map_schema(), "", {}))


def _sections(section: Schema, path: str, shown: dict[str, str]) -> Iterator[str]:
    """A section's table, and those of the sections in it.

    `shown` has each row so far, with its section's title. A key that several sections share is described only once.
    """
    title = (f"`{path}`" if path else "The top level") + (
        f" with `type: {kind}`" if (kind := type_name(section)) else ""
    )
    properties = {
        key: field for key, field in section["properties"].items() if not (key == "type" and "const" in field)
    }
    rows, shared = [], defaultdict(list)
    for key, field in properties.items():
        default = "required" if key in section.get("required", ()) else _default(field)
        row = f"| `{key}` | {_kind(field)} | {default} | {_in_cell(description(field))} |"
        if shown.setdefault(row, title) == title:
            rows.append(row)
        else:
            shared[shown[row]].append(f"`{key}`")
    yield f"### {title}\n\n{description(section)}\n"
    for other, keys in shared.items():
        yield f"It also has these keys of {other}: {', '.join(keys)}.\n"
    yield "\n".join(["| key | value | default | meaning |", "|---|---|---|---|", *rows, ""])

    for key, field in properties.items():
        inner = {found["title"]: (found, below) for found, below in _sections_in(field, f"{path}.{key}".lstrip("."))}
        for found, below in inner.values():
            yield from _sections(found, below, shown)


def _sections_in(field: Schema, path: str) -> Iterator[tuple[Schema, str]]:
    for schema in alternatives(field):
        if "properties" in schema:
            yield schema, path
        elif isinstance(schema.get("additionalProperties"), dict):
            yield from _sections_in(schema["additionalProperties"], f"{path}.NAME")
        elif "items" in schema:
            yield from _sections_in(schema["items"], f"{path}[]")


def _kind(field: Schema) -> str:
    kinds = []
    for schema in alternatives(field):
        if "x-kind" in schema:
            kinds.append(schema["x-kind"])
        elif "enum" in schema or "const" in schema:
            kinds.append(", ".join(f"`{_written(word)}`" for word in schema.get("enum") or [schema["const"]]))
        elif schema.get("type") in ("array", "object"):
            kinds.append("list" if schema["type"] == "array" else "section" if "properties" in schema else "mapping")
        elif schema.get("type") != "null":
            kinds.append("path" if schema.get("format") == "path" else _KINDS.get(str(schema.get("type")), "text"))
    return " or ".join(dict.fromkeys(filter(None, kinds)))


def _default(field: Schema) -> str:
    value = field.get("default")
    if value in (None, "", [], {}):
        return ""
    kind = _kind(field)
    if isinstance(value, int | float) and kind.startswith("duration"):
        return f"`{format_duration(value)}`"
    if isinstance(value, int) and kind == "size":
        units = (("GB", 10**9), ("MB", 10**6), ("MiB", 2**20), ("kB", 1000), ("KiB", 1024), ("", 1))
        return next(f"`{value // size}{unit}`" for unit, size in units if value % size == 0 and size <= max(value, 1))
    return f"`{_written(value)}`"


def _written(value: object) -> str:
    if isinstance(value, float) and math.isfinite(value):
        return f"{value:g}"
    return value if isinstance(value, str) else json.dumps(value).replace('"', "")


def _in_cell(text: str) -> str:
    return text.replace("|", "\\|")
