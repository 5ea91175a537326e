"""One connection to a broker, shared by sensors, labels and outputs. Its session is clean.

It drives paho's network loop itself, for two reasons. Listeners are called outside paho's locks, so they may take
their own and publish. And each connection has a new client, so nothing published before a break is sent after it.
"""

from __future__ import annotations

import contextlib
import math
import secrets
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from paho.mqtt.client import Client, MQTTMessage, error_string

from sensor_adapters import limits
from sensor_adapters.rejects import Rejects
from sensor_adapters.routing import Router
from sensor_adapters.sources import mqtt_client
from sensor_adapters.sources.backlog import Backlog
from sensor_adapters.sources.base import Source
from sensor_adapters.sources.mqtt_client import Terms
from sensor_adapters.sources.mqtt_subscriptions import Subscriptions
from sensor_adapters.sources.settings import MqttSettings
from sensor_adapters.topics import wildcard_levels

T = TypeVar("T")
Hook = Callable[[], object]
Listener = Callable[[str, bytes, bool], object]

_READ_AHEAD = 1024  # messages read in one turn of the loop
_DECODE_FOR = 0.005  # seconds of decoding in one turn
FAREWELL = 1.0  # seconds for which a stopping connection waits for acknowledgements
_KNOWN_TOPICS = 4096
_HEADER = 15  # the most bytes that a packet has beside its topic and payload
_FAULTS_OF_THE_MESSAGE = (0x95, 0x99)  # packet too large, payload format invalid


class Refusal(NamedTuple):
    reason: str
    final: bool  # whether the fault is in the message, so that sending it again cannot help


OnRefusal = Callable[[Refusal], object]


class _StricterTerms(Exception):
    """The connection must be made again."""


