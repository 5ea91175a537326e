"""Records and the status to a broker, by way of a spool while it is away."""

from __future__ import annotations

import hashlib
import json
import math
import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from edge_runtime.outputs.base import Context, Output, hear_alarm_requests
from edge_runtime.outputs.publishing import Publishing
from edge_runtime.outputs.spool import Spool
from edge_runtime.records import Event, Prediction, Record, current_for
from edge_runtime.sensor_map.outputs import MqttOutputSettings
from edge_runtime.status.retained import to_retain
from edge_runtime.status.snapshot import OutputStatus, Status
from sensor_adapters.sources.mqtt import OnRefusal, Refusal

GOODBYE = 0.5  # seconds to wait for the broker at a stop
EVENT_SPOOL_BYTES = 2_000_000
MOST_UNCONFIRMED = 20_000
CONFIRM_EVERY = 2_000  # predictions, where that many come between two status messages
_BRIEF = ("status", "task", "running", "host", "time", "valid_for")


class _StatusMessage(NamedTuple):
    whole: str
    brief: str


class _Backlog:
    """Sends a spool to a topic, a batch at a time, and removes a batch once the broker has all of it."""

    def __init__(self, spool: Spool, topic: str, publishing: Publishing, wake: Callable[[], None]) -> None:
        self.spool, self._topic, self._publishing, self._wake = spool, topic, publishing, wake
        self._left: set[int] | None = None  # the messages of the batch that the broker does not have
        self._awaited: set[int] = set()  # those of them that it has yet to answer
        self._resting = False  # after a refusal
        self._never_taken = 0

    @property
    def dropped(self) -> int:
        return self.spool.dropped + self._never_taken

    def interrupt(self) -> None:
        self._awaited, self._resting = set(), False

    def try_again(self) -> None:
        if self._resting:
            self._resting = False
            self._wake()

    def store(self) -> None:
        if self._left == set():
            self._left = None
            self.spool.pop()
        self.spool.write()

    def flush(self) -> None:
        try:
            self.store()
        finally:
            idle = not (self._awaited or self._resting)
            if idle and self._publishing.connection.connected and (batch := self.spool.peek()):
                self._send(batch)

    def _send(self, batch: list[bytes]) -> None:
        left = self._left = set(range(len(batch))) if self._left is None else self._left
        awaited = self._awaited = left.copy()
        for index in sorted(awaited):
            answered = partial(self._answered, left, awaited, index)
            if not self._publishing.publish(self._topic, batch[index], on_ack=answered, on_refusal=answered):
                awaited -= set(range(index, len(batch)))
                return

    def _answered(self, left: set[int], awaited: set[int], index: int, refusal: Refusal | None = None) -> None:
        if refusal and not refusal.final:
            self._resting = True
        else:
            self._never_taken += refusal is not None
            left.discard(index)
        awaited.discard(index)
        if not awaited:
            self._wake()


