"""The features that a counter or an angle has in place of its readings. Times are microseconds."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Collection, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_runtime.common.micros import NEVER, micros
from edge_runtime.features.extractor import Doubles, Times
from edge_runtime.readings.counters import SHORTEST, Proof, Rate, named_counter
from edge_runtime.readings.magnitudes import LARGEST
from edge_runtime.readings.sensor_frames import SensorFrames
from sensor_adapters.sensors import SensorSettings

#: Frames of a sensor, within which a counter's proof adds its rate. Later, too many labelled frames may lack it.
EARLY = 300


def channel_of(feature: str, channels: Collection[str]) -> str:
    """A feature, without its sensor's name, is named after its channel and perhaps a statistic."""
    return feature if feature in channels else feature.rpartition(".")[0]


class _Trace:
    """One channel's rates or angles, for as long as frames can use them."""

    def __init__(self, counter: bool, wrap: float | None, certain: bool, timeout: int, span: int | None) -> None:
        self.rate = Rate() if counter else None
        self.names = ["rate", "rate_spread"] if counter else ["sin", "cos", "angle_spread"]
        self.names = self.names[: -1 if span is None else None]
        self.times: list[int] = []
        self.values: list[float] = []
        self._wrap, self._certain, self._timeout, self._span = wrap, certain, timeout, span
        self._tidy_at = 0

    def extend(self, times: Times, values: Doubles) -> None:
        present = ~np.isnan(values)
        times, values = times[present], values[present]
        if not self.rate:
            self.times += times.tolist()
            self.values += (math.tau * (values / self._wrap % 1) if self._wrap else values).tolist()
            return
        # A rate passes over the readings that follow too closely, which are most of a block's.
        while (at := int(times.searchsorted(int(self.rate.time) + SHORTEST))) < len(times):
            rate = self.rate.take(times.item(at), values.item(at), self._timeout, self._wrap, self._certain)
            if not math.isnan(rate):
                self.times.append(times.item(at))
                self.values.append(rate)

    def features(self, time: int) -> list[float]:
        end = bisect_right(self.times, time)
        start = end if self._span is None else bisect_right(self.times, time - self._span)
        if start == end and end and time - self.times[end - 1] < self._timeout:
            start -= self._span is None or self._timeout == NEVER
        if start == end:
            return [math.nan] * len(self.names)
        values = np.array(self.values[start:end])
        series = values[None] if self.rate else np.array([np.sin(values), np.cos(values)])
        return [*series.mean(axis=1), math.sqrt((series - series[:, :1]).var(axis=1).sum())][: len(self.names)]

    def tidy(self, now: int, always: bool = False) -> None:
        if always or len(self.times) >= self._tidy_at:
            self.drop(max(bisect_right(self.times, now - (self._span or 0)) - 1, 0))
            self._tidy_at = 2 * len(self.times) + 64

    def drop(self, count: int) -> None:
        del self.times[:count], self.values[:count]


