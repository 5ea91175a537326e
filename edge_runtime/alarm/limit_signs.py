"""The signs that fixed limits give, and the time that is left until a trend reaches one."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from edge_runtime.alarm.alarms import Alarms
from edge_runtime.alarm.forecast import Forecast
from edge_runtime.alarm.off_delay import OffDelay
from edge_runtime.alarm.rules import LimitState, exceeded_at
from edge_runtime.status.alarms import About, TimeLeft, Trend, about
from trainer.saving import Unsaved

PREFIX = "limit "


@dataclass
class _Followed:
    delay: OffDelay = field(default_factory=OffDelay)
    forecast: Forecast = field(default_factory=Forecast)
    furthest: float = 0.0  # beyond the limit


@dataclass
class LimitSigns:
    """A stop ends a limit's own event, but not its sign. Nor does a new bound in the map. Times are microseconds."""

    _alarms: Unsaved[Alarms]
    _followed: dict[str, _Followed] = field(default_factory=dict)
    states: Unsaved[Sequence[LimitState]] = ()

    def begin(self, time: int, states: Sequence[LimitState]) -> None:
        """Before the frames that the states are of."""
        self.states = states
        if self._followed or states or self._alarms.present:
            self._followed = {PREFIX + x.name: self._followed.get(PREFIX + x.name) or _Followed() for x in states}
            for key in [key for key in self._alarms.present if key.startswith(PREFIX) and key not in self._followed]:
                self._alarms.end(time, key)  # The limit has left the map.

    def follow(self, time: int, step: int, piece: int) -> bool:
        """For each of those frames in turn. Returns whether there is a new forecast, after a `piece` of frames."""
        has_news = False
        for state, (key, own) in zip(self.states, self._followed.items(), strict=True):
            if (value := next(state.values, None)) is None:
                continue
            if key in self._alarms.present and math.isnan(value) != bool((sign := self._alarms.sign(key))["unread"]):
                self._alarms.report(time, key, {**sign, "unread": [state.limit.channel] * math.isnan(value)}, [])
            if math.isfinite(value):
                has_news |= piece > 0 and own.forecast.add(time, value, piece)
                self._take(time, step, key, state, value)
        return has_news

    def _take(self, time: int, step: int, key: str, state: LimitState, value: float) -> None:
        own, is_present = self._followed[key], key in self._alarms.present
        if not state.limit.holds(value):
            if own.delay.count_healthy(step) and is_present:
                self._alarms.end(time, key)
        elif state.is_exceeded:
            if is_present:
                own.delay.see(step)
            else:
                own.delay.begin()
            beyond = min(abs(value - each) for each in (state.limit.above, state.limit.below) if each is not None)
            if beyond > own.furthest or not is_present:
                own.furthest = beyond
                sign: About = {**about("limit", "alarm"), "limits": [exceeded_at(state.limit, value)]}
                self._alarms.report(time, key, sign, [state.channel, key])

    def time_left(self, trend: Trend) -> Iterator[TimeLeft]:
        """For each limit of its channel that lies ahead of it."""
        is_upward = trend["direction"] == "up"
        for state, (key, own) in zip(self.states, self._followed.items(), strict=True):
            bound = state.limit.above if is_upward else state.limit.below
            if state.channel == trend["channel"] and bound is not None and key not in self._alarms.present:
                span = own.forecast.time_left(bound, is_upward, trend["change"] * (state.feature == trend["feature"]))
                yield {"channel": state.limit.channel, "limit": bound, "seconds": span and [*map(math.ceil, span)]}
