"""Notices a channel that stays at full scale, or that has frozen. Times are microseconds."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import astuple
from functools import lru_cache, partial
from typing import Any

import numpy as np

from edge_runtime.common.micros import micros, seconds
from edge_runtime.features.extractor import Doubles
from edge_runtime.frames.repeats import LONG_VISITS, MOVED, Repeats, Run, repeated
from edge_runtime.frames.sheet import Group, Sheet
from edge_runtime.frames.stays import HARMLESS, Stay, is_limit, judge_stay, spread_of_signal
from edge_runtime.predictor import Predictors
from edge_runtime.readings.derived import channel_of
from edge_runtime.readings.intake import Intake
from edge_runtime.records import Event
from edge_runtime.sensor_map import SensorMap
from sensor_adapters.sensors import ChannelSettings
from trainer.interface import Features, Floats, Sensor

LONGER = 3  # times a channel's longest visit to a value, from which a stay is no visit
BORROWED = micros(60)  # the most patience that another channel's visits earn
FROZEN_FRAMES = 5  # A noisy channel with fine steps does not have one value so often.
SAT_STILL = 20  # frames, from which a visit is a long one
_COUNTS = ("changes", "turns", "ended")
JUDGED = 1024  # values of channels whose verdicts are remembered
SIGNAL = 32  # readings in a window, from which a flat line is no chance


class StuckChannels:
    """A channel stays stuck until it moves: labels that are given meanwhile say nothing about it."""

    def __init__(self, predictors: Predictors, emit: Callable[[Event], None]) -> None:
        self.channels: dict[str, dict[str, list[Any]]] = {}  # each with its value, and the last time that it had it
        self.features: frozenset[str] = frozenset()
        self._predictors, self._emit = predictors, emit
        self._repeats: dict[str, Repeats] = {}
        self._masks: dict[str, Any] = {}
        self._version = 0
        self._signals: dict[tuple[str, str], int | None] = {}  # as the serving model's examples show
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

    def follow(self, time: int, features: Features, intakes: Mapping[str, Intake], stopped: bool) -> None:
        """Call it for each frame, after the intakes have made the features. A `stopped` machine's channels may rest."""
        version, self._version = self._version, self._predictors.version
        if version != self._version:
            self._signals = {}
        for name, values in features.items():
            intake, repeats = intakes[name], self._repeats.get(name)
            if repeats is None or repeats.channels != intake.layout[0]:
                repeats = self._repeats[name] = Repeats(list(intake.positions))
            if self._sensors[name].shape or (extremes := intake.buffer.extremes(repeats.time, time)) is None:
                continue
            due = repeats.follow(time, *extremes)
            if name in self.channels:
                self._release(time, name, intake, extremes, version != self._version)
            if stopped:
                watched = (at for at in repeats.runs if self._is_running_channel(name, repeats.channels[at]))
                repeats.runs = {at: repeats.runs[at] for at in watched}
            known, is_fast = self.channels.get(name, {}), self._is_fast(name, intake) and not stopped
            new = self._flat_signals(name, values, due, extremes) if is_fast else {}
            for position in (each for each in due if each in repeats.runs and repeats.channels[each] not in known):
                if self._is_stuck(name, repeats, position):
                    new[repeats.channels[position]] = repeats.runs[position].value
            if new := {channel: value for channel, value in new.items() if channel not in known}:
                self.channels[name] = known | {channel: [value, time] for channel, value in new.items()}
                self._mask()
                shown = [float(str(np.float32(value))) for value in new.values()]
                self._emit(Event(seconds(time), "channel_missing", name, {"channels": list(new), "stuck_at": shown}))

    def _is_running_channel(self, name: str, channel: str) -> bool:
        running = self._map.task.running
        return running is not None and f"{running.channel}.".startswith(f"{name}.{channel}.")

    def _flat_signals(
        self, name: str, values: Floats, due: list[int], extremes: tuple[Doubles, Doubles]
    ) -> dict[str, float]:
        """The signals that have been flat for some frames, or for a whole window, each with its value."""
        found, repeats = {}, self._repeats[name]
        for position in np.flatnonzero(extremes[0] == extremes[1]).tolist():
            spread = self._spread_of_signal(name, repeats.channels[position])
            if spread is not None and (position in due or values[spread] == 0):
                found[repeats.channels[position]] = float(extremes[0][position])
                repeats.runs.pop(position, None)
        return found

    def _is_stuck(self, name: str, repeats: Repeats, position: int, version: int | None = None) -> bool:
        """Judge a run. It is judged again in the next frame, unless it is stuck or no length would make it so.

        The frames of a sheet come with the `version` of the predictor that they were foreseen with.
        """
        run = repeats.runs[position]
        assert run.frames is not None
        verdict = partial(self._verdicts, self._predictors.version if version is None else version, name)
        channel, length = repeats.channels[position], repeats.time - run.since
        stay = verdict(channel, run.value)
        if stay.full_scale_after and run.jumped:
            patience = 0 if version is not None else self._patience(name, position, run.value)
            stuck = run.frames >= stay.full_scale_after and length >= patience
        else:
            visits = repeats.visits.get(position, {})
            lengths = [visits[value] for value in visits if not verdict(channel, value).at_rest]
            short = [each for each in lengths if each * (run.frames - 1) < SAT_STILL * length]
            if stay.may_freeze is False or repeats.may_sit_still(position, len(lengths) - len(short)):
                run.frames = None
                return False
            usual = max([visits.get(run.value, 0), *short])
            stuck = bool(stay.may_freeze) and run.frames >= FROZEN_FRAMES and length >= LONGER * usual
            run.is_visit = not stuck
        run.frames = None if stuck else run.frames
        return stuck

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
        trial, columns = self._repeats[name].copy(), group.channels[name]
        judge = partial(self._is_stuck, name, trial, version=self._foreseen_with)
        rows = trial.follow_all(times, group.low[:, columns], group.high[:, columns], judge)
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
                    own = self._repeats[name]
                    own.follow_all(times, low, high, partial(self._is_stuck, name, own, version=self._foreseen_with))

    def _release(
        self, time: int, name: str, intake: Intake, extremes: tuple[Doubles, Doubles], relearned: bool
    ) -> None:
        back = []
        for channel, stuck in self.channels[name].items():
            (low, high), value = (float(side[intake.positions[channel]]) for side in extremes), stuck[0]
            settings = self._settings(name, channel)
            signal = self._is_fast(name, intake) and self._spread_of_signal(name, channel) is not None
            # Any value but a known limit was a guess, which a model that has since been taught that value overrules.
            guess = relearned and settings and not (signal or is_limit(value, settings))
            taught = guess and self._verdicts(self._version, name, channel, value).is_harmless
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

    def _spread_of_signal(self, name: str, channel: str) -> int | None:
        """For a fast channel that moves in the labelled frames: the place of a feature that is 0 when it is flat."""
        if (name, channel) not in self._signals:
            serving, own = self._predictors.serving, self._sensors[name].features
            feature = serving and self._settings(name, channel) and spread_of_signal(serving, f"{name}.{channel}")
            self._signals[name, channel] = own.index(feature) if feature in own else None
        return self._signals[name, channel]

    def _judge_value(self, _version: int, name: str, channel: str, value: float) -> Stay:
        if (settings := self._settings(name, channel)) is None:
            return HARMLESS
        running = self._map.task.running
        shows_a_stop = running is not None and self._is_running_channel(name, channel) and not running.holds(value)
        return judge_stay(self._predictors.serving, f"{name}.{channel}", settings, value, shows_a_stop)

    def _patience(self, name: str, position: int, value: float) -> int:
        """A working device may visit its limit, as a range finder does with nothing in sight, and so may its like."""
        own = self._repeats[name]
        if (settings := self._settings(name, own.channels[position])) and is_limit(value, settings):
            return 0
        of_any = max(
            (each.get(value, 0) for repeats in self._repeats.values() for each in repeats.visits.values()), default=0
        )
        visits = own.visits.get(position, {})
        habit = sorted(visits.values())[-LONG_VISITS:][0] if len(visits) >= LONG_VISITS else 0  # of a slow device
        return max(LONGER * max(visits.get(value, 0), habit), min(LONGER * of_any, BORROWED))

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
                [[position, *astuple(run)] for position, run in each.runs.items()],
            ]
            for name, each in self._repeats.items()
            if name in self._sensors and not self._sensors[name].shape
        }
        channels = {name: {key: list(each) for key, each in own.items()} for name, own in self.channels.items()}
        visits = {name: [[at, [*own.items()]] for at, own in self._repeats[name].visits.items()] for name in repeats}
        counts = {name: [getattr(self._repeats[name], key).tolist() for key in _COUNTS] for name in repeats}
        return {"channels": channels, "repeats": repeats, "visits": visits, "counts": counts}

    def restore(self, state: dict[str, Any]) -> None:
        for name, (channels, time, sides, runs) in state.get("repeats", {}).items():
            each = self._repeats[name] = Repeats(channels)
            each.time, each.runs = time, {position: Run(*run) for position, *run in runs}
            # Before format 3 there were no counts. Its channels have moved, and their visits tell how.
            for key, count in zip(_COUNTS, state.get("counts", {}).get(name, (MOVED, MOVED, 0)), strict=True):
                setattr(each, key, getattr(each, key) + count)
            each.last, each.earlier = ((np.array(low), np.array(high)) for low, high in (sides[:2], sides[2:]))
            each.visits = {position: dict(own) for position, own in state.get("visits", {}).get(name, ())}
        self.channels = state.get("channels", {})
        self._mask()
