"""What is wrong with the service just now."""

from __future__ import annotations

import logging

log = logging.getLogger(__name__)


class Problems:
    """Logs a problem when it appears and when it goes, not each time that it recurs. Safe to share between threads."""

    def __init__(self) -> None:
        self._open: dict[str, str] = {}

    def report(self, part: str, message: str) -> None:
        if self._open.get(part) != message:
            self._open[part] = message
            log.error("%s: %s", part, message)

    def clear(self, part: str) -> None:
        if self._open.pop(part, None) is not None:
            log.info("%s: working again", part)

    def current(self) -> dict[str, str]:
        return self._open.copy()
