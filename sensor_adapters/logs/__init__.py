"""Recorded logs of many kinds, read into batches of readings in time order."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sensor_adapters.logs.log import Log, open_logs

__all__ = ["Log", "open_logs"]


def __getattr__(name: str) -> Any:
    # Every map imports `options`, and a live gateway has no use for the readers.
    if name in __all__:
        from sensor_adapters.logs import log

        return getattr(log, name)
    raise AttributeError(name)
