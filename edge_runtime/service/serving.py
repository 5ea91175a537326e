"""The serving process: holds what its tasks share, and answers to signals and to systemd."""

from __future__ import annotations

import logging
import math
import resource
import signal
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from edge_runtime.sensor_map.site import is_site
from edge_runtime.service.clock import SYSTEM, Timebase
from edge_runtime.service.lone_task import LoneTask, Tasks
from edge_runtime.service.runner import Shared
from edge_runtime.service.systemd import Notifier, configure_logging
from edge_runtime.service.wakeup import Wakeup
from edge_runtime.store.state import StateDir
from edge_runtime.store.state.site import SiteDir

log = logging.getLogger(__name__)

LOOK_AGAIN = 0.1  # seconds, where a task has yet to show that it is not stuck
MOST_FILES = 65536


class Host:
    """Apart from `run`, the public methods are for any thread."""

    def __init__(self) -> None:
        self.wakeup, self.notifier = Wakeup(), Notifier()
        self._stopping = self._reloading = False
        self._fed_at = -math.inf

    def run(self, tasks: Tasks) -> None:
        """Serve until SIGTERM, SIGINT or `stop`."""
        try:
            tasks.start()
            self.notifier.send("READY=1")
            while not self._stopping:
                if self._reloading:
                    self._reload(tasks)
                self.wakeup.wait(min(tasks.tend(), self._feed_watchdog(tasks)))
        finally:
            self._finish(tasks)

    def handle_signals(self) -> None:
        self.wakeup.ring_on_signals()
        signal.signal(signal.SIGTERM, lambda *_: self.stop())
        signal.signal(signal.SIGINT, lambda *_: self.stop())
        signal.signal(signal.SIGHUP, lambda *_: self.reload())
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])  # One that came during the start arrives now.

    def stop(self) -> None:
        self._stopping = True
        self.wakeup.ring()

    def reload(self) -> None:
        self._reloading = True
        self.wakeup.ring()

    def _reload(self, tasks: Tasks) -> None:
        self._reloading = False
        self.notifier.send("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        tasks.reload()
        self.notifier.send("READY=1")

    def _feed_watchdog(self, tasks: Tasks) -> float:
        """Only if each task has had its pipeline since the last time, so one that is stuck starves the watchdog."""
        if (every := self.notifier.feed_every) is None:
            return math.inf
        if (now := time.monotonic()) >= self._fed_at + every:
            if any(runner.turned_at < self._fed_at for runner in tasks.runners()):
                return LOOK_AGAIN
            self._fed_at = now
            self.notifier.send("WATCHDOG=1")
            for runner in tasks.runners():
                runner.wake()
        return self._fed_at + every - now

    def _finish(self, tasks: Tasks) -> None:
        """On a thread, so that a disk or a broker that hangs cannot hold up the stop."""
        self.notifier.send("STOPPING=1")
        closing = threading.Thread(target=tasks.stop, name="stop", daemon=True)
        closing.start()
        closing.join(tasks.longest_stop)
        if closing.is_alive():
            log.error("stopping without waiting any longer for the disk")
        else:
            log.info("stopped")


def serve(map_path: Path | Sequence[Path], state_dir: StateDir, timebase: Timebase = SYSTEM) -> None:
    """What `edge-runtime run` does, with a map, several, or folders of them. It must be called on the main thread."""
    configure_logging()
    configs, host = [map_path] if isinstance(map_path, Path) else list(map_path), Host()
    shared = Shared(timebase, host.wakeup.ring)
    tasks: Tasks
    if is_site(configs) or SiteDir(state_dir).exists():
        from edge_runtime.service.site import Site

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)  # Each task holds about ten files open.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, MOST_FILES)), hard))
        tasks = Site(configs, SiteDir(state_dir), shared, host.notifier)
    else:
        tasks = LoneTask(configs[0], state_dir, shared, host.notifier)
    with state_dir.lock():
        host.handle_signals()
        host.run(tasks)
