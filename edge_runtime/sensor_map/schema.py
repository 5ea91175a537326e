"""The map's JSON Schema. The reference and the spelling suggestions are both made from it."""

from __future__ import annotations

import functools
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from edge_runtime.sensor_map.document import Key
from edge_runtime.sensor_map.root import SensorMap

Schema = dict[str, Any]


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value  # keys stay in the order of the source


@functools.cache
def map_schema() -> Schema:
    return {"$schema": _Generator.schema_dialect, **SensorMap.model_json_schema(schema_generator=_Generator)}


def alternatives(schema: Schema) -> list[Schema]:
    """The plain schemas that a reference or a union stands for."""
    if "$ref" in schema:
        return alternatives(map_schema()["$defs"][schema["$ref"].rpartition("/")[2]])
    members = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
    return [plain for member in members for plain in alternatives(member)] if members else [schema]


def keys_at(key: Key, data: Any) -> list[str]:
    """The keys that are allowed in the section at `key` of the map `data`."""
    schemas = [map_schema()]
    for part in key:
        data = data[part]
        below = (_below(schema, part) for schema in schemas)
        schemas = [plain for schema in below if isinstance(schema, dict) for plain in alternatives(schema)]
        kind = data.get("type") if isinstance(data, dict) else None
        schemas = [schema for schema in schemas if kind and type_name(schema) == kind] or schemas
    return list(dict.fromkeys(name for schema in schemas for name in schema.get("properties", ())))


def _below(schema: Schema, part: str | int) -> Any:
    if isinstance(part, int):
        return schema.get("items", schema)  # an item in a list of channels is a piece of their mapping
    return schema.get("properties", {}).get(part, schema.get("additionalProperties"))


def description(field: Schema) -> str:
    """On one line. Pydantic leaves it out of a field whose section says the same."""
    return " ".join((field.get("description") or alternatives(field)[0].get("description", "")).split())


def type_name(schema: Schema) -> Any:
    """The `type:` that selects a kind of source or output, if this is one."""
    return schema.get("properties", {}).get("type", {}).get("const")
