"""Notices a channel that stays at full scale, or that has frozen. Times are microseconds."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from edge_runtime.common.micros import micros, seconds
from edge_runtime.frames.block import FrameBlock
from edge_runtime.frames.missing_channels import ChannelSet
from edge_runtime.frames.repeats import LONG_VISITS, Repeats, Scan
from edge_runtime.frames.stays import HARMLESS, Stay, Stays, is_limit
from edge_runtime.predictor import Predictors
from edge_runtime.readings.sensor_frames import SensorFrames
from edge_runtime.records import Event
from edge_runtime.sensor_map.task import TaskSettings
from sensor_adapters.sensors import SensorSettings
from trainer.interface import Sensor
from trainer.saving import Unsaved

LONGER = 3  # times a channel's longest visit to a value, from which a stay is no visit
BORROWED = micros(60)  # the most patience that another channel's visits earn
FROZEN_FRAMES = 5  # A noisy channel with fine steps does not have one value so often.
SAT_STILL = 20  # frames, from which a visit is a long one
SIGNAL = 32  # readings in a window, from which a flat line is no chance


@dataclass
class _Stuck:
    value: float
    time: int  # of the last frame in which the channel had that value


@dataclass
class StuckChannels:
    """Keeps `_stuck` up to date. A channel stays stuck until it moves: labels given meanwhile say nothing about it.

    What a stay means depends on the predictor, which may change within a block. So `follow` takes a block in parts.
    """

    _stuck: Unsaved[ChannelSet]
    _predictors: Unsaved[Predictors]
    _emit: Unsaved[Callable[[Event], None]]
    _channels: dict[str, dict[str, _Stuck]] = field(default_factory=dict)  # by sensor and channel
    _repeats: dict[str, Repeats] = field(default_factory=dict)
    _version: Unsaved[int] = 0  # of the predictor that the last frame met

    def configure(
        self, task: TaskSettings, sensors: Mapping[str, Sensor], settings: Mapping[str, SensorSettings]
    ) -> None:
        self._running, self._span, self._sensors, self._settings = (
            task.running,
            micros(task.window or 0),
            sensors,
            settings,
        )
        self._stays = Stays(self._predictors.serving)
        self._watched = {
            name: {channel: own for channel, own in each.channels.items() if not own.rests}
            for name, each in settings.items()
            if each.shape is None
        }
        self._repeats = {
            name: each
            for name, each in self._repeats.items()
            if name in self._watched and each.channels == list(settings[name].channel_names)
        }
        for name, own in list(self._channels.items()):
            self._keep(name, {channel: each for channel, each in own.items() if channel in self._watched.get(name, ())})
            self._stuck.put(name, list(self._channels.get(name, ())))

    def _keep(self, name: str, stuck: dict[str, _Stuck]) -> None:
        self._channels = {sensor: own for sensor, own in {**self._channels, name: stuck}.items() if own}

    def scan(self, block: FrameBlock) -> dict[str, Scan]:
        """Begin a block. Returns what `follow` needs: the scans of the sensors that may have something to show."""
        scans = {}
        for name, frames in block.sensors.items():
            if name in self._watched and frames.fresh:
                if name not in self._repeats:
                    self._repeats[name] = Repeats.of(list(self._settings[name].channel_names))
                scan = Scan(self._repeats[name], block.times, frames)
                if self._is_fast(name, frames):
                    scan.step_at((frames.low == frames.high).any(axis=1))
                if name in self._channels or scan.next_place < len(block.times):
                    scans[name] = scan
        return scans

    def follow(self, block: FrameBlock, scans: Mapping[str, Scan], start: int, stop: int, stopped: bool) -> None:
        """Judge these frames of the block, up to the first that has news. A `stopped` machine's channels may rest."""
        if is_relearned := self._version != self._predictors.version:
            self._version, self._stays = self._predictors.version, Stays(self._predictors.serving)
        for name, scan in scans.items():
            if name in self._channels or (stopped and scan.repeats.runs):
                scan.step_from(start)
        while (place := min((scan.next_place for scan in scans.values()), default=stop)) < stop:
            for name, scan in scans.items():
                if scan.next_place == place:
                    self._step(block, place, name, scan, stopped, is_relearned and place == start)
            stop = min(stop, block.next_scheduled)

    def _step(self, block: FrameBlock, place: int, name: str, scan: Scan, stopped: bool, is_relearned: bool) -> None:
        repeats, due = scan.repeats, scan.step()
        is_fast, runs = place >= scan.frames.basis_from and self._is_fast(name, scan.frames), len(repeats.runs)
        if name in self._channels and (back := self._moving_again(name, scan, is_fast, is_relearned)):
            self._keep(name, {channel: each for channel, each in self._channels[name].items() if channel not in back})
            self._schedule(block, place, Event(seconds(scan.time), "channel_back", name, {"channels": back}))
        if stopped:
            channels = repeats.channels
            repeats.runs = {at: run for at, run in repeats.runs.items() if self._shows_running(name, channels[at])}
        known = self._channels.get(name, {})
        found = self._flat_signals(name, scan, place, due) if is_fast and not stopped else {}
        for position in (each for each in due if each in repeats.runs and repeats.channels[each] not in known):
            if self._is_stuck(name, scan, position):
                found[repeats.channels[position]] = repeats.runs[position].value
        if found := {channel: value for channel, value in found.items() if channel not in known}:
            self._keep(name, known | {channel: _Stuck(value, scan.time) for channel, value in found.items()})
            details = {"channels": list(found), "stuck_at": [float(str(np.float32(x))) for x in found.values()]}
            self._schedule(block, place, Event(seconds(scan.time), "channel_missing", name, details))
        is_undecided = any(run.frames is not None for run in repeats.runs.values())
        if is_undecided or len(repeats.runs) < runs or name in self._channels:
            scan.step_from(place + 1)

    def _schedule(self, block: FrameBlock, place: int, event: Event) -> None:
        def announce(sensor: str, channels: list[str]) -> None:
            self._stuck.put(sensor, channels)
            self._emit(event)

        assert event.sensor is not None
        block.schedule(place, partial(announce, event.sensor, list(self._channels.get(event.sensor, ()))))

    def _shows_running(self, name: str, channel: str) -> bool:
        """Whether it is the channel that `task.running` reads."""
        return self._running is not None and f"{self._running.channel}.".startswith(f"{name}.{channel}.")

    def _flat_signals(self, name: str, scan: Scan, place: int, due: list[int]) -> dict[str, float]:
        """The signals that have been flat for some frames, or for a whole window, each with its value."""
        found, frames = {}, scan.frames
        for position in np.flatnonzero(frames.low[scan.row] == frames.high[scan.row]).tolist():
            spread = self._spread_of_signal(name, channel := scan.repeats.channels[position])
            if spread is not None and (position in due or frames.features[place, spread] == 0):
                found[channel] = frames.low.item(scan.row, position)
                scan.repeats.runs.pop(position, None)
        return found

    def _is_stuck(self, name: str, scan: Scan, position: int) -> bool:
        """Judge a run. It is judged again in the next frame, unless it is stuck or no length would make it so."""
        run, channel = scan.repeats.runs[position], scan.repeats.channels[position]
        assert run.frames is not None
        stay, length = self._stay(name, channel, run.value), scan.time - run.since
        if stay.full_scale_after and run.jumped:
            stuck = run.frames >= stay.full_scale_after and length >= self._patience(name, position, run.value)
        elif stay.may_freeze is False or scan.may_sit_still(position, long_visits=0):
            run.frames, stuck = None, False
        else:
            visits = scan.repeats.visits.get(position, {})
            lengths = [visits[value] for value in visits if not self._stay(name, channel, value).at_rest]
            short = [each for each in lengths if each * (run.frames - 1) < SAT_STILL * length]
            if scan.may_sit_still(position, long_visits=len(lengths) - len(short)):
                run.frames = None
                return False
            usual = max([visits.get(run.value, 0), *short])
            stuck = bool(stay.may_freeze) and run.frames >= FROZEN_FRAMES and length >= LONGER * usual
            run.is_visit = not stuck
        run.frames = None if stuck else run.frames
        return stuck

    def _moving_again(self, name: str, scan: Scan, is_fast: bool, is_relearned: bool) -> list[str]:
        """The stuck channels that are so no longer."""
        back = []
        for channel, stuck in self._channels[name].items():
            position, value = scan.repeats.channels.index(channel), stuck.value
            low, high = scan.frames.low.item(scan.row, position), scan.frames.high.item(scan.row, position)
            is_signal = is_fast and self._spread_of_signal(name, channel) is not None
            # A working signal may touch the value in every frame, so there only the one after a flat frame counts.
            stays = scan.was_flat(position, value) or low == high == value if is_signal else value in (low, high)
            if stays or np.isnan(low):
                stuck.time = scan.time
            # Any value but a known limit was a guess, which a model that has since been taught that value overrules.
            is_guess = is_relearned and not (is_signal or is_limit(value, self._watched[name][channel]))
            is_taught = is_guess and self._stay(name, channel, value).is_harmless
            if is_taught or scan.time - stuck.time >= max(self._span, 1):
                back.append(channel)
        return back

    def _is_fast(self, name: str, frames: SensorFrames) -> bool:
        """Whether its windows hold a signal, such as a vibration."""
        basis, settings = frames.basis, self._settings[name]
        return bool(basis and basis.rate * basis.span >= SIGNAL and (settings.features or settings.sample_rate))

    def _spread_of_signal(self, name: str, channel: str) -> int | None:
        """For a fast channel that moves in the labelled frames: the place of a feature that is 0 when it is flat."""
        feature = self._stays.spread_of_signal(f"{name}.{channel}") if channel in self._watched[name] else None
        own = self._sensors[name].features
        return own.index(feature) if feature in own else None

    def _stay(self, name: str, channel: str, value: float) -> Stay:
        if (settings := self._watched[name].get(channel)) is None:
            return HARMLESS
        running = self._running
        shows_a_stop = running is not None and self._shows_running(name, channel) and not running.holds(value)
        return self._stays.judge(f"{name}.{channel}", settings, value, shows_a_stop)

    def _patience(self, name: str, position: int, value: float) -> int:
        """A working device may visit its limit, as a range finder does with nothing in sight, and so may its like."""
        own = self._repeats[name]
        if is_limit(value, self._watched[name][own.channels[position]]):
            return 0
        of_any = max(
            (each.get(value, 0) for repeats in self._repeats.values() for each in repeats.visits.values()), default=0
        )
        visits = own.visits.get(position, {})
        habit = sorted(visits.values())[-LONG_VISITS:][0] if len(visits) >= LONG_VISITS else 0  # of a slow device
        return max(LONGER * max(visits.get(value, 0), habit), min(LONGER * of_any, BORROWED))
