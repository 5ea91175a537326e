"""The thread that does all of the service's writing, so that a slow or full disk delays no prediction."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from edge_runtime.common.problems import Problems

log = logging.getLogger(__name__)

GATHER = 0.1  # seconds for which writes are gathered into one

Flush = Callable[[bool], None]


class Writer:
    """Calls each of `parts()` soon after `wake`. Its argument is true every `sync_every` seconds: time to fsync.

    A part keeps what it has to write in a bounded buffer, and raises OSError where it could not write it.
    """

    def __init__(
        self,
        parts: Callable[[], Mapping[str, Flush]],
        problems: Problems,
        sync_every: float,
        stand_aside: Callable[[], None] = lambda: None,
    ) -> None:
        """`stand_aside` waits for more urgent work."""
        self.sync_every = sync_every
        self._parts, self._problems, self._stand_aside = parts, problems, stand_aside
        self._woken = threading.Event()
        self._hurried = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="writer", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        if not self._woken.is_set():
            self._woken.set()

    def hurry(self) -> None:
        self._hurried.set()
        self._woken.set()

    def stop(self, timeout: float) -> bool:
        """Write and sync what is left, and return whether that ended in time."""
        self._stopping = True
        self.hurry()
        if self._thread.is_alive():
            self._thread.join(timeout)
        return not self._thread.is_alive()

    def _run(self) -> None:
        synced = time.monotonic()
        while not self._stopping:
            if self._woken.wait(synced + self.sync_every - time.monotonic()):
                self._hurried.wait(GATHER)
            self._woken.clear()
            self._hurried.clear()
            if sync := time.monotonic() >= synced + self.sync_every:
                synced = time.monotonic()
            self._flush(sync)
        self._flush(True)

    def _flush(self, sync: bool) -> None:
        failing = self._problems.current()
        for name, flush in self._parts().items():
            if name in failing and not sync:
                continue  # A failing disk is tried again at the slower pace.
            self._stand_aside()
            try:
                flush(sync)
            except OSError as error:
                # Names of new files change from try to try, and each new message would be logged.
                where = f" in {Path(error.filename).parent}" if isinstance(error.filename, str) else ""
                self._problems.report(name, f"cannot be written{where} ({error.strerror or error}); serving goes on")
            except Exception as error:
                if name not in failing:
                    log.exception("%s failed", name)
                self._problems.report(name, f"failed with {type(error).__name__}; serving goes on")
            else:
                self._problems.clear(name)
