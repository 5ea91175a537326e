"""What a check of `doctor` says."""

from __future__ import annotations

from typing import Literal, NamedTuple

Level = Literal["ok", "warn", "fail"]


class Finding(NamedTuple):
    """`fail` is for what keeps the service from doing its work."""

    level: Level
    subject: str
    text: str
    remedy: str = ""
