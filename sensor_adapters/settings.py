"""The base of every section of the sensor map."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Refuses unknown keys. A field's docstring is its entry in the schema and the map reference."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True, coerce_numbers_to_str=True
    )


class BadKey(ValueError):
    """Raised by a validator to point at a key below the section that it checks, so that the error names its line."""

    def __init__(self, key: str | tuple[str | int, ...], message: str) -> None:
        super().__init__(message)
        self.key = (key,) if isinstance(key, str) else key
