"""Slow change: the channels that have crept away from what was learned, and how fast they go."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from edge_runtime.alarm.comparison import Comparison
from edge_runtime.alarm.novelty import Novelty, successors
from edge_runtime.common.micros import seconds
from edge_runtime.predictor.explanation import Cause, Expected, groups_of
from edge_runtime.records import Event, ShowTime
from edge_runtime.status.alarms import Trend
from edge_runtime.status.snapshot import TrendStatus
from trainer.interface import Sensor
from trainer.layout import Bools
from trainer.novelty.following import Batch
from trainer.novelty.metric import Doubles, Metric
from trainer.saving import Unsaved

BATCHES, PIECES = 8, 12  # batches of frames in a piece, and the pieces that are kept
LEAST_GIVEN = 1  # batch. With less of a feature, a piece says nothing of it.
FEWEST_PIECES = 6  # that show a change to be gradual
TREND = 1.25  # times the change that would be unfamiliar if it came at once
ENDED = 0.5  # of its deviation at the start, under which a trend is over
GRADUAL = 0.5  # the most of a change that may lie within three pieces in a row. With more it is a step.
DAY = 86400.0


@dataclass
class _Trend:
    since: int
    deviation: float  # at that time
    feature: str
    usual: float = 0.0
    change: float = 0.0  # in the feature's unit, as is the next
    per_day: float = 0.0

    def details(self, channel: str) -> Trend:
        usual, change, per_day = (float(f"{each:.4g}") for each in (self.usual, self.change, self.per_day))
        return {
            "channel": channel,
            "feature": self.feature,
            "direction": "up" if self.deviation > 0 else "down",
            "usual": usual,
            "change": change,
            "per_day": per_day,
        }


@dataclass
class Trends:
    """Follows the mean deviation of piece after piece of the frames, familiar or not. Times are microseconds."""

    _emit: Unsaved[Callable[[Event], None]]
    channels: dict[str, _Trend] = field(default_factory=dict)
    _features: list[str] = field(default_factory=list)
    _times: list[int] = field(default_factory=list)  # of the ends of the pieces
    _pieces: Doubles = field(default_factory=lambda: np.zeros((1, 0)))  # The last one is still being summed.
    _given: Doubles = field(default_factory=lambda: np.zeros(0))  # how many batches of each feature that one has
    _batches: int = 0

    def follow(self, time: int, batch: Batch, novelty: Novelty, comparison: Comparison) -> list[Cause] | None:
        """At the end of a piece, it returns the causes of the trends that begin."""
        if novelty.features != self._features:
            self._take(novelty, comparison.sensors)
        self._pieces[-1] += batch.deviation
        self._given, self._batches = self._given + batch.given, (self._batches + 1) % BATCHES
        if self._batches:
            return None
        pieces, self._times, view = self._pieces[-PIECES:], [*self._times[1 - PIECES :], time], novelty.view
        pieces[-1] /= np.where(view.given & (self._given >= LEAST_GIVEN), self._given, np.nan)
        self._pieces, self._given = np.vstack([pieces, np.zeros(len(self._features))]), np.zeros(len(self._features))
        metric, rows, begun = view.rules.lasting, np.vstack([pieces, batch.level]), []
        if view.lasting.sizes(newest := np.nan_to_num(pieces[-1:]))[0] >= TREND:
            for cause in comparison.causes_of(newest[0], metric, 1):
                *own, level = _own_part(rows, metric, cause.rest)[:, cause.column]
                if cause.group.name not in self.channels and _is_slow(np.array(own), level):
                    self.channels[cause.group.name] = _Trend(time, own[-1], self._features[cause.column])
                    begun.append(cause)
        if self.channels:
            rest = view.given & ~np.isin(self._features, [each.feature for each in self.channels.values()])
            self._review(time, pieces, _own_part(pieces, metric, rest), comparison.expected(batch.frame))
        return begun

    def _take(self, novelty: Novelty, sensors: Mapping[str, Sensor]) -> None:
        """For a reference with other features. A successor goes on with its old sensor's trend."""
        self._given = np.abs(novelty.moved(self._given, self._features, 0))
        self._pieces, self._features = novelty.moved(self._pieces, self._features, np.nan), novelty.features
        self._pieces[-1] = np.nan_to_num(self._pieces[-1])
        heirs = {
            old: new for old, new in successors(novelty.twins, sensors.values()).items() if new[0] in self._features
        }
        groups = groups_of(sensors.values(), self._features)
        channels = {self._features[column]: each.name for each in groups for column in each.columns}
        for channel, trend in list(self.channels.items()):
            if trend.feature not in self._features and trend.feature in heirs:
                trend.feature, sign = heirs[trend.feature]
                trend.deviation *= sign
                self.channels[channels[trend.feature]] = self.channels.pop(channel)

    def _review(self, time: int, pieces: Doubles, own: Doubles, expected: Expected) -> None:
        for channel, trend in list(self.channels.items()):
            column = self._features.index(trend.feature) if trend.feature in self._features else None
            if column is not None and (known := ~np.isnan(own[:, column]))[-1]:
                days, spread = (np.array(self._times)[known] - time) / (DAY * 1e6), float(expected.spread[column])
                trend.per_day = float(np.polyfit(days, own[known, column], 1)[0]) * spread if np.ptp(days) else 0.0
                trend.change = float(own[-1, column]) * spread
                trend.usual = float(expected.usual[column]) + float(pieces[-1, column]) * spread - trend.change
            if trend.since == time:
                self._emit(Event(seconds(time), "trend_started", details=trend.details(channel)))
            elif column is None or own[-1, column] / trend.deviation < ENDED:
                self._end(time, channel)

    def _end(self, time: int, channel: str) -> None:
        self._emit(Event(seconds(time), "trend_ended", details=self.channels.pop(channel).details(channel)))

    def forget(self, time: int) -> None:
        for channel in list(self.channels):
            self._end(time, channel)
        self._times, self._pieces, self._batches = [], np.zeros((1, len(self._features))), 0
        self._given = np.zeros(len(self._features))

    def present(self) -> list[Trend]:
        return [each.details(name) for name, each in self.channels.items()]

    def listed(self, show: ShowTime) -> list[TrendStatus]:
        return [{**each.details(name), "since": show(seconds(each.since))} for name, each in self.channels.items()]


def _own_part(deviations: Doubles, metric: Metric, rest: Bools) -> Doubles:
    """What the features of the `rest` do not account for."""
    return deviations - metric.over(rest).implied(np.nan_to_num(deviations), metric)


def _is_slow(pieces: Doubles, level: float) -> bool:
    """Whether the slow level has followed it, or most of it has come little by little."""
    if np.isnan(pieces[-1]):
        return False
    pieces = pieces[~np.isnan(pieces)]
    if level * pieces[-1] >= pieces[-1] ** 2 / 2:
        return True
    if len(pieces) < FEWEST_PIECES or (change := pieces[-1] - pieces[0]) * pieces[-1] < pieces[-1] ** 2 / 2:
        return False
    return bool(np.abs(pieces[2:] - pieces[:-2]).max() <= GRADUAL * abs(change))
