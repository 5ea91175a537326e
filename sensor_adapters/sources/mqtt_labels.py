"""A task's own connection for the labels of spans, whose session the broker keeps while the gateway is away.

The shared connection cannot do this. Its session must be clean, or old readings and commands would come after a stop.
And acknowledgements go in order, so one that waits for the disk would hold up those of every task.
"""

from __future__ import annotations

import hashlib
import logging
import random
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage

from sensor_adapters.decoders.labels import decode_label
from sensor_adapters.errors import BadPayload
from sensor_adapters.readings import Label
from sensor_adapters.rejects import Rejects
from sensor_adapters.routing import Router
from sensor_adapters.sensors import LabelSettings
from sensor_adapters.sources import mqtt_client
from sensor_adapters.sources.base import FIRST_RETRY
from sensor_adapters.sources.mqtt import FAREWELL, Hook, MqttConnection
from sensor_adapters.sources.mqtt_subscriptions import Subscriptions
from sensor_adapters.topics import unshared

log = logging.getLogger(__name__)

KEPT_FOR = 7 * 86400  # seconds after which a broker forgets the session of a gateway that stays away
ASK_AGAIN = 60.0  # seconds, after a broker has refused it
HEARD_WITHIN = 5.0  # seconds by which a label that the shared connection has had must come here too
BRIEF, MOST_BRIEF = 5.0, 3  # So many connections in a row that end within so many seconds show a rival for the id.
RIVAL_RESTS = 86400.0  # seconds for which it is left to the rival
STALE = "sent while the gateway was away, and its time depends on its arrival"


class LabelStore(NamedTuple):
    """Where a task's labels end up."""

    identity: str  # the same after a restart, and no other task's
    when_stored: Callable[[Hook], None]  # calls the hook, from any thread, once all labels so far are on disk


@dataclass
class _Receipt:
    mid: int
    due: bool = False


def can_have_session(labels: LabelSettings) -> bool:
    """A shared subscription would split the labels between the two connections."""
    return unshared(labels.topic or "") == labels.topic


