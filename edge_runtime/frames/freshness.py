"""Whether each sensor's last reading still says how things are. Times are microseconds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_runtime.common.micros import LONG_AGO, NEVER
from edge_runtime.frames.missing_channels import FADING, KNOWN_AFTER, PATIENCE, SHORTEST
from edge_runtime.frames.sheet import Sheet
from edge_runtime.readings.derived import channel_of
from edge_runtime.readings.intake import Intake
from trainer.interface import Features, Floats, Sensor, State

PAUSES, OFTEN = 3, 100  # So many pauses within so many times their length are a habit, as with readings in bursts.


@dataclass
class _Rhythm:
    """How often one sensor reports, as the frames see it."""

    last: int = LONG_AGO
    gap: float = 0.0  # the longest of the recent ones
    gaps: int = 0
    pauses: list[tuple[int, int]] = field(default_factory=list)  # the last gaps that were too long: end and length

    @property
    def _allowed(self) -> float:
        return max(PATIENCE * self.gap, SHORTEST) if self.gaps >= KNOWN_AFTER else NEVER

    @property
    def patience(self) -> float:
        pause = min(length for _, length in self.pauses) if len(self.pauses) == PAUSES else 0
        return max(self._allowed, PATIENCE * pause if pause and self.last - self.pauses[0][0] < OFTEN * pause else 0)

    def hear(self, times: Iterable[int]) -> None:
        for time in times:
            if self.last > LONG_AGO:
                if (gap := time - self.last) > (allowed := self._allowed):
                    self.pauses = [*self.pauses[1 - PAUSES :], (time, gap)]
                # One failure must not make the next pass for usual.
                self.gap, self.gaps = max(FADING * self.gap, min(gap, allowed)), self.gaps + 1
            self.last = time

    def is_overdue(self, time: int) -> bool:
        return self.last > LONG_AGO and time - self.last > self.patience


class _Newest(NamedTuple):
    """The last values of a sensor's features."""

    features: Sequence[str]
    time: int  # of the last frame that had any
    values: Floats


class Freshness:
    """A reading stands until the next one is due, even if the window has moved past it.

    In a task with a healthy class it does not stand for much longer, although the sensor's timeout may be far off.
    """

    def __init__(self) -> None:
        self._rhythms: dict[str, _Rhythm] = {}
        self._newest: dict[str, _Newest] = {}
        self._channels: dict[str, NDArray[np.intp]] = {}  # by sensor: the number of each feature's channel

    def configure(self, sensors: Mapping[str, Sensor], is_strict: bool, has_windows: bool) -> None:
        self._sensors, self._is_strict, self._has_windows, self._channels = sensors, is_strict, has_windows, {}
        self._rhythms = {name: each for name, each in self._rhythms.items() if name in sensors and is_strict}
        self._newest = {
            name: each
            for name, each in self._newest.items()
            if has_windows and name in sensors and tuple(each.features) == sensors[name].features
        }

    def live(self, time: int, features: Features, intakes: Mapping[str, Intake]) -> Features:
        """The frame with the empty windows filled in, and with no values for the sensors that are overdue."""
        if self._has_windows:
            features = {name: self._filled(time, name, values, intakes[name]) for name, values in features.items()}
        if self._is_strict and (overdue := [name for name in features if self._is_overdue(time, name, intakes[name])]):
            return {**features, **{name: np.full_like(features[name], np.nan) for name in overdue}}
        return features

    def _is_overdue(self, time: int, name: str, intake: Intake) -> bool:
        if intake.timeout == NEVER:
            return False
        rhythm = self._rhythms.get(name) or self._rhythms.setdefault(name, _Rhythm())
        if heard := intake.buffer.heard(rhythm.last, time):
            rhythm.hear(heard[:1])
            return False
        return rhythm.is_overdue(time)

    def _filled(self, time: int, name: str, values: Floats, intake: Intake) -> Floats:
        features, newest, gaps = self._sensors[name].features, self._newest.get(name), np.isnan(values)
        if newest and time - newest.time < intake.timeout and gaps.any():
            if name not in self._channels:
                channels = [channel_of(each.removeprefix(f"{name}."), intake.positions) for each in features]
                self._channels[name] = np.unique(channels, return_inverse=True)[1]
            is_empty = np.bincount(self._channels[name], ~gaps) == 0
            values = np.where(is_empty[self._channels[name]], newest.values, values)
        if not gaps.all():
            self._newest[name] = _Newest(features, time, values)
        return values

    def overdue(self, time: int) -> set[str]:
        return {name for name, rhythm in self._rhythms.items() if rhythm.is_overdue(time)}

    def forget(self, sensor: str | None = None) -> None:
        """The sensor is dead, or with None nobody was listening. That time is not one of its gaps.

        No answer is made from old readings alone after that, so no sensor's empty window is filled in any longer.
        """
        self._newest = {}
        for name in self._rhythms.keys() & {sensor} if sensor else self._rhythms:
            self._rhythms[name].last = LONG_AGO

    def calm_frames(self, sheet: Sheet, intakes: Mapping[str, Intake]) -> int:
        """How many of its frames pass before a sensor may be overdue. None is within three times its last gap."""
        length = sheet.length
        for group in (each for each in sheet.groups if self._is_strict and len(each.fresh) < sheet.length):
            newest = group.fresh.searchsorted(np.arange(sheet.length), "right")
            waiting = ~np.isin(np.arange(sheet.length), group.fresh)
            for name in (each for each in group.channels if intakes[each].timeout < NEVER):
                rhythm = self._rhythms.get(name, _Rhythm())
                heard = np.r_[rhythm.last, sheet.heard[name]]
                gaps = np.minimum.accumulate(np.r_[rhythm.gap, np.diff(heard)])
                ages = np.array(sheet.times[: sheet.length]) - heard[newest]
                late = np.flatnonzero(waiting & (ages > np.maximum(PATIENCE * gaps[newest], SHORTEST)))
                length = min(length, int(late.min(initial=length)))
        return length

    def follow_sheet(self, sheet: Sheet, count: int, intakes: Mapping[str, Intake]) -> None:
        """Like `live` for the first of the frames that are calm."""
        for group in sheet.groups:
            fresh = int(group.fresh.searchsorted(count))
            for name in group.channels:
                if self._is_strict and intakes[name].timeout < NEVER:
                    self._rhythms.setdefault(name, _Rhythm()).hear(sheet.heard[name][:fresh].tolist())
                if self._has_windows:
                    values = sheet.features[name][count - 1].copy()
                    self._newest[name] = _Newest(self._sensors[name].features, sheet.times[count - 1], values)

    def state(self) -> State:
        rhythms = {name: astuple(each) for name, each in sorted(self._rhythms.items())}
        newest = sorted(self._newest.items())
        arrays = {str(number): each.values.copy() for number, (_, each) in enumerate(newest)}
        return State(arrays, {"rhythms": rhythms, "newest": [[name, x.features, x.time] for name, x in newest]})

    def restore(self, state: State) -> None:
        """Call `configure` afterwards."""
        self._rhythms = {name: _Rhythm(*each) for name, each in state.meta["rhythms"].items()}
        self._newest = {
            name: _Newest(features, time, state.arrays[str(number)])
            for number, (name, features, time) in enumerate(state.meta["newest"])
        }
