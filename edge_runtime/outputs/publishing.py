"""Publishing for an output, which has a problem for as long as the broker refuses one of its topics."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable

from edge_runtime.common.problems import Problems
from sensor_adapters.sources.mqtt import MqttConnection, Refusal


class Publishing:
    def __init__(self, connection: MqttConnection, problems: Problems, part: str) -> None:
        self.connection, self._problems, self._part = connection, problems, part
        self._refused: dict[str, tuple[int, str]] = {}  # by topic: the number of the message, and the reason
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._closed = False

    def publish(
        self,
        topic: str,
        payload: str | bytes,
        qos: int = 1,
        retain: bool = False,
        expiry: float | None = None,
        on_ack: Callable[[], object] = lambda: None,
        on_refusal: Callable[[Refusal], object] = lambda _: None,
    ) -> bool:
        """As the connection's."""
        number = next(self._numbers)

        def taken() -> None:
            if topic in self._refused:
                self._note(topic, number, None)
            on_ack()

        def refused(refusal: Refusal) -> None:
            self._note(topic, number, refusal.reason)
            on_refusal(refusal)

        return self.connection.publish(topic, payload, qos, retain, expiry, taken, refused)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._problems.forget(self._part)

    def _note(self, topic: str, number: int, reason: str | None) -> None:
        """The newest message counts. One that is too large is refused at once, before older ones are answered."""
        with self._lock:
            if self._closed or (topic in self._refused and number < self._refused[topic][0]):
                return
            if reason:
                self._refused[topic] = number, reason
            else:
                self._refused.pop(topic, None)
            if refused := ", ".join(f"{name} ({why})" for name, (_, why) in sorted(self._refused.items())):
                self._problems.report(self._part, f"the broker refuses {refused}")
            else:
                self._problems.clear(self._part)
