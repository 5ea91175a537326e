"""Starts the trainer's process, connects tasks to it, and says how it ended."""

from __future__ import annotations

import io
import itertools
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NamedTuple

from edge_runtime.service.trainer_process.messages import LINK_NUMBER

# The working directory is taken off the path, where a folder named `trainer` would hide the package.
COMMAND = (
    sys.executable,
    "-c",
    "import sys; sys.path.remove('') if '' in sys.path else 0; "
    "from edge_runtime.service.trainer_process.scheduler import main; main()",
)
HINTS: dict[int, str] = {
    signal.SIGILL: "; this torch may not suit the processor",
    signal.SIGKILL: "; out of memory, perhaps",
}


class Ending(NamedTuple):
    how: str
    during: int | None  # the link that it was working for
    links: int  # that it had


class Process:
    """One life of the trainer. While it works for a link, the link's number lies in a pipe, to show whom to blame."""

    def __init__(self) -> None:
        self.links = 0
        self.ending: Ending | None = None
        self._lock = threading.Lock()
        self._door, theirs = socket.socketpair()
        marks, marking = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._marks = io.FileIO(marks)
        # One thread is the fastest for so small a model, and leaves the other cores to serving.
        environment = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", **os.environ}
        # A terminal sends these to both processes. The child inherits this thread's mask, so it is safe from its start.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGHUP])
        with theirs, io.FileIO(marking, "w"):
            descriptors = [theirs.fileno(), marks, marking]
            self.child = subprocess.Popen(
                [*COMMAND, *map(str, descriptors), str(os.getpid())],
                pass_fds=descriptors,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env=environment,
            )

    def admit(self, number: int) -> Connection:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            with suppress(ConnectionError):  # It has ended, which the connection will show.
                socket.send_fds(self._door, [LINK_NUMBER.pack(number)], [theirs.fileno()])
            return Connection(ours.detach())

    def end(self, reason: str | None = None) -> Ending:
        """Make sure that it has gone. With a `reason` it is killed at once."""
        with self._lock:
            if self.ending is None:
                with suppress(subprocess.TimeoutExpired):
                    self.child.wait(0 if reason else 1)
                self.child.kill()
                how, mark = _how(self.child.wait()), self._marks.read(LINK_NUMBER.size)
                self.ending = Ending(reason or how, LINK_NUMBER.unpack(mark)[0] if mark else None, self.links)
            return self.ending

    def close(self) -> None:
        self.end("is no longer needed")
        self._door.close()
        self._marks.close()


def _how(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was ended by signal {-status} ({signal.strsignal(-status)}){HINTS.get(-status, '')}"


class Link:
    """One life of one task's learner."""

    def __init__(self, process: Process, number: int) -> None:
        self.process, self.number, self.connection = process, number, process.admit(number)
        self.feeder: threading.Thread | None = None
        self.finishing = False  # told to save and end
        self.ended = False
        self._lock = threading.Lock()

    def finish(self) -> None:
        self.finishing = True
        if self.feeder is None:
            self.shut(socket.SHUT_RDWR)  # It is still starting, and has nothing to save.

    def shut(self, how: int) -> None:
        with self._lock, suppress(OSError), socket.socket(fileno=os.dup(self.connection.fileno())) as channel:
            channel.shutdown(how)

    def close(self) -> None:
        with self._lock:
            self.connection.close()


class Trainer:
    """The one process for all of a service's tasks. It runs while it has a link."""

    def __init__(self) -> None:
        self._process: Process | None = None
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        # The process dies with the thread that started it, so that thread must outlast every task.
        self._parent = ThreadPoolExecutor(1, "trainer's parent")

    def connect(self) -> Link:
        """Raises OSError."""
        with self._lock:
            if self._process is None or self._process.child.poll() is not None:
                self._process = self._parent.submit(Process).result()
            link = Link(self._process, next(self._numbers))
            self._process.links += 1
            return link

    def release(self, link: Link) -> None:
        link.close()
        with self._lock:
            link.process.links -= 1
            if not link.process.links:
                link.process.close()
