"""One port or connection for several tasks. To the source, a sensor's name is then `TASK/SENSOR`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from sensor_adapters.rejects import Rejects
from sensor_adapters.routing import Router
from sensor_adapters.sensors import SensorSettings

T = TypeVar("T")

_CACHED_TOPICS = 16384


class Share(NamedTuple):
    """One task's part in a source."""

    router: Router
    rejects: Rejects
    clock: Callable[[], float]


def _qualified(parts: Iterable[tuple[str, Mapping[str, T]]]) -> dict[str, T]:
    return {f"{task}/{name}": value for task, own in parts for name, value in own.items()}


def by_task(qualified: Mapping[str, T]) -> dict[str, dict[str, T]]:
    found: dict[str, dict[str, T]] = {}
    for key, value in qualified.items():
        task, _, name = key.partition("/")
        found.setdefault(task, {})[name] = value
    return found


class SharedRouter(Router):
    """Each task decodes for itself and on its own clock, and a fault in one costs the others nothing."""

    def __init__(self, shares: Mapping[str, Share], rejects: Rejects) -> None:
        super().__init__({}, None, lambda _: None, rejects)
        self.sensors = _qualified((task, share.router.sensors) for task, share in shares.items())
        self.faults: dict[str, Exception] = {}  # of each task that could not handle its last payload
        self._shares = shares
        self._listening: dict[str | None, list[str]] = {}

    def filters(self) -> dict[str, int]:
        filters = (item for share in self._shares.values() for item in share.router.filters().items())
        return dict(sorted(filters, key=lambda item: item[1]))  # so that the higher QoS holds

    def names(self) -> dict[str, SensorSettings]:
        return _qualified((task, share.router.names()) for task, share in self._shares.items())

    def owners(self, topic: str) -> tuple[str, ...]:
        return tuple(
            f"{task}/{name}" for task in self._tasks(topic) for name in self._shares[task].router.owners(topic)
        )

    def feed(self, time: float, payload: bytes, topic: str | None = None, retained: bool = False) -> None:
        deliveries = []
        for task in self._tasks(topic):
            share = self._shares[task]
            try:
                deliveries.append((share, share.router.offer(share.clock(), payload, topic, retained)))
                self.faults.pop(task, None)
            except Exception as error:
                self._blame(task, error)
        if not any(delivery.taken for _, delivery in deliveries):  # One machine's line is unreadable to the others.
            for share, delivery in deliveries:
                share.router.count(delivery, payload)

    def feed_fields(self, time: float, sensor: str, fields: dict[str, Any]) -> None:
        task, _, name = sensor.partition("/")
        share = self._shares[task]
        try:
            share.router.feed_fields(share.clock(), name, fields)
            self.faults.pop(task, None)
        except Exception as error:
            self._blame(task, error)

    def _blame(self, task: str, error: Exception) -> None:
        self.faults[task] = error
        self._shares[task].rejects.add("readings", "internal error", repr(error))

    def _tasks(self, topic: str | None) -> list[str]:
        if (tasks := self._listening.get(topic)) is None:
            if len(self._listening) >= _CACHED_TOPICS:
                self._listening.clear()
            tasks = self._listening[topic] = [task for task, each in self._shares.items() if each.router.hears(topic)]
        return tasks


class SharedRejects(Rejects):
    """Those of a sensor go to its task. It keeps those of the source itself."""

    def __init__(self) -> None:
        super().__init__()
        self.shares: Mapping[str, Share] = {}

    def add(self, origin: str, cause: str, text: str = "", *, count: int = 1, line: int | None = None) -> None:
        task, slash, name = origin.partition("/")
        if slash and (share := self.shares.get(task)):
            share.rejects.add(name, cause, text, count=count, line=line)
        else:
            super().add(origin, cause, text, count=count, line=line)
