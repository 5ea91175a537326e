"""Notices a channel that has jumped to full scale and stays there, or a signal that is flat. Times are microseconds.

A valve or a saturating fault does that too, so a value that the labelled frames often have is left alone.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np

from edge_runtime.common.micros import micros, seconds
from edge_runtime.features.extractor import Doubles
from edge_runtime.frames.derived import channel_of
from edge_runtime.frames.intake import Intake
from edge_runtime.frames.sheet import Group, Sheet
from edge_runtime.pipeline.repeats import FRAMES, Repeats, repeated
from edge_runtime.predictor import Predictors
from edge_runtime.records import Event
from edge_runtime.sensor_map import SensorMap
from sensor_adapters.sensors import ChannelSettings
from trainer.interface import Features, Sensor

NEAR_FRAMES = 10  # for a value that is no known limit, and not far past the learned readings
TAUGHT = 0.25  # of one class's examples at the value, from which it is a sign of that class
BEYOND = 0.02  # of all examples past the value, from which it is no limit
NOISY = 0.5  # of the examples are distinct, in a channel that does not repeat itself while it works
LONGER = 3  # times the longest visit to a value that is no known limit, from which a stay is no visit
BORROWED = micros(60)  # the most patience that another channel's visits earn
LEAST_TOTAL = 2**14  # raw. A counter may well jump to a lower limit, and stop there.
JUDGED = 1024  # values of channels whose verdicts are remembered
SIGNAL = 32  # readings in a window, from which a flat line is no chance
_SPREADS = r"(?:spread|peak_to_peak|kurtosis|crest|velocity|band_\w+-\w+Hz)"  # which are 0 for a flat line
LIMITS = np.array(
    [
        each
        for bits in (10, 12, 14, 16, 24, 32)
        for half in [2.0 ** (bits - 1)]
        for each in (2 * half - 1, half - 1, -half)
    ]
)


def _is_limit(value: float, channel: ChannelSettings) -> bool:
    limits = np.r_[LIMITS * channel.scale + channel.offset, channel.range or ()]
    return bool(np.isclose(value, limits, rtol=1e-6, atol=0).any())


class StuckChannels:
    """A channel stays stuck until it moves: labels that are given meanwhile say nothing about it."""

    def __init__(self, predictors: Predictors, emit: Callable[[Event], None]) -> None:
        self.channels: dict[str, dict[str, list[Any]]] = {}  # each with its value, and the last time that it had it
        self.features: frozenset[str] = frozenset()
        self._predictors, self._emit = predictors, emit
        self._repeats: dict[str, Repeats] = {}
        self._masks: dict[str, Any] = {}
        self._version = 0
        self._signals: dict[tuple[str, str], bool] = {}  # as the serving model's examples show
        self._foreseen: dict[str, tuple[int, Repeats]] = {}  # of a sheet: as they are after so many of their rows
        self._foreseen_with = 0  # a version

    def configure(self, sensor_map: SensorMap, sensors: Mapping[str, Sensor]) -> None:
        self._map, self._sensors, self._span = sensor_map, sensors, micros(sensor_map.task.window or 0)
        self._signals, self._verdicts = {}, lru_cache(JUDGED)(self._judge_value)
        self._mask()

    def _settings(self, name: str, channel: str) -> ChannelSettings | None:
        """None if it is not to be watched."""
        sensor = self._map.sensor(name)
        settings = sensor.channels.get(channel) if sensor and sensor.shape is None else None
        return None if settings is None or settings.rests else settings

    def follow(self, time: int, features: Features, intakes: Mapping[str, Intake]) -> None:
        """Call it for each frame, after the intakes have made the features."""
        version, self._version = self._version, self._predictors.version
        if version != self._version:
            self._signals = {}
        for name in features:
            intake, repeats = intakes[name], self._repeats.get(name)
            if repeats is None or repeats.channels != intake.layout[0]:
                repeats = self._repeats[name] = Repeats(list(intake.positions))
            if self._sensors[name].shape or (extremes := intake.buffer.extremes(repeats.time, time)) is None:
                continue
            is_signal = partial(self._is_signal, name) if self._is_fast(name, intake) else None
            due = repeats.follow(time, *extremes, is_signal)
            if name in self.channels:
                self._release(time, name, intake, extremes, version != self._version)
            known, new = self.channels.get(name, {}), {}
            for position in due:
                channel, (value, since, frames) = repeats.channels[position], repeats.runs[position]
                if channel not in known and is_signal and is_signal(channel):
                    new[channel] = value
                elif channel not in known and (needed := self._stuck_after(name, channel, value)):
                    if frames < needed or time - since < self._patience(name, position, value):
                        continue
                    new[channel] = value
                repeats.runs[position][2] = None
            if new:
                self.channels[name] = known | {channel: [value, time] for channel, value in new.items()}
                self._mask()
                shown = [float(str(np.float32(value))) for value in new.values()]
                self._emit(Event(seconds(time), "channel_missing", name, {"channels": list(new), "stuck_at": shown}))

    def calm_frames(self, sheet: Sheet, intakes: Mapping[str, Intake]) -> int:
        """How many of its frames pass before a channel may be stuck. Only `follow_sheet` takes them in."""
        length, self._foreseen, self._foreseen_with = sheet.length, {}, self._predictors.version
        for name in sheet.features:
            known = name in self._repeats and self._repeats[name].channels == intakes[name].layout[0]
            if not known or name in self.channels or self._is_fast(name, intakes[name]):
                return 0
        for group in (each for each in sheet.groups if len(each.fresh)):
            own, times = [self._repeats[name] for name in group.channels], [sheet.times[at] for at in group.fresh]
            last = np.concatenate([each.last[0] for each in own]), np.concatenate([each.last[1] for each in own])
            starts = [columns.start for columns in group.channels.values()]
            repeating = np.logical_or.reduceat(repeated(last, group.low, group.high).any(axis=0), starts).tolist()
            for name, repeats, is_repeating in zip(group.channels, own, repeating, strict=True):
                if (is_repeating or repeats.runs) and not self._sensors[name].shape:
                    rows = self._foresee(name, group, times)
                    length = min(length, int(group.fresh[rows])) if rows < len(times) else length
        return length

    def _foresee(self, name: str, group: Group, times: list[int]) -> int:
        def passes(position: int, value: float) -> bool:
            return not self._stuck_after(name, trial.channels[position], value)

        trial, columns = self._repeats[name].copy(), group.channels[name]
        rows = trial.follow_all(times, group.low[:, columns], group.high[:, columns], passes)
        self._foreseen[name] = rows if rows == len(times) else -1, trial
        return rows

    def follow_sheet(self, sheet: Sheet, count: int) -> None:
        """Like `follow` for the first of the frames that are calm."""
        if self._version != self._foreseen_with:
            self._version, self._signals = self._foreseen_with, {}
        for group in sheet.groups:
            times = [sheet.times[at] for at in group.fresh.tolist() if at < count]
            for name, columns in group.channels.items() if times else ():
                low, high = group.low[: len(times), columns], group.high[: len(times), columns]
                if name not in self._foreseen:
                    self._repeats[name].skip(times, low, high, 0, len(times))
                elif self._foreseen[name][0] == len(times):
                    self._repeats[name] = self._foreseen[name][1]
                else:
                    self._repeats[name].follow_all(times, low, high, lambda *_: True)

    def _release(
        self, time: int, name: str, intake: Intake, extremes: tuple[Doubles, Doubles], relearned: bool
    ) -> None:
        back = []
        for channel, stuck in self.channels[name].items():
            (low, high), value = (float(side[intake.positions[channel]]) for side in extremes), stuck[0]
            settings = self._settings(name, channel)
            signal = self._is_fast(name, intake) and self._is_signal(name, channel)
            # Any value but a known limit was a guess, which a model that has since been taught that value overrules.
            guess = relearned and settings and not (signal or _is_limit(value, settings))
            taught = guess and not self._stuck_after(name, channel, value)
            # A working signal may touch the value in every frame, so there only the one after a flat frame counts.
            was_flat = all(side[intake.positions[channel]] == value for side in self._repeats[name].earlier)
            if np.isnan(low) or (was_flat or low == high == value if signal else value in (low, high)):
                stuck[1] = time
            if taught or time - stuck[1] >= max(self._span, 1):
                back.append(channel)
        if back:
            self.channels[name] = {key: each for key, each in self.channels[name].items() if key not in back}
            self._mask()
            self._emit(Event(seconds(time), "channel_back", name, {"channels": back}))

    def _is_fast(self, name: str, intake: Intake) -> bool:
        if (basis := intake.rate.basis) is None or basis.rate * basis.span < SIGNAL:
            return False
        return bool((sensor := self._map.sensor(name)) and (sensor.features or sensor.sample_rate))

    def _is_signal(self, name: str, channel: str) -> bool:
        """Whether a fast channel moves within the labelled frames, so that a flat line would pass for a calm one."""
        serving = self._predictors.serving
        if not self._settings(name, channel) or not serving or serving.frozen.examples is None:
            return False
        if (name, channel) not in self._signals:
            examples, names = serving.frozen.examples, serving.session.metadata("features")
            own = re.compile(re.escape(f"{name}.{channel}.") + _SPREADS)
            # The first alone: features that came later were seen in few frames, and the flat ones may be among those.
            spreads = [at for at, each in enumerate(names) if own.fullmatch(each)][:1]
            flat = (examples.frames[:, spreads] == 0).any(axis=1)
            taught = (np.bincount(examples.classes, flat) > TAUGHT * np.bincount(examples.classes)).any()
            self._signals[name, channel] = bool(spreads and flat.sum() <= BEYOND * len(flat) and not taught)
        return self._signals[name, channel]

    def _stuck_after(self, name: str, channel: str, value: float) -> int | None:
        """The frames at this value that show a fault. None if no number of them does."""
        return self._verdicts(self._predictors.version, name, channel, value)

    def _judge_value(self, _version: int, name: str, channel: str, value: float) -> int | None:
        serving, settings = self._predictors.serving, self._settings(name, channel)
        if settings is None or serving is None or (examples := serving.frozen.examples) is None:
            return None
        if settings.counter or settings.wrap:  # it would pass for a machine at rest, or for a direction
            least = LEAST_TOTAL * abs(settings.scale) if settings.counter else settings.wrap or 0
            return FRAMES if abs(value) > least and _is_limit(value, settings) else None
        names = serving.session.metadata("features")
        level = next((each for each in (f"{name}.{channel}", f"{name}.{channel}.mean") if each in names), None)
        if level is None:
            return None
        levels = examples.frames[:, names.index(level)].astype(np.float64)
        there = np.isclose(levels, value, rtol=1e-6, atol=0)
        others = levels[~there & ~np.isnan(levels)]
        if not len(others) or (np.bincount(examples.classes, there) > TAUGHT * np.bincount(examples.classes)).any():
            return None
        low, high = np.quantile(others, [BEYOND, 1 - BEYOND])
        if _is_limit(value, settings):
            return None if low < value < high else FRAMES
        # A device that scales its own readings has a limit that the map does not show.
        past = max(others.min() - value, value - others.max())
        if past <= 0 or there.any() or len(np.unique(others)) <= NOISY * len(others):
            return None
        return FRAMES if past > np.ptp(others) else NEAR_FRAMES

    def _patience(self, name: str, position: int, value: float) -> int:
        """A working device may visit its limit, as a range finder does with nothing in sight, and so may its like."""
        own = self._repeats[name]
        if (settings := self._settings(name, own.channels[position])) and _is_limit(value, settings):
            return 0
        of_any = max(
            (each.get(value, 0) for repeats in self._repeats.values() for each in repeats.visits.values()), default=0
        )
        return max(LONGER * own.visits.get(position, {}).get(value, 0), min(LONGER * of_any, BORROWED))

    def hide(self, features: Features) -> Features:
        hidden = {
            name: np.where(mask, np.float32("nan"), features[name])
            for name, mask in self._masks.items()
            if name in features
        }
        return {**features, **hidden} if hidden else features

    def _mask(self) -> None:
        watched = {
            name: {channel: each for channel, each in own.items() if self._settings(name, channel)}
            for name, own in self.channels.items()
        }
        self.channels = {name: own for name, own in watched.items() if own}
        self._masks, features = {}, set()
        for name in self.channels.keys() & self._sensors.keys():
            settings, stuck, own = self._map.sensor(name), self.channels[name], self._sensors[name].features
            assert settings is not None
            short = [feature.removeprefix(f"{name}.") for feature in own]
            self._masks[name] = np.array(
                [
                    channel_of(each, settings.channels) in stuck
                    or (".magnitude_" in each and any(f"_{axis}_" in each for axis in stuck))
                    for each in short
                ]
            )
            features |= {feature for feature, flag in zip(own, self._masks[name], strict=True) if flag}
        self.features = frozenset(features)

    def state(self) -> dict[str, Any]:
        repeats = {
            name: [
                each.channels,
                each.time,
                [side.tolist() for side in (*each.last, *each.earlier)],
                [[position, *run] for position, run in each.runs.items()],
            ]
            for name, each in self._repeats.items()
            if name in self._sensors and not self._sensors[name].shape
        }
        channels = {name: {key: list(each) for key, each in own.items()} for name, own in self.channels.items()}
        visits = {name: [[at, [*own.items()]] for at, own in self._repeats[name].visits.items()] for name in repeats}
        return {"channels": channels, "repeats": repeats, "visits": visits}

    def restore(self, state: dict[str, Any]) -> None:
        for name, (channels, time, sides, runs) in state.get("repeats", {}).items():
            each = self._repeats[name] = Repeats(channels)
            each.time, each.runs = time, {position: run for position, *run in runs}
            each.last, each.earlier = ((np.array(low), np.array(high)) for low, high in (sides[:2], sides[2:]))
            each.visits = {position: dict(own) for position, own in state.get("visits", {}).get(name, ())}
        self.channels = state.get("channels", {})
        self._mask()
