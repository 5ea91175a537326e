"""A token that is written in the map, or kept out of it."""

from __future__ import annotations

from typing import TypeVar

from pydantic import SecretStr, model_validator

from sensor_adapters.credentials import read_secret, secret_keys
from sensor_adapters.errors import InputError
from sensor_adapters.settings import Settings
from sensor_adapters.value_types import MapPath

Section = TypeVar("Section", bound="TokenSettings")


class TokenSettings(Settings):
    token: SecretStr | None = None
    """Prefer `token_file` or `token_env`, so that the map can be shared."""
    token_file: MapPath | None = None
    """A file that holds the token."""
    token_env: str | None = None
    """An environment variable that holds the token."""

    @model_validator(mode="after")
    def _at_most_one(self: Section) -> Section:
        secret_keys(self, "token")
        return self

    @property
    def token_keys(self) -> list[str]:
        return secret_keys(self, "token")

    def read_token(self) -> str | None:
        """None only where the map asks for no token. Raises InputError where it does and there is none."""
        if not self.token_keys:
            return None
        where = self.token_file or (
            "the map" if self.token_env is None else f"the environment variable {self.token_env}"
        )
        if not (token := (read_secret(self, "token") or "").strip()):
            raise InputError(f"there is no token in {where}")
        if not (token.isascii() and token.isprintable()):
            raise InputError(f"the token in {where} is not one line of ASCII")
        return token