class Derived:
    """One sensor's derived features. A channel that proves to be a counter gains those of its rate."""

    def __init__(self, settings: SensorSettings, window: float | None, own: Sequence[str]) -> None:
        """`own` names the features that the sensor's buffer makes."""
        self.found: list[str] = []  # the channels that have gained a rate so
        self.frames = 0
        self._channels = settings.channel_names
        self._timeout, self._span = micros(settings.timeout), None if window is None else micros(window)
        self._traces: dict[int, _Trace] = {}
        self._proofs: dict[int, Proof] = {}
        self._proved: dict[int, tuple[int, _Trace]] = {}  # since when, which a batch may put ahead of the frames
        channels = set(self._channels)
        for position, (name, each) in enumerate(settings.channels.items() if settings.shape is None else ()):
            if each.counter or each.wrap:
                self._traces[position] = _Trace(bool(each.counter), each.wrap, True, self._timeout, self._span)
            elif each.counter is None and self._timeout != NEVER:
                named = named_counter(name, each.unit)
                if named is not False and channels.isdisjoint((f"{name}.rate", f"{name}.rate_spread")):
                    self._proofs[position] = Proof(bool(named))
        replaced = {self._channels[position] for position in self._traces}
        self._kept = [index for index, name in enumerate(own) if channel_of(name, channels) not in replaced]
        self._own = [own[index] for index in self._kept]

    @property
    def names(self) -> list[str]:
        traces = sorted(self._traces.items())
        return self._own + [f"{self._channels[position]}.{name}" for position, each in traces for name in each.names]

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self._own) + sum(len(each.names) for each in self._traces.values())

    @property
    def next_proof(self) -> int:
        """The time from which `take_counters` has something to tell."""
        return min(time for time, _ in self._proved.values()) if self._proved else NEVER

    def adopt(self, found: Collection[str]) -> None:
        """These channels gained a rate earlier. The map may have ruled that out since."""
        for position in [each for each in self._proofs if self._channels[each] in found]:
            del self._proofs[position]
            self._traces[position] = self._guessed()
            self.found.append(self._channels[position])

    def _guessed(self) -> _Trace:
        return _Trace(True, None, False, self._timeout, self._span)

    def _settle(self, position: int, time: int) -> None:
        if self._proofs.pop(position).holds:
            self._proved[position] = time, self._guessed()

    def extend(self, times: Times, rows: Doubles, now: int) -> None:
        if not (self._proofs or self._traces or self._proved):
            return
        starts = {}
        for position, proof in list(self._proofs.items()):
            if (start := proof.take_all(times, rows[:, position], until_proved=True)) < len(times):
                starts[position] = start
                self._settle(position, int(times[start]))
        for position, trace in (self._traces | {at: each for at, (_, each) in self._proved.items()}).items():
            trace.tidy(now)
            start = starts.get(position, 0)
            trace.extend(times[start:], rows[start:, position])

    def take_counters(self, time: int) -> dict[str, Any] | None:
        """The details of a `counter_found` event, if channels have proved to be counters by the frame at `time`."""
        if time < self.next_proof:
            return None
        due = {at: self._proved.pop(at)[1] for at in sorted(self._proved) if self._proved[at][0] <= time}
        channels, is_early = [self._channels[position] for position in due], self.frames < EARLY
        if is_early:
            self._traces |= due
            self.found += channels
        return {"channels": channels, "used": is_early}

    def apply(self, times: Times, frames: SensorFrames) -> SensorFrames:
        """The buffer's frames at these times, with the derived features in place of their channels' own."""
        if not self._traces:
            return frames
        derived = [list(map(trace.features, times.tolist())) for _, trace in sorted(self._traces.items())]
        parts = [frames.features[:, self._kept], np.hstack(derived).clip(-LARGEST, LARGEST)]
        return frames._replace(features=np.concatenate(parts, axis=1, dtype=np.float32))

    def forget(self, time: int) -> None:
        for trace in self._traces.values():
            trace.drop(bisect_right(trace.times, time))

    def state(self, now: int) -> dict[str, NDArray[Any]]:
        state = {f"proof {at}": np.array(astuple(each), np.float64) for at, each in self._proofs.items()}
        for position, (time, _) in self._proved.items():
            state[f"proved {position}"] = np.array([time])
        for position, trace in (self._traces | {at: each for at, (_, each) in self._proved.items()}).items():
            trace.tidy(now, always=True)
            state[f"{trace.names[0]} {position}"] = np.array([trace.times, trace.values], np.float64)
            if trace.rate:
                state[f"count {position}"] = np.array(astuple(trace.rate), np.float64)
        state["settled"] = np.array([at for at in range(len(self._channels)) if at not in self._proofs], np.int64)
        return state

    def restore(self, state: dict[str, NDArray[Any]]) -> None:
        """After `adopt`. The keys of the channels may have changed."""
        settled = set(state["settled"].tolist())
        for position in list(self._proofs):
            if (saved := state.get(f"proof {position}")) is not None:
                self._proofs[position] = Proof(*saved.tolist())
            elif position in settled:
                del self._proofs[position]
                if (saved := state.get(f"proved {position}")) is not None:
                    self._proved[position] = int(saved[0]), self._guessed()
        for position, trace in (self._traces | {at: each for at, (_, each) in self._proved.items()}).items():
            if (saved := state.get(f"{trace.names[0]} {position}")) is not None:
                trace.times, trace.values = saved[0].astype(np.int64).tolist(), saved[1].tolist()
                trace.rate = trace.rate and Rate(*state[f"count {position}"].tolist())
