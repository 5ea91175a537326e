"""A connection to a broker has one will. Where several tasks share it, the will speaks for the whole gateway."""

from __future__ import annotations

import json
import threading
from weakref import WeakSet

from sensor_adapters.sources.mqtt import MqttConnection

ONLINE, OFFLINE = (json.dumps({"status": word}) for word in ("online", "offline"))


class Presence:
    """For any thread."""

    def __init__(self, default_topic: str) -> None:
        self._default_topic = default_topic
        self._connections: WeakSet[MqttConnection] = WeakSet()
        self._lock = threading.Lock()

    def join(self, connection: MqttConnection) -> str:
        """Returns the topic that says whether the gateway is online."""
        with self._lock:
            if connection not in self._connections:
                self._connections.add(connection)
                connection.set_will(self._topic(connection), OFFLINE)
                connection.on_connect(lambda: self._announce(connection))
        return self._topic(connection)

    def repeat(self) -> None:
        """The will of a run that lost its power comes only when the broker misses it, perhaps after our `online`."""
        with self._lock:
            connections = list(self._connections)
        for connection in connections:
            self._announce(connection)

    def _topic(self, connection: MqttConnection) -> str:
        return connection.settings.gateway_topic or self._default_topic

    def _announce(self, connection: MqttConnection) -> None:
        if not connection.stopping.is_set():
            connection.publish(self._topic(connection), ONLINE, qos=1, retain=True)
