"""The records in a JSON log, which an API's answer has in a list, or in a list for each key."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sensor_adapters.logs import vocabulary
from sensor_adapters.logs.context import FileContext
from sensor_adapters.logs.guessing.json_objects import JsonObjects, is_moment, time_keys
from sensor_adapters.logs.guessing.paths import has_places


class JsonRecords(JsonObjects):
    """Drafts for the objects of a file, which may be wrapped as no device's payload is."""

    def __init__(self, context: FileContext, sample: str) -> None:
        super().__init__(context, sample, live=False)
        self._entity: Any = None

    def _unwrapped(self, value: dict[str, Any]) -> Iterator[dict[str, Any]]:
        if not any(isinstance(each, list) for each in value.values()):
            if "last_changed" in value and "state" in value:  # Home Assistant names only a series' first state
                self._entity = value.get("entity_id", self._entity)
                value = {"entity_id": self._entity, "state": value["state"], "time": value["last_changed"]}
            yield value
            return
        single = {key: each for key, each in value.items() if not isinstance(each, list | dict)}
        lists = {key: each for key, each in value.items() if isinstance(each, list) and each}
        roles, times = self._roles(single), time_keys({key: each[0] for key, each in lists.items()}, self._context)
        if times and not (roles.time and times[0] in vocabulary.UNSURE_TIME and not is_moment(lists[times[0]][0])):
            lists = {key: each for key, each in lists.items() if len(each) == len(lists[times[0]])}
            yield from (single | dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True))
        elif tables := {key: each for key, each in lists.items() if self._is_table(each, bool(roles.time))}:
            shared = {key: single[key] for key in (*roles.identity, *roles.time)}
            yield from (shared | row for each in tables.values() for row in each if isinstance(row, dict))
            if roles.time:
                yield {key: each for key, each in value.items() if key not in tables}
        else:
            yield value

    def _is_table(self, rows: list[Any], timed: bool) -> bool:
        """Whether a list holds records, and not the parts of one."""
        first = next((row for row in rows if isinstance(row, dict)), None)
        return first is not None and not (timed and has_places(rows) and not time_keys(first, self._context))
