"""Polls Modbus devices, over RTU or TCP."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from pymodbus.client import ModbusSerialClient, ModbusTcpClient
from pymodbus.exceptions import ConnectionException, ModbusException
from pymodbus.pdu import ModbusPDU

from sensor_adapters.decoders.binary import lay_out
from sensor_adapters.routing import Router
from sensor_adapters.sensors import SensorSettings
from sensor_adapters.sources.base import Source
from sensor_adapters.sources.ports import open_port
from sensor_adapters.sources.settings import ModbusRtuSettings, ModbusTcpSettings

Client = ModbusSerialClient | ModbusTcpClient

_LONGEST_READ = 124  # registers, of the 125 that the protocol allows
_MOST_LATE = 16  # replies that are thrown away in one go
_SILENT_SHARE = 0.2  # of a shared bus's time that may go on waiting for silent devices
_KNOCK_EVERY = 0.05  # seconds between two tries to connect again

# pymodbus logs every failed request. Here they are counted, and logged at a limited rate.
logging.getLogger("pymodbus").setLevel(logging.CRITICAL)


class ModbusSource(Source[ModbusRtuSettings | ModbusTcpSettings]):
    """An RTU reply does not say which request it answers, so one that comes late would pass for the next one's.

    So a device that has missed a request is first asked nothing for a while. Then its next reply is thrown away, with
    all that follows it until the line is quiet. Over TCP each request has a number, and none of that is needed.

    A TCP connection is opened again for the next request if the device has closed it, or has left a request unanswered.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._kept_waiting: dict[str, float] = {}  # since the end of the first wait for another sensor

    def session(self) -> None:
        client = self._connect()
        self._resting: dict[str | int, float] = {}  # until when, by a silent sensor's name or an RTU device's id
        self._gone: set[str] = set()  # the sensors that have missed more than one request in a row
        self._retry_at = 0.0  # of any of those
        self._out_of_step: set[int] = set()
        try:
            self.opened()
            due = time.monotonic()
            while not self.stopping.wait(due - time.monotonic()):
                due = max(due + self.settings.poll_every, time.monotonic())
                self._poll_all(client, self.router, due)
        finally:
            self._kept_waiting = {}
            client.close()  # type: ignore[no-untyped-call]

    def lags(self) -> dict[str, float]:
        """A sensor whose turn does not come, since others do not answer, is not silent itself."""
        now = time.monotonic()
        return super().lags() | {name: now - since for name, since in self._kept_waiting.copy().items()}

    def _poll_all(self, client: Client, router: Router, next_round: float) -> None:
        """The sensors that answer come first. All the silent ones together get a share of the time."""
        sensors = router.sensors
        self._kept_waiting = {name: since for name, since in self._kept_waiting.items() if name in sensors}
        silent = sorted((name for name in sensors if name in self._resting), key=self._resting.__getitem__)
        answering = [name for name in sensors if name not in self._resting]
        for name in (*answering, *silent):
            sensor, retry_at = sensors[name], self._retry_at if answering and name in self._gone else 0.0
            rests_until = max(self._resting.get(name, 0.0), self._resting.get(sensor.device_id, 0.0), retry_at)
            if self.stopping.is_set() or time.monotonic() < rests_until:
                self._kept_waiting.pop(name, None)
                continue
            fields = self._poll(client, name, sensor)
            if fields:
                self.guarded(router.feed_fields, self.clock(), name, fields)
            self._kept_waiting.pop(name, None)
            if fields is not None:
                self._resting.pop(name, None)
                self._gone.discard(name)
            elif len(sensors) > 1 or len(_requests(sensor)) > 1:
                now = time.monotonic()
                if name in self._resting:
                    self._gone.add(name)
                self._resting[name] = self._retry_at = now + self.settings.reply_timeout / _SILENT_SHARE
                if isinstance(client, ModbusSerialClient):
                    self._resting[sensor.device_id] = self._resting[name]
                    self._out_of_step.add(sensor.device_id)
                if now >= next_round:
                    waiting = (each for each in answering if each not in self._resting)
                    self._kept_waiting = dict.fromkeys(waiting, now) | self._kept_waiting
                    return

    def _connect(self) -> Client:
        settings = self.settings
        if isinstance(settings, ModbusTcpSettings):
            client = ModbusTcpClient(settings.host, port=settings.port, timeout=settings.reply_timeout, retries=0)
            self._open(client, patience=0.0)
            return client
        line = ModbusSerialClient(settings.port, baudrate=settings.baud, timeout=settings.reply_timeout, retries=0)
        line.socket = open_port(settings, settings.reply_timeout)  # pymodbus knows no USB ids, and hides why it fails
        return line

    def _open(self, client: ModbusTcpClient, patience: float) -> None:
        """A device that takes one connection at a time needs a moment after closing the last."""
        until = time.monotonic() + patience
        while not client.connect():  # type: ignore[no-untyped-call]
            if time.monotonic() >= until or self.stopping.wait(_KNOCK_EVERY):
                raise OSError(f"{client.comm_params.host}:{client.comm_params.port} does not accept a connection")

    def _poll(self, client: Client, name: str, sensor: SensorSettings) -> dict[str, Any] | None:
        """The fields that the device gave, or None if it did not answer."""
        requests = _requests(sensor)
        if sensor.device_id in self._out_of_step:
            if self._ask(client, name, sensor, requests[0]) is None:
                return None
            if all(client.recv(None) for _ in range(_MOST_LATE)):
                self.rejects.add(name, "the line does not fall quiet")
                return None
            self._out_of_step.remove(sensor.device_id)
        words: dict[int, int] = {}
        for run in requests:
            if (reply := self._ask(client, name, sensor, run)) is None:
                return None
            if reply.isError():
                self.rejects.add(name, "refused by the device", f"exception {reply.exception_code} at {run.start}")
            else:
                words.update(zip(run, reply.bits or reply.registers, strict=False))
        fields = {}
        for slot in lay_out(sensor, 0, 2, "big"):
            stored = [words[address] for address in range(slot.start, slot.stop) if address in words]
            if len(stored) == slot.stop - slot.start:
                fields[slot.channel] = slot.unpack(_big_endian(stored, slot.dtype.itemsize // 2, sensor))
        return fields

    def _ask(self, client: Client, name: str, sensor: SensorSettings, run: range) -> ModbusPDU | None:
        read, function = {
            "coil": (client.read_coils, 1),
            "discrete": (client.read_discrete_inputs, 2),
            "holding": (client.read_holding_registers, 3),
            "input": (client.read_input_registers, 4),
        }[sensor.table]
        request = partial(read, run.start, count=len(run), device_id=sensor.device_id)
        try:
            reply = (
                self._over_tcp(client, request) if isinstance(client, ModbusTcpClient) else _over_rtu(client, request)
            )
        except ModbusException as error:
            closed = isinstance(error, ConnectionException)
            self.rejects.add(name, "the device closed the connection" if closed else "no answer")
            return None
        fits = reply.isError() or len(reply.bits) >= len(run) or len(reply.registers) == len(run)
        if fits and reply.function_code & 0x7F == function:  # An error has the highest bit set.
            return reply
        self.rejects.add(name, "an answer to another request")
        return None

    def _over_tcp(self, client: ModbusTcpClient, request: Callable[[], ModbusPDU]) -> ModbusPDU:
        used = client.connected
        self._open(client, self.settings.reply_timeout)
        try:
            return request()
        except (ModbusException, OSError) as error:
            # After silence too, which is all that comes from a router that has forgotten the connection.
            client.close()  # type: ignore[no-untyped-call]
            if not isinstance(error, ConnectionException | OSError):
                raise
        if used:
            return self._over_tcp(client, request)
        raise ConnectionException("closed")


def _over_rtu(client: ModbusSerialClient, request: Callable[[], ModbusPDU]) -> ModbusPDU:
    with contextlib.suppress(ConnectionException):
        if client.connected:
            return request()
    raise OSError("the connection was lost")


def _requests(sensor: SensorSettings) -> list[range]:
    """The fewest reads that touch no other address, since devices refuse a read that spans a gap.

    Each number lies within one read, since halves from two moments can make a value that never was.
    """
    numbers = {
        (address, address + slot.dtype.itemsize // 2)
        for slot in lay_out(sensor, 0, 2, "big")
        for address in range(slot.start, slot.stop, slot.dtype.itemsize // 2)
    }
    runs: list[range] = []
    for start, stop in sorted(numbers):
        if runs and start <= runs[-1].stop and stop - runs[-1].start <= _LONGEST_READ:
            runs[-1] = range(runs[-1].start, max(stop, runs[-1].stop))
        else:
            runs.append(range(start, stop))
    return runs


def _big_endian(words: list[int], width: int, sensor: SensorSettings) -> bytes:
    if sensor.word_order == "little":
        words = [word for at in range(0, len(words), width) for word in reversed(words[at : at + width])]
    return b"".join(word.to_bytes(2, sensor.byte_order) for word in words)
