"""What the service's loop sleeps on."""

from __future__ import annotations

import select
import signal
import socket
from contextlib import suppress


class Wakeup:
    """Unlike `threading.Event`, it may be rung from a signal handler, and by a signal that another thread receives."""

    def __init__(self) -> None:
        self._bell, self._rope = socket.socketpair()
        self._rope.setblocking(False)
        self._poller = select.poll()
        self._poller.register(self._bell, select.POLLIN)

    def ring(self) -> None:
        with suppress(OSError):  # ringing already, or closed
            self._rope.send(b"!")

    def ring_on_signals(self) -> None:
        signal.set_wakeup_fd(self._rope.fileno(), warn_on_full_buffer=False)

    def wait(self, timeout: float) -> None:
        if self._poller.poll(min(max(timeout, 0), 3600) * 1000):
            self._bell.recv(4096)

    def close(self) -> None:
        self._bell.close()
        self._rope.close()
