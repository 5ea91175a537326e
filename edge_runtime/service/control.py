"""The socket in the state directory through which commands reach a running service.

A client sends one line of JSON with a `command`, and gets one line back. Whoever may write the socket may use it.
"""

from __future__ import annotations

import json
import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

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


class ControlServer:
    """Answers each client on a thread of its own. Only the holder of the state directory's lock may create one."""

    def __init__(self, state_dir: Path, handle: Callable[[Message], Message]) -> None:
        self._path, self._handle = state_dir / NAME, handle
        self._slots = threading.Semaphore(MOST_CLIENTS)
        self._listener = socket.socket(socket.AF_UNIX)
        self._closed = threading.Event()
        try:
            self._path.unlink(missing_ok=True)
            with _address(state_dir) as address:
                self._listener.bind(address)
            self._path.chmod(0o660)
            self._listener.listen(4 * MOST_CLIENTS)
        except OSError:
            self._listener.close()
            raise
        self._thread = threading.Thread(target=self._accept, name="control", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._slots.release()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
            self._path.unlink()
        self._thread.join(1)
        self._listener.close()

    def _accept(self) -> None:
        while self._slots.acquire() and not self._closed.is_set():
            try:
                client, _ = self._listener.accept()
            except OSError:  # Closed, or out of descriptors for the moment.
                self._slots.release()
                self._closed.wait(1)
            else:
                threading.Thread(target=self._serve, args=(client,), name="control client", daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        try:
            with client, client.makefile("rb") as stream, suppress(OSError):
                client.settimeout(TIMEOUT / 4)
                answer = self._answer(stream.readline(LONGEST_REQUEST))
                client.sendall(json.dumps(answer).encode() + b"\n")
        finally:
            self._slots.release()

    def _answer(self, line: bytes) -> Message:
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
