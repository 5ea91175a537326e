"""What is wrong with the service just now."""

from __future__ import annotations

import logging
from collections.abc import Callable

from edge_runtime.common.task_log import for_task

log = logging.getLogger(__name__)


class Problems:
    """Logs a problem when it appears and when it goes, not each time that it recurs. Safe to share between threads."""

    def __init__(self, on_change: Callable[[], None] = lambda: None, task: str = "") -> None:
        self._on_change, self._log = on_change, for_task(task, log.log)
        self._open: dict[str, str] = {}

    def report(self, part: str, message: str) -> None:
        if self._open.get(part) != message:
            self._open[part] = message
            self._log(logging.ERROR, "%s: %s", part, message)
            self._on_change()

    def clear(self, part: str) -> None:
        if self._open.pop(part, None) is not None:
            self._log(logging.INFO, "%s: working again", part)
            self._on_change()

    def current(self) -> dict[str, str]:
        return self._open.copy()

    def forget(self, part: str) -> None:
        """For a part that is no longer there."""
        self._open.pop(part, None)
