"""Fixed binary packets, and the layout of numbers that Modbus shares with them."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from sensor_adapters.errors import BadPayload
from sensor_adapters.sensors import SensorSettings

_CHECKSUM_BYTES = {"none": 0, "sum8": 1, "xor8": 1, "sum16": 2, "crc16-modbus": 2}


class Slot(NamedTuple):
    """Where a channel is stored: from `start` up to `stop`, in bytes or registers."""

    channel: str
    start: int
    stop: int
    dtype: np.dtype[Any]

    def unpack(self, data: bytes) -> Any:
        numbers = np.frombuffer(data, self.dtype).tolist()
        return numbers[0] if len(numbers) == 1 else numbers


def lay_out(sensor: SensorSettings, first: int, unit: int, order: str) -> list[Slot]:
    """The slots of a sensor's channels from `first` on, where an address holds `unit` bytes."""
    cells = math.prod(sensor.shape) if sensor.shape and len(sensor.channels) == 1 else 1
    slots = []
    for name, channel in sensor.channels.items():
        dtype = np.dtype(channel.type).newbyteorder(">" if order == "big" else "<")
        start = first if channel.address is None else channel.address
        first = start + cells * dtype.itemsize // unit
        slots.append(Slot(name, start, first, dtype))
    return slots


class PacketDecoder:
    def __init__(self, sensor: SensorSettings) -> None:
        if sensor.packet is None:
            raise ValueError("the binary format needs `packet`, with at least its `length`")
        self.header = bytes.fromhex(sensor.packet.header)
        self.length = sensor.packet.length
        self._checksum = sensor.packet.checksum
        self._order = sensor.byte_order
        self._end = self.length - _CHECKSUM_BYTES[self._checksum]
        self._slots = lay_out(sensor, len(self.header), 1, sensor.byte_order)
        for slot in self._slots:
            if slot.stop > self._end:
                raise ValueError(f"channel {slot.channel!r} ends at byte {slot.stop}, but the data ends at {self._end}")

    def __call__(self, payload: bytes) -> dict[str, Any] | None:
        if not payload.startswith(self.header):
            return None
        if len(payload) != self.length:
            raise BadPayload("wrong length")
        if not self.intact(payload):
            raise BadPayload("wrong checksum")
        return {slot.channel: slot.unpack(payload[slot.start : slot.stop]) for slot in self._slots}

    def intact(self, packet: bytes) -> bool:
        body, stated = packet[: self._end], packet[self._end :]
        if self._checksum == "crc16-modbus":
            from pymodbus.framer import FramerRTU

            return FramerRTU.compute_CRC(body) == int.from_bytes(stated, "big")
        total = functools.reduce(operator.xor, body) if self._checksum == "xor8" else sum(body)
        return total % (1 << 8 * len(stated)) == int.from_bytes(stated, self._order)
