"""A short connection that reads what a broker has retained, and finds out whether any of it was dropped.

MQTT has no word for "that was the last retained message", and a broker with a full queue drops messages silently.
So a request ends with one more filter: a topic that is known to be retained. Its message is the last in the queue,
and arrives only if the queue had room. All is asked for with QoS 0, as Mosquitto queues fewer messages with QoS 1.
"""

from __future__ import annotations

import contextlib
import math
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, error_string

from sensor_adapters.errors import InputError
from sensor_adapters.sources import mqtt_client
from sensor_adapters.sources.base import CONNECT_WAIT
from sensor_adapters.sources.listening import Heard
from sensor_adapters.sources.settings import MqttSettings
from sensor_adapters.topics import wildcard_levels

QUIET = 3.0  # seconds without a retained message, after which no more are awaited
LONGEST = 120.0  # seconds for one request
_TURN = 0.05


class Inquiry:
    """A short connection to a broker. It reads in the caller's thread, and gives each message to `take`."""

    def __init__(self, client: Client, take: Callable[[Heard], None]) -> None:
        self.received = 0
        self._client, self._take = client, take
        self._accepted = False
        self._granted: bool | None = None  # whether all the filters of the request are, once the broker has said so
        self._marker: str | None = None
        self._markers_due = 0
        self._last_retained = 0.0
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_message = self._on_message

    def listen(self, pattern: str, seconds: float) -> bool:
        """For so long, and on while retained messages keep coming. Returns False if the broker refuses the filter."""
        if self._subscribe([pattern]):
            until = time.monotonic() + seconds
            self._run(lambda: time.monotonic() > max(until, self._last_retained + seconds / 2), LONGEST)
        return bool(self._granted)

    def fetch(self, filters: Sequence[str], marker: str) -> bool | None:
        """Whether all that is retained under these filters has come, or None if the broker refuses one of them."""
        others = [each for each in filters if each != marker]
        self._marker, self._markers_due = marker, 1 + sum(wildcard_levels(x, marker) is not None for x in others)
        self._subscribe([*others, marker])
        self._last_retained = time.monotonic()
        self._run(lambda: self._markers_due <= 0 or time.monotonic() > self._last_retained + QUIET, LONGEST)
        self._client.unsubscribe([*others, marker])
        return self._markers_due <= 0 if self._granted else None

    def await_welcome(self) -> None:
        if not self._run(lambda: self._accepted, CONNECT_WAIT):
            raise ConnectionError(f"no answer within {CONNECT_WAIT:g} s")

    def _subscribe(self, filters: Sequence[str]) -> bool:
        self._granted = None
        self._client.subscribe([(each, 0) for each in filters])
        if not self._run(lambda: self._granted is not None, CONNECT_WAIT):
            raise ConnectionError(f"no answer within {CONNECT_WAIT:g} s")
        return bool(self._granted)

    def _run(self, done: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not done():
            if time.monotonic() > deadline:
                return False
            if failure := self._client.loop(_TURN):
                raise ConnectionError(error_string(failure).rstrip(".").lower())
        return True

    def _on_connect(self, _client: Client, _data: object, _flags: object, reason: Any, _stated: object) -> None:
        if reason.is_failure:
            raise ConnectionError(f"the broker refused: {str(reason).lower()}")
        self._accepted = True

    def _on_subscribe(self, _client: Client, _data: object, _mid: int, reasons: list[Any], _stated: object) -> None:
        self._granted = not any(each.is_failure for each in reasons)

    def _on_message(self, _client: Client, _data: object, message: MQTTMessage) -> None:
        self.received += 1
        if message.retain:
            self._last_retained = time.monotonic()
            self._markers_due -= message.topic == self._marker
        self._take(Heard(time.time(), message.topic, bytes(message.payload), message.retain))


@contextlib.contextmanager
def inquiry(settings: MqttSettings, take: Callable[[Heard], None]) -> Iterator[Inquiry]:
    """Raises InputError if the connection fails or breaks."""
    terms = mqtt_client.Terms(math.ceil(settings.keepalive))
    try:
        client = mqtt_client.new_client(settings, f"edgeruntime{secrets.token_hex(6)}", terms)
        asking = Inquiry(client, take)
        mqtt_client.connect(client, settings, terms)
        try:
            asking.await_welcome()
            yield asking
            client.disconnect()
        finally:
            if stream := client.socket():
                stream.close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"{settings.host}:{settings.port}: {getattr(error, 'strerror', None) or error}") from None
