"""Polls Modbus devices, over RTU or TCP."""

from __future__ import annotations

import logging
import time
from typing import Any

from pymodbus.client import ModbusSerialClient, ModbusTcpClient
from pymodbus.exceptions import ConnectionException, ModbusException

from sensor_adapters.decoders.binary import lay_out
from sensor_adapters.sensors import SensorSettings
from sensor_adapters.sources.base import Source
from sensor_adapters.sources.ports import open_port
from sensor_adapters.sources.settings import ModbusRtuSettings, ModbusTcpSettings

Client = ModbusSerialClient | ModbusTcpClient

_LONGEST_READ = 124  # registers; the protocol allows 125, which would cut a long number in two
_SILENT_SHARE = 0.2  # of a shared bus's time that may go on waiting for one silent device

# pymodbus logs every failed request. Here they are counted, and logged at a limited rate.
logging.getLogger("pymodbus").setLevel(logging.CRITICAL)


class ModbusSource(Source[ModbusRtuSettings | ModbusTcpSettings]):
    def session(self) -> None:
        client = self._connect()
        resting: dict[str, float] = {}
        try:
            self.opened()
            due = time.monotonic()
            while not self.stopping.wait(due - time.monotonic()):
                due = max(due + self.settings.poll_every, time.monotonic())
                router = self.router
                for name, sensor in router.sensors.items():
                    if self.stopping.is_set() or time.monotonic() < resting.get(name, 0.0):
                        continue
                    fields = self._poll(client, name, sensor)
                    if fields:
                        self.guarded(router.feed_fields, self.clock(), name, fields)
                    elif fields is None and len(router.sensors) > 1:
                        resting[name] = time.monotonic() + self.settings.reply_timeout / _SILENT_SHARE
        finally:
            client.close()  # type: ignore[no-untyped-call]

    def _connect(self) -> Client:
        settings = self.settings
        if isinstance(settings, ModbusTcpSettings):
            client = ModbusTcpClient(settings.host, port=settings.port, timeout=settings.reply_timeout, retries=0)
            if not client.connect():  # type: ignore[no-untyped-call]
                raise OSError(f"{settings.host}:{settings.port} does not accept a connection")
            return client
        line = ModbusSerialClient(settings.port, baudrate=settings.baud, timeout=settings.reply_timeout, retries=0)
        line.socket = open_port(settings, settings.reply_timeout)  # pymodbus knows no USB ids, and hides why it fails
        return line

    def _poll(self, client: Client, name: str, sensor: SensorSettings) -> dict[str, Any] | None:
        """The fields that the device gave, or None if it did not answer."""
        slots = lay_out(sensor, 0, 2, "big")
        bits = sensor.table in ("coil", "discrete")
        read = {
            "holding": client.read_holding_registers,
            "input": client.read_input_registers,
            "coil": client.read_coils,
            "discrete": client.read_discrete_inputs,
        }[sensor.table]
        words: dict[int, int] = {}
        for run in _runs({address for slot in slots for address in range(slot.start, slot.stop)}):
            if not client.connected:
                raise OSError("the connection was lost")
            try:
                reply = read(run.start, count=len(run), device_id=sensor.device_id)
            except ConnectionException:
                raise OSError("the connection was lost") from None
            except ModbusException:
                self.rejects.add(name, "no answer")
                return None
            if reply.isError():
                self.rejects.add(name, "refused by the device", f"exception {reply.exception_code} at {run.start}")
            else:
                words.update(zip(run, reply.bits if bits else reply.registers, strict=False))
        fields = {}
        for slot in slots:
            stored = [words[address] for address in range(slot.start, slot.stop) if address in words]
            if len(stored) == slot.stop - slot.start:
                fields[slot.channel] = slot.unpack(_big_endian(stored, slot.dtype.itemsize // 2, sensor))
        return fields


def _runs(addresses: set[int]) -> list[range]:
    """The fewest reads that touch no other address, since devices refuse a read that spans a gap."""
    runs: list[range] = []
    for address in sorted(addresses):
        if runs and runs[-1].stop == address and len(runs[-1]) < _LONGEST_READ:
            runs[-1] = range(runs[-1].start, address + 1)
        else:
            runs.append(range(address, address + 1))
    return runs


def _big_endian(words: list[int], width: int, sensor: SensorSettings) -> bytes:
    if sensor.word_order == "little":
        words = [word for at in range(0, len(words), width) for word in reversed(words[at : at + width])]
    return b"".join(word.to_bytes(2, sensor.byte_order) for word in words)