class MqttOutput(Output):
    """Only a current prediction goes to `/prediction`, and it is never retained or sent again. Others go to `/late`.

    A connection can be dead for a while before that is noticed. So predictions are kept until the broker has
    acknowledged a status that was sent after them, and are spooled if it refuses that or the connection ends first.
    """

    def __init__(self, settings: MqttOutputSettings, context: Context) -> None:
        self._settings, self._context = settings, context
        self._connection = context.mqtt(settings.source)
        self._publishing = Publishing(self._connection, context.problems, f"mqtt output to {settings.topic}")
        self._expiry = settings.expiry or current_for(context.sensor_map.task.every)
        self._prediction_topic = f"{settings.topic}/prediction"
        self._status_topic = f"{settings.topic}/status"

        name = hashlib.sha256(f"{settings.source}/{settings.topic}".encode()).hexdigest()[:12]
        folder = context.state_dir / "spool" / name
        # Events have a spool of their own, so that predictions neither delay them nor push them out.
        late, events = Spool(folder / "late", settings.spool), Spool(folder / "events", EVENT_SPOOL_BYTES)
        self._late = _Backlog(late, f"{settings.topic}/late", self._publishing, context.wake)
        self._events = _Backlog(events, f"{settings.topic}/event", self._publishing, context.wake)
        self._unconfirmed: dict[int, Prediction] = {}  # by number. Whichever thread pops one deals with it.
        self._number = self._sent = self._dropped = 0
        self._status: _StatusMessage | None = None

        self._offline = json.dumps({"task": context.sensor_map.task.name, "status": "offline", "running": False})
        self._gateway = {}
        if context.presence:
            self._gateway["gateway"] = context.presence.join(self._connection, self._status_topic, self._offline)
        else:
            self._connection.set_will(self._status_topic, self._offline)
        self._undo = [self._connection.on_connect(self._connected), self._connection.on_disconnect(self._disconnected)]
        if settings.acknowledge:
            self._undo.append(hear_alarm_requests(self._connection, f"{settings.topic}/acknowledge", context))

    def send(self, record: Record) -> None:
        if isinstance(record, Prediction):
            self._send_prediction(record)
        elif isinstance(record, Event):
            self._events.spool.put(json.dumps(record.as_json()).encode())
            self._context.wake()
        else:
            self._publish_current(f"{self._settings.topic}/estimate", record, self._drop)

    def update(self, status: Status) -> None:
        shown = to_retain(status)
        self._status = _StatusMessage(json.dumps(shown), json.dumps({key: shown.get(key) for key in _BRIEF}))
        self._publish_status()
        self._events.try_again()
        self._late.try_again()

    def flush(self, sync: bool) -> None:
        try:
            self._events.flush()
        finally:
            self._late.flush()

    def report(self) -> OutputStatus:
        return {
            "topic": self._settings.topic,
            "connected": self._connection.connected,
            "sent": self._sent,
            "spooled_bytes": self._late.spool.size + self._events.spool.size,
            "dropped": self._dropped + self._late.dropped + self._events.dropped,
            **self._gateway,
        }

    def suits(self, context: Context) -> bool:
        same_task = context.sensor_map.task == self._context.sensor_map.task
        return same_task and context.mqtt(self._settings.source) is self._connection

    def close(self) -> None:
        for undo in self._undo:
            undo()
        self._publishing.close()
        # A clean disconnection does not set the will off. The answer also confirms all that was sent before.
        taken = threading.Event()
        sent = self._connection.publish(self._status_topic, self._offline, qos=1, retain=True, on_ack=taken.set)
        if sent and taken.wait(GOODBYE):
            self._unconfirmed.clear()
        self._spool_unconfirmed()
        self._events.store()
        self._late.store()

    def _publish_current(self, topic: str, record: Record, on_refusal: OnRefusal) -> bool:
        left = self._expiry - (self._context.now() - record.time)
        if left <= 0:
            return False
        payload, expiry = json.dumps(record.as_json()), math.ceil(left)
        return self._publishing.publish(topic, payload, self._settings.qos, expiry=expiry, on_refusal=on_refusal)

    def _send_prediction(self, prediction: Prediction) -> None:
        number = self._number + 1
        self._unconfirmed[number] = prediction
        if self._publish_current(self._prediction_topic, prediction, lambda _: self._give_up(number)):
            self._sent += 1
        else:
            self._give_up(number)
        self._number = number
        self._give_up(number - MOST_UNCONFIRMED)
        if number % CONFIRM_EVERY == 0:
            self._publish_status()

    def _drop(self, _refusal: Refusal) -> None:
        self._dropped += 1

    def _give_up(self, number: int) -> None:
        if prediction := self._unconfirmed.pop(number, None):
            self._spool(prediction)

    def _spool(self, prediction: Prediction) -> None:
        if self._settings.spool:
            self._late.spool.put(json.dumps({**prediction.as_json(), "late": True}).encode())
            self._context.wake()
        else:
            self._dropped += 1

    def _publish_status(self) -> None:
        if (status := self._status) is None:
            return
        confirm = partial(self._confirm, number := self._number)

        def refused(refusal: Refusal) -> None:
            if refusal.final:  # It is too large, but subscribers must still see that the gateway is online.
                self._connection.publish(self._status_topic, status.brief, qos=1, retain=True, on_ack=confirm)
            else:
                self._spool_unconfirmed(number)

        self._publishing.publish(self._status_topic, status.whole, retain=True, on_ack=confirm, on_refusal=refused)

    def _confirm(self, last: float) -> None:
        for number in list(self._unconfirmed):
            if number <= last:
                self._unconfirmed.pop(number, None)

    def _connected(self) -> None:
        self._disconnected()
        self.update(self._context.status())
        self._context.wake()

    def _disconnected(self) -> None:
        self._late.interrupt()
        self._events.interrupt()
        self._spool_unconfirmed()

    def _spool_unconfirmed(self, last: float = math.inf) -> None:
        for number in list(self._unconfirmed):
            if number <= last:
                self._give_up(number)