class MqttConnection(Source[MqttSettings]):
    """Every method may be called from any thread. Listeners and hooks are called from the connection's own."""

    def __init__(
        self, name: str, settings: MqttSettings, rejects: Rejects, clock: Callable[[], float] = time.time
    ) -> None:
        super().__init__(name, settings, rejects, clock)
        self._lock = threading.Lock()
        self._client: Client | None = None  # while publishing is possible
        self._waker: socket.socket | None = None
        self._wake_is_sent = False  # since the loop last looked, so that a burst of messages needs only one
        self._will: tuple[str, str | bytes] | None = None
        self._listeners: list[tuple[str, Listener]] = []
        self._listening: dict[str, list[Listener]] = {}  # by topic. It is replaced when the listeners change.
        self._connect_hooks: list[Hook] = []
        self._disconnect_hooks: list[Hook] = []
        self._unacknowledged: dict[int, tuple[Hook | None, OnRefusal | None]] = {}
        self._events: deque[Hook] = deque()  # from paho's callbacks, to be run outside them
        self._backlog = Backlog()
        self._received = 0
        self._resubscribe = True
        self._subscriptions: Subscriptions | None = None
        # Under the same id, a broker ends a connection that it has not missed yet, so that its will comes first.
        self._client_id = settings.client_id or f"edgeruntime{secrets.token_hex(6)}"
        self._terms = self._usual_terms = Terms(math.ceil(settings.keepalive))
        self._largest_packet = math.inf
        self._heard_all_at = time.monotonic()

    def publish(
        self,
        topic: str,
        payload: str | bytes,
        qos: int = 0,
        retain: bool = False,
        expiry: float | None = None,
        on_ack: Hook | None = None,
        on_refusal: OnRefusal | None = None,
    ) -> bool:
        """Never blocks. Returns False when the broker is away or too far behind. `expiry` needs MQTT 5.

        `on_ack` is called once the broker has the message, or with QoS 0 once it is sent. Only an MQTT 5 broker tells
        of a refusal, and then `on_refusal` is called instead, perhaps at once. Neither is called after a break.
        """
        payload, expires = payload.encode() if isinstance(payload, str) else payload, None
        if self._client and _HEADER + len(topic.encode()) + len(payload) > self._largest_packet:
            self._refused(Refusal(f"larger than its {self._largest_packet} bytes", final=True), on_refusal)
            return True
        if expiry is not None and math.isfinite(expiry) and self.settings.protocol == "5":
            expires = mqtt_client.expiring(math.ceil(expiry))
        with self._lock:
            if (client := self._client) is None or len(self._unacknowledged) >= limits.UNACKNOWLEDGED:
                return False
            sent = client.publish(topic, payload, min(qos, self._terms.qos), retain and self._terms.retain, expires)
            if sent.rc:
                return False
            self._unacknowledged[sent.mid] = on_ack, on_refusal
        if threading.current_thread() is not self._thread:
            self._wake()
        elif not self._backlog:
            client.loop_write()  # now, not after whatever else the listener has to do. The loop notices a failure.
        return True

    def set_will(self, topic: str, payload: str | bytes) -> None:
        """Have this retained when the connection ends, cleanly or not. A new will takes a reconnection."""
        self._will = (topic, payload)
        self._wake()

    def subscribe(self, pattern: str, listener: Listener) -> Hook:
        """Call `listener(topic, payload, retained)` for each message. Like the hooks, it returns what undoes it."""
        return self._register(self._listeners, (pattern, listener))

    def on_connect(self, hook: Hook) -> Hook:
        return self._register(self._connect_hooks, hook)

    def on_disconnect(self, hook: Hook) -> Hook:
        return self._register(self._disconnect_hooks, hook)

    def route(self, router: Router) -> None:
        super().route(router)
        self._changed()

    def lags(self) -> dict[str, float]:
        lags, now = super().lags(), time.monotonic()
        for name, since in self._backlog.waiting_since():
            lags[name] = max(lags.get(name, 0.0), now - since)
        refused = self._refused_filters()
        for name, sensor in self.router.names().items() if refused else ():
            # As when the connection is lost, one that reports only on change must not be taken as unchanged.
            topics = {sensor.topic, sensor.availability.topic if sensor.availability else None}
            if math.isinf(sensor.timeout) and topics & refused.keys():
                lags[name] = now - self._heard_all_at
        return lags

    def problem(self) -> str | None:
        refused = ", ".join(f"{pattern} ({why})" for pattern, why in sorted(self._refused_filters().items()))
        return f"the broker refuses the subscription to {refused}" if refused else None

    def interrupt(self) -> None:
        super().interrupt()
        self._wake()

    def session(self) -> None:
        self._terms = self._usual_terms
        while not self.stopping.is_set():
            with contextlib.suppress(_StricterTerms):
                return self._converse()
        return None

    def _refused_filters(self) -> dict[str, str]:
        subscriptions = self._subscriptions
        return subscriptions.refused if subscriptions else {}

    def _converse(self) -> None:
        client, will = mqtt_client.new_client(self.settings, self._client_id, self._terms), self._will
        if will:
            client.will_set(*will, qos=self._terms.qos, retain=self._terms.retain)
        self._attach(client)
        woken, self._waker = socket.socketpair()
        self._wake_is_sent = False
        with woken, self._waker:
            self._waker.setblocking(False)
            try:
                self._connect(client)
                while not self.stopping.is_set() and self._will == will:
                    self._turn(client, woken)
                self._say_farewell(client, woken, will)
            except OSError as error:
                raise OSError(f"{self.settings.host}:{self.settings.port}: {error.strerror or error}") from None
            finally:
                self._detach(client)

    def _connect(self, client: Client) -> None:
        mqtt_client.connect(client, self.settings, self._terms)

    def _subscriptions_for(self, client: Client, numbered: bool) -> Subscriptions:
        return Subscriptions(client, numbered)

    def _register(self, registry: list[T], entry: T) -> Hook:
        def undo() -> None:
            with contextlib.suppress(ValueError):
                registry.remove(entry)
            self._changed()

        registry.append(entry)
        self._changed()
        return undo

    def _changed(self) -> None:
        self._resubscribe, self._listening = True, {}
        self._wake()

    def _wake(self) -> None:
        if self._waker and not self._wake_is_sent:
            self._wake_is_sent = True
            with contextlib.suppress(OSError):  # closed, or awake already
                self._waker.send(b"!")

    def _attach(self, client: Client) -> None:
        later = self._events.append
        client.on_socket_register_write = lambda *_: None  # its presence keeps paho from writing in other threads
        client.on_message = self._on_message
        client.on_connect = lambda _c, _u, *answer: later(lambda: self._accepted(client, *answer))
        client.on_disconnect = lambda _c, _u, flags, reason, _p: later(lambda: self._ended(flags, reason))
        client.on_subscribe = self._on_subscribe
        client.on_publish = lambda _c, _u, mid, reason, _p: later(lambda: self._acknowledged(mid, reason))

    def _detach(self, client: Client) -> None:
        with self._lock:
            self._client = None
            self._unacknowledged.clear()
        if stream := client.socket():
            stream.close()
        self._events.clear()
        self._subscriptions = None
        was_connected = self.connected
        self.closed()
        for hook in tuple(self._disconnect_hooks) if was_connected else ():
            self.guarded(hook)
        while self._backlog and not self.stopping.is_set():
            self._decode_some()

    def _turn(self, client: Client, woken: socket.socket, wait: float = 1.0) -> None:
        if self._subscriptions:
            self._tend(self._subscriptions)
        stream: Any = client.socket()
        if stream is None:
            raise ConnectionError("the connection was lost")
        before, readable = self._received, self._wait(client, stream, woken, wait)
        failure = self._read_some(client) if readable else None
        self._run_events()
        self._decode_some(behind=self._received - before > _READ_AHEAD / 2)
        if failure := failure or (client.want_write() and client.loop_write()) or client.loop_misc():
            raise ConnectionError(error_string(failure).rstrip(".").lower())
        self._run_events()  # those of what was just sent, which would otherwise take another turn

    def _wait(self, client: Client, stream: Any, woken: socket.socket, wait: float) -> bool:
        """Wait until there is work, and return whether there is something to read."""
        decrypted = bool(self.settings.tls and stream.pending())
        poller = select.poll()
        poller.register(woken, select.POLLIN)
        poller.register(stream, select.POLLIN | (select.POLLOUT if client.want_write() else 0))
        if not (ready := dict(poller.poll(0))) and not (self._backlog or self._events or decrypted):
            self.unread_since = None
            ready = dict(poller.poll(wait * 1000))
        if woken.fileno() in ready:
            woken.recv(4096)
        self._wake_is_sent = False
        readable = decrypted or bool(ready.get(stream.fileno(), 0) & ~select.POLLOUT)
        self.unread_since = (self.unread_since if readable else None) or time.monotonic()
        return readable

    def _run_events(self) -> None:
        while self._events:
            self._events.popleft()()

    def _read_some(self, client: Client) -> Any:
        """Reading is cheaper than decoding, so it runs ahead, and finds other topics' messages behind a flood."""
        for _ in range(_READ_AHEAD):
            before = self._received + len(self._events)
            if self._backlog.full:
                break
            if failure := client.loop_read():
                return failure
            if self._received + len(self._events) == before:
                self.unread_since = time.monotonic()
                break
        return None

    def _on_message(self, _client: Client, _data: object, message: MQTTMessage) -> None:
        self._received += 1
        topic, arrived = message.topic, self.unread_since or time.monotonic()
        if self._subscriptions and self._subscriptions.is_copy(topic, message):
            return
        if len(message.payload) > self.settings.max_payload:
            self.rejects.add(self.name, f"a message of more than {self.settings.max_payload} bytes", topic)
        elif not self._backlog.put(
            self.router.owners(topic) or topic, (topic, bytes(message.payload), message.retain), arrived
        ):
            self.rejects.add(self.name, "a topic floods faster than it can be decoded", topic)

    def _on_subscribe(self, _client: Client, _data: object, mid: int, reasons: list[Any], _stated: object) -> None:
        self._received += 1
        if self._subscriptions:
            self._subscriptions.answered(mid, reasons[0])

    def _decode_some(self, behind: bool = False) -> None:
        """While reading is `behind`, a flood gets just enough decoding to keep its sensor alive."""
        until = time.monotonic() + _DECODE_FOR
        while self._backlog and time.monotonic() < until:
            if behind and self._backlog.flood_is_next and not self._backlog.full:
                until = 0.0
            self._backlog.serve(self._hand_over)

    def _hand_over(self, topic: str, payload: bytes, retained: bool) -> None:
        self.deliver(payload, topic, retained)
        if (listeners := (known := self._listening).get(topic)) is None:
            if len(known) >= _KNOWN_TOPICS:
                known.clear()
            every = tuple(self._listeners)
            listeners = known[topic] = [each for pattern, each in every if wildcard_levels(pattern, topic) is not None]
        for listener in listeners:
            self.guarded(listener, topic, payload, retained)

    def _accepted(self, client: Client, flags: Any, reason: Any, stated: Any) -> None:
        if (terms := self._terms.after(reason, stated)) != self._terms:
            self._terms = terms
            client.disconnect()
            client.loop_write()
            raise _StricterTerms
        if reason.is_failure:
            raise ConnectionError(f"the broker refused: {str(reason).lower()}")
        numbered = self.settings.protocol == "5" and getattr(stated, "SubscriptionIdentifierAvailable", True)
        self._largest_packet = getattr(stated, "MaximumPacketSize", math.inf)
        self._subscriptions = self._subscriptions_for(client, numbered)
        self._client, self._resubscribe = client, True

    def _ended(self, flags: Any, reason: Any) -> None:
        if flags.is_disconnect_packet_from_server and reason.is_failure:
            raise ConnectionError(f"the broker ended the connection: {str(reason).lower()}")
        if self._client is None and self.settings.protocol != "5":
            raise ConnectionError("the connection was closed without an answer; with `protocol: 5` a broker says why")

    def _tend(self, subscriptions: Subscriptions) -> None:
        if self._resubscribe or subscriptions.due:
            self._resubscribe = False
            subscriptions.update({**self.router.filters(), **{pattern: 1 for pattern, _ in tuple(self._listeners)}})
        if subscriptions.settled:
            if not subscriptions.refused:
                self._heard_all_at = time.monotonic()
            if not self.connected:
                self._ready()

    def _ready(self) -> None:
        """Only now is it connected, so that whoever sees it online can send it something."""
        self.opened()
        for hook in tuple(self._connect_hooks):
            self.guarded(hook)

    def _acknowledged(self, mid: int, reason: Any) -> None:
        with self._lock:
            on_ack, on_refusal = self._unacknowledged.pop(mid, (None, None))
        if reason.is_failure:
            self._refused(Refusal(str(reason).lower(), reason.value in _FAULTS_OF_THE_MESSAGE), on_refusal)
        elif on_ack:
            self.guarded(on_ack)

    def _refused(self, refusal: Refusal, on_refusal: OnRefusal | None) -> None:
        self.rejects.add(self.name, "the broker refused a message", refusal.reason)
        if on_refusal:
            self.guarded(on_refusal, refusal)

    def _say_farewell(self, client: Client, woken: socket.socket, will: tuple[str, str | bytes] | None) -> None:
        """A broker discards the will of a client that leaves cleanly, so it is published here."""
        if will and not self.publish(*will, qos=1, retain=True):
            return
        until = time.monotonic() + FAREWELL
        while self._unacknowledged and (left := until - time.monotonic()) > 0:
            self._turn(client, woken, left)
        if not self._unacknowledged:
            client.disconnect()
            client.loop_write()
