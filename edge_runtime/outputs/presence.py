"""A connection to a broker has one will. Where several tasks share it, the will speaks for the whole gateway."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from weakref import WeakSet

from sensor_adapters.sources.mqtt import MqttConnection

ONLINE, OFFLINE = (json.dumps({"status": word}) for word in ("online", "offline"))


class Will(NamedTuple):
    """What a task would leave as its will, if it had the connection to itself."""

    broker: str
    topic: str
    payload: str


class Presence:
    """For any thread. After a kill, the `earlier` run's tasks still say online, so it ends those that are not back."""

    def __init__(self, default_topic: str, earlier: Iterable[Sequence[str]] = ()) -> None:
        self._default_topic = default_topic
        self._connections: WeakSet[MqttConnection] = WeakSet()
        self._owed = {will[:2]: will for will in map(Will._make, earlier)}
        self._own: dict[tuple[str, ...], Will] = {}
        self._lock = threading.RLock()

    def wills(self) -> list[Will]:
        """For the next run."""
        with self._lock:
            return sorted([*self._owed.values(), *self._own.values()])

    def join(self, connection: MqttConnection, topic: str, offline: str) -> str:
        """Returns the topic that says whether the gateway is online."""
        will = Will(connection.settings.address, topic, offline)
        with self._lock:
            self._own[will[:2]] = will
            self._owed.pop(will[:2], None)
            if connection not in self._connections:
                self._connections.add(connection)
                connection.set_will(self._topic(connection), OFFLINE)
                connection.on_connect(lambda: self._announce(connection))
        return self._topic(connection)

    def repeat(self) -> None:
        """The will of a run that lost its power comes only when the broker misses it, perhaps after our `online`."""
        with self._lock:
            for connection in list(self._connections):
                self._announce(connection)

    def _topic(self, connection: MqttConnection) -> str:
        return connection.settings.gateway_topic or self._default_topic

    def _announce(self, connection: MqttConnection) -> None:
        with self._lock:
            for key, (broker, topic, payload) in list(self._owed.items()):
                if broker == connection.settings.address and connection.publish(topic, payload, qos=1, retain=True):
                    del self._owed[key]
            if not connection.stopping.is_set():
                connection.publish(self._topic(connection), ONLINE, qos=1, retain=True)
