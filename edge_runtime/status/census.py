"""Collects the statuses on a broker, and says so where some may be missing."""

from __future__ import annotations

from collections.abc import Sequence

from edge_runtime.status.inquiry import Inquiry, inquiry
from edge_runtime.status.retained import Retained, gateway_topic, is_a_task, is_topic, object_in
from sensor_adapters.errors import InputError
from sensor_adapters.sources.listening import Heard
from sensor_adapters.sources.settings import MqttSettings
from sensor_adapters.topics import has_wildcard, wildcard_levels

LISTEN_FOR = 2.0  # seconds, for predictions of gateways whose status has none
LEVELS = 12  # below the topic, that are searched even if a first look found no status so deep
FEW = 100  # messages, which no usual broker's queue is too short for
FILTERS_AT_ONCE = 50


class Census:
    """Collects the statuses that are retained on a broker.

    The first look is at every topic. Predictions and other devices' messages may fill the broker's queue then.
    So a second look, on a new connection, asks for statuses alone, and checks that all of them have come.
    """

    def __init__(self, settings: MqttSettings, topic: str) -> None:
        self.statuses: dict[str, Retained] = {}  # the newest on each topic, without its `/status`
        self.heard_at: dict[str, float] = {}  # when each of them came
        self.live: set[str] = set()  # those that were published while it listened
        self.predictions: dict[str, bytes] = {}  # the newest that were published while it listened
        self.gateways: dict[str, object] = {}  # what the other `/status` topics say, by their whole name
        self.complete = True
        self.nothing_retained = False  # came through a wildcard, as on a broker that never sends any so
        self._settings = settings
        self._scope = topic if topic.endswith(("#", "/status")) else f"{topic.rstrip('/')}/#"
        self._wills: set[str] = set()
        self._seen: dict[str, int] = {}  # the hash of each status's payload
        self._marker: str | None = None

    def take(self) -> Census:
        with inquiry(self._settings, self._hear) as first:
            if not first.listen(self._scope, LISTEN_FOR):
                raise InputError(f"the broker refuses the subscription to {self._scope}")
        if (marker := self._marker) is None:
            self.nothing_retained = has_wildcard(self._scope)
            self.complete = not self.nothing_retained
            return self
        with inquiry(self._settings, self._hear) as second:
            whole = _fetch(second, self._status_filters(), marker)
            self.complete = first.received < FEW if whole is None else whole
            online = {topic: each for topic, each in self.statuses.items() if each["status"] == "online"}
            self._wills = {will for topic, each in online.items() if (will := gateway_topic(each, topic))}
            _fetch(second, sorted(self._wills - self.gateways.keys()), marker)
        return self

    def _status_filters(self) -> list[str]:
        if not self._scope.endswith("#"):
            return [self._scope]
        base = self._scope.removesuffix("#")
        deepest = max((topic.count("/") + 1 - base.count("/") for topic in self.statuses), default=0)
        depths = range(0 if base else 1, min(max(LEVELS, deepest), FILTERS_AT_ONCE - 1) + 1)
        return [f"{base}{'+/' * depth}status" for depth in depths]

    def _hear(self, heard: Heard) -> None:
        whole = heard.topic or ""
        topic, _, kind = whole.rpartition("/")
        if heard.retained and self._marker is None and is_topic(whole):
            self._marker = whole
        if kind == "prediction" and not heard.retained:
            self.predictions[topic] = heard.payload
        elif (kind == "status" and topic) or whole in self._wills:
            if self._seen.get(whole) != (digest := hash(heard.payload)):
                self._seen[whole] = digest
                self._read(whole, heard)
            if not heard.retained:
                self.live.add(topic)

    def _read(self, whole: str, heard: Heard) -> None:
        status, topic = object_in(heard.payload), whole.removesuffix("/status")
        self.statuses.pop(topic, None)
        if not is_a_task(status):
            self.gateways[whole] = status.get("status")
        elif topic != whole and wildcard_levels(self._scope, whole) is not None:
            self.statuses[topic], self.heard_at[topic] = status, heard.time
        else:
            self.gateways[whole] = status["status"]


def _fetch(asking: Inquiry, filters: Sequence[str], marker: str) -> bool | None:
    """As `Inquiry.fetch`, in as many requests as it takes."""
    starts = range(0, len(filters), FILTERS_AT_ONCE)
    answers = [asking.fetch(filters[start : start + FILTERS_AT_ONCE], marker) for start in starts]
    return None if None in answers else all(answers)
