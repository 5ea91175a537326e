"""Modbus's checksum, which binary packets may have too."""

from __future__ import annotations

_POLYNOMIAL = 0xA001  # with its lowest bit first, as the bits are sent


def _remainder(byte: int) -> int:
    for _ in range(8):
        byte = byte >> 1 ^ (_POLYNOMIAL if byte & 1 else 0)
    return byte


_REMAINDERS = tuple(map(_remainder, range(256)))


def crc16_modbus(body: bytes) -> bytes:
    """The two bytes that follow `body` on the wire."""
    crc = 0xFFFF
    for byte in body:
        crc = crc >> 8 ^ _REMAINDERS[(crc ^ byte) & 0xFF]
    return crc.to_bytes(2, "little")