class LabelSession(MqttConnection):
    """Acknowledges a label once it is stored, so the broker sends all others again after a stop or a break.

    It speaks MQTT 5 whatever the map says. That lets a broker send a whole burst without waiting, and it marks each
    message with the subscription that it came under, which tells what was sent before this connection.
    A label for now is left to the `shared` connection, where it keeps its place among the readings.
    Until this connection has had a message, the shared one's copies are held, in case the broker sends none here.
    """

    def __init__(
        self,
        shared: MqttConnection,
        labels: LabelSettings,
        store: LabelStore,
        emit: Callable[[Label], None],
        rejects: Rejects,
        clock: Callable[[], float],
    ) -> None:
        digest = hashlib.sha256(f"{store.identity} {labels.topic}".encode()).hexdigest()[:12]
        client_id = (shared.settings.client_id or "edgeruntime") + digest
        settings = shared.settings.model_copy(update={"protocol": "5", "client_id": client_id})
        super().__init__(f"{shared.name} (labels)", settings, rejects, clock)
        self.shared, self.labels = shared, labels
        self.router = Router({}, labels, lambda _: None, rejects)  # only for what to subscribe to
        self.refused = False  # Then the shared connection has to take every label.
        self._paused = False  # Then the broker keeps what comes, for the next start.
        self._resumed = False  # whether the broker still had the session, when this connection began
        self._hears = self._has_ever_heard = False  # a message on this connection, and on any
        self._held: list[Label] = []
        self._held_since, self._holding = 0.0, threading.RLock()
        self._brief_connections = 0
        self._store, self._emit = store, emit
        self._receipts: deque[_Receipt] = deque()  # of this connection, in the order of arrival
        self._first_identifier = 0

    def takes(self, label: Label) -> bool:
        """Whether the shared connection should leave it out."""
        with self._holding:
            if self.refused or label.is_for_now:
                return False
            if not self._hears:
                self._held_since = self._held_since if self._held else time.monotonic()
                self._held.append(label)
            return True

    def pause(self) -> None:
        """Before a stop: take no more of the labels that the broker will send again."""
        self._paused = True
        if not (self._resumed or self._has_ever_heard):
            self._release_held()

    def _release_held(self) -> None:
        with self._holding:
            held, self._held = self._held, []
            for label in held:
                self.guarded(self._emit, label)

    def session(self) -> None:
        while not self.shared.connected:  # which says what is wrong with the broker or the login
            if self.stopping.wait(FIRST_RETRY / 2):
                return
        own, shared = self.connects, self.shared.connects
        try:
            super().session()
        except OSError as error:
            if self.connects > own:
                self._watch_for_a_rival()
            elif self.shared.connected and self.shared.connects == shared:
                self._give_way(str(error))
                until = time.monotonic() + ASK_AGAIN
                while self.shared.connects == shared and time.monotonic() < until and not self.stopping.wait(1.0):
                    pass

    def _watch_for_a_rival(self) -> None:
        """A copy of this gateway has the same id. So has the shared connection, if the user's name is the id."""
        self._brief_connections = self._brief_connections + 1 if time.monotonic() - self._opened_at < BRIEF else 0
        if self._brief_connections >= MOST_BRIEF:
            self._brief_connections = 0
            self._give_way("the broker ends the connection again and again, as if another client has its id")
            self.stopping.wait(RIVAL_RESTS)

    def _give_way(self, reason: str) -> None:
        with self._holding:
            if not self.refused:
                log.warning("%s: %s. The broker keeps no labels while the gateway is away", self.name, reason)
            self.refused = True
            self._release_held()

    def _accepted(self, client: Client, flags: Any, reason: Any, stated: Any) -> None:
        super()._accepted(client, flags, reason, stated)
        self._resumed = flags.session_present

    def opened(self) -> None:
        with self._holding:
            if not self._resumed:
                self._release_held()  # They came before the broker had the subscription.
            elif self._has_ever_heard:
                self._held = []
            self.refused, self._held_since = False, time.monotonic()
        super().opened()

    def closed(self) -> None:
        self._hears = False
        super().closed()

    def _note_message(self) -> None:
        """The broker does send labels here, so those that are held are copies."""
        with self._holding:
            if not (self._resumed or self.connected):
                self._release_held()
            self._held, self.refused = [], False
            self._hears = self._has_ever_heard = True

    def _connect(self, client: Client) -> None:
        self._receipts = deque()
        client.manual_ack_set(True)
        mqtt_client.connect(client, self.settings, self._terms, kept_for=KEPT_FOR)

    def _subscriptions_for(self, client: Client, numbered: bool) -> Subscriptions:
        if not numbered:
            raise ConnectionError("the broker has no subscription identifiers")
        self._first_identifier = random.SystemRandom().randrange(1, 1 << 27)
        return Subscriptions(client, numbered, self._first_identifier)

    def _on_message(self, client: Client, _data: object, message: MQTTMessage) -> None:
        arrived = self.clock()
        self._events.append(lambda: self._take(client, message, arrived))

    def _take(self, client: Client, message: MQTTMessage, arrived: float) -> None:
        if not self._hears:
            self._note_message()
        if self._paused or self.stopping.is_set():
            return
        receipt, label = _Receipt(message.mid), self._label_in(message, arrived)
        if label:
            self.guarded(self._emit, label)
        if not message.qos:
            return
        self._receipts.append(receipt)
        if label:
            self._store.when_stored(lambda: self._stored(receipt))
        else:
            receipt.due = True

    def _label_in(self, message: MQTTMessage, arrived: float) -> Label | None:
        """The shared connection counts a payload that is bad, unless it was sent while that was away too."""
        payload, prefix = bytes(message.payload), (self.labels.prefix or "").encode()
        if message.retain or not (payload and payload.startswith(prefix)) or len(payload) > self.settings.max_payload:
            return None
        payload = payload[len(prefix) :]
        fresh = self._first_identifier in getattr(message.properties, "SubscriptionIdentifier", ())
        try:
            label = decode_label(arrived, payload)
            if fresh:
                return None if label.is_for_now else label
            if _says_its_time(label, decode_label(arrived - 1, payload)):
                return label
            raise BadPayload(STALE)
        except BadPayload as error:
            if not fresh:
                self.rejects.add("labels", str(error), payload.decode(errors="replace"))
            return None

    def _stored(self, receipt: _Receipt) -> None:
        receipt.due = True
        self._wake()

    def _acknowledge(self, client: Client) -> None:
        """In the order of arrival, as MQTT demands."""
        while self._receipts and self._receipts[0].due:
            client.ack(self._receipts.popleft().mid, 1)

    def _turn(self, client: Client, woken: socket.socket, wait: float = 1.0) -> None:
        self._acknowledge(client)
        super()._turn(client, woken, wait)
        if self._held and self.connected and time.monotonic() > self._held_since + HEARD_WITHIN:
            self._give_way(f"the broker sends no labels to the id {self.settings.client_id}")

    def _say_farewell(self, client: Client, woken: socket.socket, will: Any) -> None:
        """A broker drops what it has not read when a connection ends. Its answer shows that it has read all before."""
        self._acknowledge(client)
        answered, until = threading.Event(), time.monotonic() + FAREWELL
        client.on_unsubscribe = lambda *_: answered.set()
        client.unsubscribe("edge-runtime/never-subscribed")
        while not answered.is_set() and (left := until - time.monotonic()) > 0:
            super()._turn(client, woken, left)
        super()._say_farewell(client, woken, will)


def _says_its_time(label: Label, if_earlier: Label) -> bool:
    """Whether it is for the same frames whenever it arrives."""
    return not label.is_for_now and label.episode != "last" and label[1:] == if_earlier[1:]
