"""Asks over Modbus RTU, where a reply does not say which request it answers."""

from __future__ import annotations

import select
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from sensor_adapters.decoders.checksums import crc16_modbus
from sensor_adapters.sources.modbus_messages import FUNCTIONS, REFUSAL, NoAnswer, Request
from sensor_adapters.sources.ports import USB_LATENCY, open_port
from sensor_adapters.sources.settings import ModbusRtuSettings

_CHARACTER_BITS = 11
_SHORTEST_GAP = 0.00175  # seconds between two frames, which the protocol asks for above 19,200 baud
_EMPTY_FRAME = 5  # bytes: the id, the function, the length or an exception code, and the checksum
_LONGEST_FRAME = _EMPTY_FRAME + 255
_LATEST_REPEAT = 1.0  # seconds for which a reply is remembered, once its request has had a newer one
_REST_EVERY = 1.0  # seconds. On a line that never rests, replies could stay one request behind unseen.
_MOST_STRAYS = 16  # that are thrown away in one go


@dataclass
class _Device:
    """What is known of one device on the line."""

    replies: dict[Request, bytes | None] = field(default_factory=dict)  # the last answer to each of its requests
    recent: deque[tuple[float, Request, bytes]] = field(default_factory=deque)  # also those that were thrown away
    slowest: float = 0.0  # seconds from a request to its reply
    checked: bool = False  # whether the line has been watched for what follows a reply
    out_of_step: bool = False  # since it missed a request, or sent a reply too many

    @property
    def usual_wait(self) -> float:
        """Seconds within which a reply that is on its way would come."""
        return 2 * self.slowest + USB_LATENCY

    def remember(self, request: Request, reply: bytes) -> None:
        self.recent.append((now := time.monotonic(), request, reply))
        while self.recent[0][0] < now - _LATEST_REPEAT:
            self.recent.popleft()

    def doubts(self, request: Request, reply: bytes) -> bool:
        """Whether the reply may belong to another of its requests."""
        others = (earlier for _, asked, earlier in self.recent if asked != request)
        repeated = reply != self.replies[request] and (reply in self.replies.values() or reply in others)
        return len(self.replies) > 1 and (repeated or self.out_of_step or not self.checked)


class RtuLink:
    """A serial line on which a late, repeated or unsolicited reply does not pass for another register's.

    A doubtful reply is thrown away with all that follows it, and the request is sent again once the line is quiet.
    """

    def __init__(self, settings: ModbusRtuSettings, stopping: threading.Event, on_stray: Callable[[], None]) -> None:
        self._timeout, self._stopping, self._on_stray = settings.reply_timeout, stopping, on_stray
        self._character = _CHARACTER_BITS / settings.baud  # seconds
        self._devices: defaultdict[int, _Device] = defaultdict(_Device)
        self._unread = b""
        self._rested_at = self._sent_at = time.monotonic()
        self._port = open_port(settings, timeout=0)

    def ask(self, request: Request) -> bytes:
        """The reply. Raises NoAnswer, or OSError if the port has gone."""
        device = self._devices[request.device_id]
        device.replies.setdefault(request, None)
        reply = self._exchange(request, device)
        if device.doubts(request, reply):
            self._wait_for_quiet(request, device)
            reply = self._exchange(request, device)
        device.replies[request] = reply
        return reply

    def close(self) -> None:
        self._port.close()

    def _exchange(self, request: Request, device: _Device) -> bytes:
        """Send it, and return the first reply that fits."""
        self._clear_line(request, device)
        message = request.message()
        self._port.write(message + crc16_modbus(message))
        sent = self._sent_at = time.monotonic()
        while reply := self._receive(request, sent + self._longest_wait(request)):
            if request.fits(reply):
                device.slowest = max(device.slowest, time.monotonic() - sent)
                device.remember(request, reply)
                return reply
            self._stray(reply)
        device.out_of_step = True
        raise NoAnswer("no answer")

    def _longest_wait(self, request: Request) -> float:
        return self._timeout + (_EMPTY_FRAME + request.data_bytes) * self._character

    def _clear_line(self, request: Request, device: _Device) -> None:
        """Leave the gap that ends a frame. What has come before a request is no answer to it."""
        gap, deadline = max(3.5 * self._character, _SHORTEST_GAP), time.monotonic() + self._timeout
        if (now := time.monotonic()) > self._rested_at + _REST_EVERY and len(device.replies) > 1:
            self._rested_at, gap = now, max(gap, self._sent_at + min(device.usual_wait, self._timeout) - now)
        while True:
            while reply := self._take_frame(request):
                self._stray(reply)
            if time.monotonic() > deadline or not self._read(gap):
                break
        self._unread = b""

    def _wait_for_quiet(self, request: Request, device: _Device) -> None:
        """A device that is in step gets only the time that it has needed so far. Equal registers are common."""
        longest = self._longest_wait(request)
        quiet = longest if device.out_of_step else min(longest, device.usual_wait)
        device.out_of_step = False
        for _ in range(_MOST_STRAYS):
            if self._stopping.is_set():
                break
            if not (reply := self._receive(request, time.monotonic() + quiet)):
                device.checked = True
                return
            self._stray(reply)
            quiet = longest
        device.out_of_step = True
        raise NoAnswer("the line does not fall quiet")

    def _stray(self, reply: bytes) -> None:
        self._devices[reply[0]].out_of_step = True
        self._on_stray()

    def _receive(self, request: Request, deadline: float) -> bytes | None:
        """The next reply from any device, without its checksum."""
        late = False
        while not (reply := self._take_frame(request)) and not late:
            left = deadline - time.monotonic()
            late = not self._read(max(left, 0.0)) or left <= 0
        return reply

    def _read(self, wait: float) -> bool:
        if not select.select([self._port], [], [], wait)[0]:
            return False
        try:
            self._unread += self._port.read(4096)
        except OSError:
            raise OSError(f"{self._port.port} was unplugged, or another program is reading it") from None
        return True

    def _take_frame(self, request: Request) -> bytes | None:
        """Frames are found by their checksums, since USB adapters hide the gaps between them."""
        data, awaited = self._unread, bytes([request.device_id, request.function, request.data_bytes])
        for start in range(len(data) - _EMPTY_FRAME + 1):
            function, size = data[start + 1 : start + 3]
            if function & ~REFUSAL not in FUNCTIONS.values():
                continue
            stop = start + _EMPTY_FRAME + (0 if function & REFUSAL else size)
            if stop > len(data) and data.startswith(awaited, start):
                break  # The rest is on its way, and its data must not be searched for frames.
            if stop <= len(data) and data[stop - 2 : stop] == crc16_modbus(data[start : stop - 2]):
                self._unread = data[stop:]
                return data[start : stop - 2]
        self._unread = data[-_LONGEST_FRAME:]
        return None
