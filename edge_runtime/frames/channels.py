"""The three watches on a machine's channels, and the frames that they let through. Times are microseconds."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from edge_runtime.frames.block import FrameBlock
from edge_runtime.frames.freshness import Freshness
from edge_runtime.frames.missing_channels import MissingChannels
from edge_runtime.frames.silent_channels import SilentChannels
from edge_runtime.frames.stuck_channels import StuckChannels
from edge_runtime.predictor import Predictors
from edge_runtime.records import Event
from edge_runtime.sensor_map import SensorMap
from trainer.interface import Features, Sensor
from trainer.saving import Unsaved


@dataclass
class Channels:
    """Watches for channels that are silent or stuck, and for sensors that are overdue."""

    missing: Unsaved[MissingChannels]
    silent: SilentChannels
    stuck: StuckChannels
    freshness: Freshness

    @classmethod
    def of(cls, predictors: Predictors, emit: Callable[[Event], None]) -> Channels:
        missing = MissingChannels()
        return cls(
            missing, SilentChannels(missing.silent, emit), StuckChannels(missing.stuck, predictors, emit), Freshness()
        )

    def configure(self, sensor_map: SensorMap, sensors: Mapping[str, Sensor], has_healthy_class: bool) -> None:
        settings = {name: each for name in sensors if (each := sensor_map.sensor(name))}
        for channels in (self.missing.silent, self.missing.stuck):
            channels.configure(sensors, {name: each.channel_names for name, each in settings.items()})
        self.silent.configure(settings)
        self.stuck.configure(sensor_map.task, sensors, settings)
        self.freshness.configure(sensors, settings, has_healthy_class, sensor_map.task.window is not None)

    def pause(self, sensor: str | None = None) -> None:
        """The sensor is dead, or with None all frames have stopped. That time is no gap in its readings."""
        self.silent.pause(sensor)
        self.freshness.forget(sensor)


class ScreenedBlock:
    """A block's features without the channels that are missing. They hold until something is scheduled in it."""

    reported: Features  # without the silent channels
    trusted: Features  # without the stuck ones too
    live: Features  # the same with empty windows filled in, and without the sensors that are overdue

    def __init__(self, block: FrameBlock, channels: Channels) -> None:
        self._block, self._channels = block, channels
        channels.silent.follow(block)
        self._current, self._scans = channels.freshness.live(block), channels.stuck.scan(block)
        self._hide()

    def reach(self, place: int) -> None:
        """Let all take effect that this frame, or one before it, has shown."""
        if self._block.next_scheduled <= place:
            self._block.reach(place)
            self._hide()

    def search(self, start: int, stop: int, stopped: bool) -> None:
        """Look for stuck channels in these frames. What it finds is scheduled in the block."""
        self._channels.stuck.follow(self._block, self._scans, start, stop, stopped)

    def _hide(self) -> None:
        silent, stuck = self._channels.missing.silent, self._channels.missing.stuck
        self.reported = silent.hide({name: frames.features for name, frames in self._block.sensors.items()})
        self.trusted, self.live = stuck.hide(self.reported), stuck.hide(silent.hide(self._current))
