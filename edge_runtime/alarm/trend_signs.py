"""The signs that trends give."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from edge_runtime.alarm.alarms import Alarms
from edge_runtime.alarm.limit_signs import LimitSigns
from edge_runtime.status.alarms import Change, Trend, about
from trainer.saving import Unsaved

PREFIX = "trend "
SOONER = 3.0  # The time left is announced again when it has become so many times shorter.


@dataclass
class TrendSigns:
    """Each trend is a warning for as long as it lasts. Times are microseconds."""

    _alarms: Unsaved[Alarms]
    _limits: Unsaved[LimitSigns]
    _announced: dict[str, int] = field(default_factory=dict)  # by key, the least seconds that were said to be left

    def take(self, time: int, trends: Iterable[Trend]) -> None:
        """These are all the trends that there are now."""
        present = {PREFIX + trend["channel"]: trend for trend in trends}
        for key, trend in present.items():
            self._report(time, key, trend)
        for key in [key for key in self._keys() if key not in present]:
            self._announced.pop(key, None)
            self._alarms.end(time, key)

    def review(self, time: int) -> None:
        """After a new forecast."""
        for key in self._keys():
            self._report(time, key, self._alarms.sign(key)["trends"][0])

    def _keys(self) -> list[str]:
        return [key for key in self._alarms.present if key.startswith(PREFIX)]

    def _report(self, time: int, key: str, trend: Trend) -> None:
        time_left = list(self._limits.time_left(trend))
        is_news = key not in self._alarms.present
        least = min((each["seconds"][0] for each in time_left if each["seconds"]), default=None)
        if least is not None and (key not in self._announced or SOONER * least < self._announced[key]):
            self._announced[key], is_news = least, True
        sign = about("trend")
        change: Change | None = "trend" if is_news else None
        self._alarms.report(time, key, {**sign, "trends": [trend], "time_left": time_left}, [trend["channel"]], change)
