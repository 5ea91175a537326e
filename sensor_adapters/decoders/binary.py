"""Fixed binary packets, which may hold blocks of samples, and the layout of numbers that Modbus shares with them."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from sensor_adapters.decoders.checksums import crc16_modbus
from sensor_adapters.errors import BadPayload
from sensor_adapters.sensors import PacketSettings, SensorSettings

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
        timed = sensor.time.field if sensor.time else None
        first = sensor.packet.samples_at or 0
        self._repeated = [slot for slot in self._slots if slot.start >= first and slot.channel != timed]
        #: Of each channel in a packet.
        self.samples, self._stride = self._count_samples(sensor, sensor.packet)
        last = max(slot.stop + (self.samples - 1) * self._stride * (slot in self._repeated) for slot in self._slots)
        if last > self._end:
            raise ValueError(f"{self.samples} samples end at byte {last}, but the data ends at {self._end}")
        #: The bytes after the last that a channel reads, and how many more samples they could hold.
        self.unread, self.room = self._end - last, (self._end - last) // self._stride

    def _count_samples(self, sensor: SensorSettings, packet: PacketSettings) -> tuple[int, int]:
        """And their stride. Bytes that do not come out even are something else, unless the map says otherwise."""
        said = (packet.samples or 1) > 1 or packet.samples_at is not None or packet.stride is not None
        if said and not sensor.sample_rate:
            raise ValueError("a packet of several samples needs the sensor's `sample_rate`")
        if sensor.shape or not self._repeated:
            if said:
                raise ValueError("a packet of several samples needs a channel at or after `samples_at`, and no `shape`")
            return 1, self.length
        start, stop = min(slot.start for slot in self._repeated), max(slot.stop for slot in self._repeated)
        stride = packet.stride or stop - (start if packet.samples_at is None else packet.samples_at)
        if stride < (widest := max(slot.dtype.itemsize for slot in self._repeated)):
            raise ValueError(f"`stride` is {stride}, but a sample takes {widest} bytes")
        # A timestamp may follow the samples.
        end = min([self._end, *(slot.start for slot in self._slots if slot.start >= stop)])
        more, spare = divmod(end - stop, stride)
        return packet.samples or (1 + more if sensor.sample_rate and (said or not spare) else 1), stride

    def __call__(self, payload: bytes) -> dict[str, Any] | None:
        if not payload.startswith(self.header):
            return None
        if len(payload) != self.length:
            raise BadPayload("wrong length")
        if not self.intact(payload):
            raise BadPayload("wrong checksum")
        fields = {slot.channel: slot.unpack(payload[slot.start : slot.stop]) for slot in self._slots}
        for slot in self._repeated if self.samples > 1 else ():
            fields[slot.channel] = np.ndarray(self.samples, slot.dtype, payload, slot.start, (self._stride,))
        return fields

    def intact(self, packet: bytes) -> bool:
        body, stated = packet[: self._end], packet[self._end :]
        if self._checksum == "crc16-modbus":
            return crc16_modbus(body) == stated
        total = functools.reduce(operator.xor, body) if self._checksum == "xor8" else sum(body)
        return total % (1 << 8 * len(stated)) == int.from_bytes(stated, self._order)
