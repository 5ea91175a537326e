"""The socket in the state directory through which commands reach a running service.

A client sends one line of JSON with a `command`, and gets one line back. Whoever may write the socket may use it.
"""

from __future__ import annotations

import json
import logging
import os
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from edge_runtime.common.problems import Problems
from sensor_adapters.errors import InputError

log = logging.getLogger(__name__)

NAME = "control.sock"
LONGEST_REQUEST = 1 << 16
MOST_CLIENTS = 16
TIMEOUT = 20.0

Message = dict[str, Any]


@contextmanager
def _address(state_dir: Path) -> Iterator[str]:
    """A socket's path may have 107 bytes, so it is reached through a descriptor of its folder."""
    folder = os.open(state_dir, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{NAME}"
    finally:
        os.close(folder)


def ask(state_dir: Path, request: Mapping[str, Any], timeout: float = TIMEOUT) -> Message | None:
    """The service's answer, or None where none is running.

    Raises InputError where the service refuses the request, and OSError where it could not carry it out.
    """
    with socket.socket(socket.AF_UNIX) as channel:
        channel.settimeout(timeout)
        try:
            with _address(state_dir) as address:
                channel.connect(address)
        except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
            return None
        except PermissionError:
            raise OSError(f"no permission to use {state_dir / NAME}; run this as the service's user") from None
        try:
            channel.sendall(json.dumps(request).encode() + b"\n")
            with channel.makefile("rb") as stream:
                line = stream.readline()
        except OSError:
            line = b""
    if not line.endswith(b"\n"):
        raise OSError(f"the service in {state_dir} did not answer")
    answer: Message = json.loads(line)
    if "refused" in answer:
        raise InputError(answer["refused"])
    if "failed" in answer:
        raise OSError(answer["failed"])
    result: Message = answer["result"]
    return result


class ControlSocket:
    """Where the socket cannot be made, that is a problem in the status, and `listen` tries again."""

    def __init__(self, state_dir: Path, handle: Callable[[Message], Message], problems: Problems) -> None:
        self._state_dir, self._handle, self._problems = state_dir, handle, problems
        self._server: ControlServer | None = None
        self._closed = False

    def listen(self) -> None:
        try:
            if not (self._server or self._closed):
                self._server = ControlServer(self._state_dir, self._handle)
        except OSError as error:
            self._problems.report("control socket", f"cannot be made ({error.strerror}); serving goes on")
        else:
            self._problems.clear("control socket")

    def close(self) -> None:
        self._closed = True
        if self._server:
            self._server.close()


class _Client(socketserver.StreamRequestHandler):
    server: ControlServer
    timeout = TIMEOUT / 4

    def handle(self) -> None:
        with suppress(OSError):
            answer = self.server.answer(self.rfile.readline(LONGEST_REQUEST))
            self.wfile.write(json.dumps(answer).encode() + b"\n")


class ControlServer(socketserver.ThreadingUnixStreamServer):
    """Answers each client on a thread of its own. Only the holder of the state directory's lock may create one."""

    daemon_threads = True
    request_queue_size = 4 * MOST_CLIENTS

    def __init__(self, state_dir: Path, handle: Callable[[Message], Message]) -> None:
        self._path, self._handle = state_dir / NAME, handle
        self._slots = threading.Semaphore(MOST_CLIENTS)
        self._closed = threading.Event()
        self._path.unlink(missing_ok=True)
        with _address(state_dir) as address:
            super().__init__(address, _Client)
        threading.Thread(target=self.serve_forever, args=(None,), name="control", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)  # wakes the loop, so that it need not poll
            self._path.unlink()
        self._slots.release(self.request_queue_size + 2)  # nor may it wait for a slot, whoever is still queued
        self.shutdown()
        self.server_close()

    def server_bind(self) -> None:
        super().server_bind()
        self._path.chmod(0o660)

    def get_request(self) -> tuple[socket.socket, Any]:
        """Clients beyond the most wait in the socket's queue."""
        self._slots.acquire()
        try:
            return super().get_request()
        except OSError:  # Closed, or out of descriptors for the moment.
            self._slots.release()
            self._closed.wait(1)
            raise

    def close_request(self, request: Any) -> None:
        super().close_request(request)
        self._slots.release()

    def answer(self, line: bytes) -> Message:
        try:
            request = json.loads(line)
        except (ValueError, RecursionError):
            request = None
        if not isinstance(request, dict):
            return {"refused": "a request is one line with a JSON object"}
        try:
            return {"result": self._handle(request)}
        except InputError as error:
            return {"refused": str(error)}
        except OSError as error:
            return {"failed": str(error)}
        except Exception as error:
            log.exception("a request on the control socket failed")
            return {"failed": f"the request failed: {error!r}"}
