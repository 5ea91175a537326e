"""The base of every section of the sensor map."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, ConfigDict, GetJsonSchemaHandler


class Settings(BaseModel):
    """Refuses unknown keys. A field's docstring is its entry in the schema and the map reference."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True, coerce_numbers_to_str=True
    )


class Shorthand:
    """Annotates a field whose validator also takes a plain value, so that the schema allows that too."""

    def __init__(self, *schemas: dict[str, Any]) -> None:
        self._schemas = schemas

    def __get_pydantic_json_schema__(self, field: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"anyOf": [*self._schemas, handler(field)]}


class BadKey(ValueError):
    """Raised by a validator to point at a key below the section that it checks, so that the error names its line."""

    def __init__(self, key: str | tuple[str | int, ...], message: str) -> None:
        super().__init__(message)
        self.key = (key,) if isinstance(key, str) else key
