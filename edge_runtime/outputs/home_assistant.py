"""A gateway as a device in Home Assistant."""

from __future__ import annotations

import json
import logging
import threading
from collections import deque

from edge_runtime.outputs import Context, Output, Status
from edge_runtime.outputs.base import hear_alarm_requests
from edge_runtime.outputs.discovery import Topics, discovery, key_of, state
from edge_runtime.outputs.presence import OFFLINE, ONLINE
from edge_runtime.outputs.publishing import Publishing
from edge_runtime.records import Prediction, Record
from edge_runtime.sensor_map.outputs import HomeAssistantSettings
from edge_runtime.status.snapshot import OutputStatus
from sensor_adapters.errors import InputError

log = logging.getLogger(__name__)

GAP = 1.0  # seconds between two states at least, since Home Assistant writes each to its database
MOST_LABELS = 16  # that wait to be saved


def _will_of_output(context: Context, source: str) -> str | None:
    """A connection has one will, so where an `mqtt` output has set it, that is the availability."""
    topics = [each.topic for each in context.sensor_map.outputs if each.type == "mqtt" and each.source == source]
    return f"{topics[-1]}/status" if topics else None


class HomeAssistantOutput(Output):
    """All is published from a thread of its own, which also waits for labels to be saved."""

    def __init__(self, settings: HomeAssistantSettings, context: Context) -> None:
        self._settings, self._context, self._connection = settings, context, context.mqtt(settings.source)
        self._publishing = Publishing(self._connection, context.problems, f"homeassistant output to {settings.topic}")
        self._shared_will = _will_of_output(context, settings.source)
        own = f"{settings.topic}/homeassistant"
        gateway = context.presence.join(self._connection, f"{own}/status", OFFLINE) if context.presence else None
        self._topics = Topics(
            f"{own}/state", f"{own}/label", f"{own}/acknowledge", self._shared_will or f"{own}/status", gateway
        )
        self._device = f"edge_runtime_{key_of(settings.topic)}"
        self._config_topic = f"{settings.discovery_prefix}/device/{self._device}/config"
        self._class: str | None = None
        self._labels: deque[str] = deque()
        self._known: dict[str, str] = {}  # the platform of each entity that Home Assistant has been told of
        self._published: dict[str, str] = {}
        self._config_refused = False
        self._dropped = 0
        self._news, self._closing = threading.Event(), threading.Event()
        if not (self._shared_will or gateway):
            self._connection.set_will(self._topics.availability, OFFLINE)
        self._undo = [
            self._connection.subscribe(self._topics.label, self._hear_label),
            hear_alarm_requests(self._connection, self._topics.acknowledge, context),
            self._connection.subscribe(self._topics.state, self._hear_state),
            self._connection.subscribe(self._config_topic, self._hear_config),
            self._connection.subscribe(f"{settings.discovery_prefix}/status", lambda *_: self._repeat()),
            self._connection.on_connect(self._repeat),
        ]
        self._thread = threading.Thread(target=self._run, name="homeassistant", daemon=True)
        self._thread.start()

    def send(self, record: Record) -> None:
        if isinstance(record, Prediction) and record.prediction != self._class:
            self._class = record.prediction
            self._news.set()

    def update(self, status: Status) -> None:
        # The will of a run that lost its power comes only when the broker misses it, which may be after our `online`.
        self._published.pop(self._topics.availability, None)
        if self._config_refused:
            self._config_refused = False
            self._published.pop(self._config_topic, None)
        self._news.set()

    def report(self) -> OutputStatus:
        return {"topic": self._config_topic, "connected": self._connection.connected, "dropped": self._dropped}

    def suits(self, context: Context) -> bool:
        source = self._settings.source
        return context.mqtt(source) is self._connection and _will_of_output(context, source) == self._shared_will

    def close(self) -> None:
        for undo in self._undo:
            undo()
        self._closing.set()
        self._news.set()
        self._thread.join(0.5)
        self._publishing.close()
        if not self._shared_will:
            self._connection.publish(self._topics.availability, OFFLINE, qos=1, retain=True)

    def _repeat(self) -> None:
        """The broker or Home Assistant has restarted, and may have forgotten."""
        self._published = {}
        self._news.set()

    def _hear_label(self, _topic: str, payload: bytes, retained: bool) -> None:
        if retained:  # It was for some earlier moment.
            return
        if len(self._labels) < MOST_LABELS:
            self._labels.append(payload.decode(errors="replace"))
            self._news.set()
        else:
            self._dropped += 1

    def _hear_state(self, topic: str, _payload: bytes, retained: bool) -> None:
        """Home Assistant would take a state that an earlier release left retained as new, at each of its starts."""
        if retained:
            self._connection.publish(topic, b"", qos=1, retain=True)

    def _hear_config(self, _topic: str, payload: bytes, retained: bool) -> None:
        """What an earlier run announced, of which some sensors may since have left the map."""
        try:
            earlier = {key: each["platform"] for key, each in json.loads(payload)["components"].items()}
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return
        if retained:
            self._known = {**earlier, **self._known}
            self._news.set()

    def _run(self) -> None:
        while self._news.wait() and not self._closing.is_set():
            self._news.clear()
            label = self._give(self._labels.popleft()) if self._labels else None
            status, announced = self._context.status(), self._published.get(self._config_topic)
            if self._closing.is_set():
                return
            self._announce(status)
            # It is never retained, and is repeated with each status, so that it expires when the gateway has gone.
            self._publishing.publish(self._topics.state, json.dumps(state(status, label)))
            # The selector clears itself afterwards, so that the same class can be chosen again.
            # Entities that were announced just now may not have been listening yet.
            if label or self._labels or announced != self._published.get(self._config_topic):
                self._news.set()
            self._closing.wait(GAP)

    def _give(self, name: str) -> str | None:
        try:
            self._context.label(name, origin="homeassistant")
        except (InputError, OSError) as error:
            self._dropped += 1
            log.warning("a label from Home Assistant: %s", str(error)[:200])
            return None
        return name

    def _announce(self, status: Status) -> None:
        config = discovery(self._device, self._topics, status)
        components = config["components"]
        # An entity is removed by naming only its platform, once.
        if gone := {key: {"platform": platform} for key, platform in self._known.items() if key not in components}:
            self._publish(self._config_topic, json.dumps({**config, "components": {**components, **gone}}))
        if self._publish(self._config_topic, json.dumps(config)):
            self._known = {key: each["platform"] for key, each in components.items()}
        if not self._shared_will:
            self._publish(self._topics.availability, ONLINE)

    def _publish(self, topic: str, payload: str) -> bool:
        def refused(_refusal: object) -> None:
            self._config_refused |= topic == self._config_topic

        published = self._published
        if published.get(topic) == payload:
            return True
        if sent := self._publishing.publish(topic, payload, retain=True, on_refusal=refused):
            published[topic] = payload
        return sent
