"""Notices a sensor whose readings have left their usual range at a stroke, as they do when its units change."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from trainer.interface import Floats
from trainer.jumps.conversions import outside
from trainer.layout import Bools, Layout, kind_of
from trainer.memory.store import FrameRows, Memory
from trainer.network.vae import Network
from trainer.numerics.scaling import KNOTS
from trainer.saving import Unsaved


@dataclass(frozen=True)
class JumpThresholds:
    settled_frames: int = 200  # to train on, before a sensor's usual range is taken as known
    earliest: int = 32  # frames since a jump before it is judged, after an absence. Also those between two looks
    lasting: int = 64  # the same, with no absence
    latest: int = 160  # and at most
    remembered: int = 320  # frames, for which a sensor's return or jump is kept in mind
    outside_share: float = 0.4  # of the frames since the jump have to be out of the usual range
    inside_share: float = 0.1  # and at most this share of those just before
    rare_share: float = 0.01  # and of all the recent ones
    edge: int = 8  # frames on each side that show a jump to be abrupt
    step_of_shift: float = 0.6  # the step between those is at least this much of the whole shift
    step_of_range: float = 0.25  # and of the usual range


class Jump(NamedTuple):
    sensor: str
    features: list[str]  # that left their range
    start: int  # the frame's number
    back: bool  # a corrected sensor reports as it did at first
    was_away: bool  # the sensor was offline just before
    rows: FrameRows  # the frames around it
    layout: Layout  # of the sensors that were looked at
    table: Floats  # their scaling statistics


@dataclass
class JumpDetector:
    """Says which sensors jumped. Whether that is a fault or a change of units, it cannot know."""

    thresholds: Unsaved[JumpThresholds] = field(default_factory=JumpThresholds)
    back_at: dict[str, int] = field(default_factory=dict)  # frame numbers
    jumped_at: dict[str, int] = field(default_factory=dict)
    checked_at: int = 0

    def returned(self, names: Iterable[str], frame: int) -> None:
        self.back_at = self._remembered(self.back_at, frame) | dict.fromkeys(sorted(names), frame)

    def mute(self, name: str, frame: int) -> None:
        """This sensor's jump stands, and is not to be reported again."""
        self.jumped_at[name] = frame

    def _remembered(self, frames: dict[str, int], now: int) -> dict[str, int]:
        return {name: at for name, at in frames.items() if now - at < self.thresholds.remembered}

    def due(self, frame: int) -> bool:
        return frame - self.checked_at >= self.thresholds.earliest

    def look(
        self, memory: Memory, network: Network, names: Sequence[str], corrected: Mapping[str, tuple[Floats, Floats]]
    ) -> list[Jump]:
        """`corrected` has the gains and offsets that the frames in memory have had applied."""
        limits = self.thresholds
        self.checked_at, self.jumped_at = memory.count, self._remembered(self.jumped_at, memory.count)
        layout = memory.layout.only(network.layout.names.intersection(names))
        table = layout.take(network.scaling.table, network.layout)
        table[np.isnan(table)] = 0
        values = layout.take(memory.since(memory.count - limits.earliest).values, memory.layout)
        low, high = table[[KNOTS, -1]].astype(np.float64)  # their difference may pass float32
        suspect = (outside(values, low, high).mean(axis=0) >= limits.outside_share) & (high > low)
        spans = {n: s for n, s in layout.slices.items() if suspect[s].any() and kind_of(layout.sensors[n]) != "array"}
        if not spans or len(spans) > max(1, len(layout.sensors) // 2):  # if most sensors moved, the world did
            return []
        history, jumps = memory.since(0), []
        rows = history[-2 * limits.latest :]
        for name, span in spans.items():
            columns, usual = memory.layout.slices[name], (low[span], high[span])
            features = [feature for feature, flag in zip(layout.features[span], suspect[span], strict=True) if flag]
            onset = self._onset(rows.values[:, columns], *usual, suspect[span])
            start = memory.count - limits.earliest if onset is None else int(rows.serial[onset])
            if name in corrected and self._is_back(rows.values[:, columns], *usual, *corrected[name]):
                jumps.append(Jump(name, features, start, True, False, rows, layout, table))
            elif onset is not None and name not in self.jumped_at:
                was_away = abs(self.back_at.get(name, -limits.latest) - start) <= limits.edge
                visits = outside(history.values[history.serial < start, columns], *usual).mean(axis=0)
                novel = (visits < limits.rare_share)[suspect[span]].any() or name in corrected
                if was_away or (novel and memory.count - start >= limits.lasting):
                    jumps.append(Jump(name, features, start, False, was_away, rows, layout, table))
        return jumps

    def _is_back(self, values: Floats, low: Floats, high: Floats, gain: Floats, offset: Floats) -> bool:
        """Whether readings that are out of range as corrected are within it as reported."""
        reported = (values[-self.thresholds.earliest :] - offset) / gain
        return bool(outside(reported, low, high).mean(axis=0).max() < self.thresholds.inside_share)

    def _onset(self, values: Floats, low: Floats, high: Floats, suspect: Bools) -> int | None:
        """Where the readings left their range, if they did so abruptly and have stayed out long enough to judge."""
        limits, edge = self.thresholds, self.thresholds.edge
        reported = np.flatnonzero(~np.isnan(values[:, suspect]).any(axis=1))
        values = values[reported][:, suspect].astype(np.float64)
        out = outside(values, low[suspect], high[suspect])
        if len(out) < edge + limits.earliest:
            return None
        onset = int(np.argmax((out.max(axis=1) - limits.outside_share / 2)[::-1].cumsum()[::-1]))
        in_time = limits.earliest <= len(out) - onset <= limits.latest
        if onset < edge or not in_time or out[:onset].mean() > limits.inside_share:
            return None
        before, after = values[max(onset - limits.earliest, 0) : onset], values[onset:]
        step = np.abs(after[:edge, None] - before[-edge:]).mean(axis=(0, 1))
        shift = np.abs(np.median(after, axis=0) - np.median(before, axis=0))
        abrupt = (step > limits.step_of_shift * shift) & (step > limits.step_of_range * (high - low)[suspect])
        return int(reported[onset]) if abrupt.any() else None
