"""Cuts a stream of bytes into payloads before anything is decoded, so that a fragment is never a reading."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sensor_adapters.decoders.binary import PacketDecoder

Reject = Callable[[str, bytes], None]


class LineSplitter:
    """`midway` says that the stream may start inside a line, which is then dropped."""

    def __init__(self, terminator: bytes | None, longest: int, reject: Reject, *, midway: bool = False) -> None:
        self._terminator = terminator
        self._longest = longest
        self._reject = reject
        self._rest = b""
        self._skipping = midway

    def split(self, data: bytes) -> list[bytes]:
        terminator = self._terminator or b"\n"
        if self._terminator is None:
            data = data.replace(b"\r", b"\n")
        *lines, self._rest = (self._rest + data).split(terminator)
        if self._skipping and lines:
            self._skipping = False
            del lines[0]
        if len(self._rest) >= self._longest + len(terminator):
            self._too_long(self._rest)
            # What is kept may be the start of a terminator.
            self._rest, self._skipping = self._rest[len(self._rest) - len(terminator) + 1 :], True
        for line in lines:
            if len(line) > self._longest:
                self._too_long(line)
        return [line for line in lines if len(line) <= self._longest and line.strip(b" \t\r\n\0")]

    def _too_long(self, line: bytes) -> None:
        self._reject(f"no end of line in {self._longest} bytes; check the baud rate and the terminator", line)


class PacketSplitter:
    """Finds packets by their headers, and falls back into step after noise by their checksums."""

    def __init__(self, layouts: Sequence[PacketDecoder], reject: Reject) -> None:
        self._layouts = layouts
        self._reject = reject
        self._rest = b""

    def split(self, data: bytes) -> list[bytes]:
        data, start, packets = self._rest + data, 0, []
        while found := [(at, layout) for layout in self._layouts if (at := data.find(layout.header, start)) >= 0]:
            start, layout = min(found, key=lambda pair: pair[0])
            packet = data[start : start + layout.length]
            if len(packet) < layout.length:
                break
            if layout.intact(packet):
                packets.append(packet)
                start += layout.length
            else:
                self._reject("wrong checksum", packet.hex(" ").encode())
                start += 1
        else:
            start = max(start, len(data) - max(len(layout.header) for layout in self._layouts) + 1)
        self._rest = data[start:]
        return packets
