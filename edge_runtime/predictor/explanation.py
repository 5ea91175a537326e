"""Which channels make a deviation large, and what they should have read."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from edge_runtime.records import Standing
from trainer.channels import channels_of
from trainer.interface import Floats, Sensor
from trainer.layout import Bools
from trainer.novelty.metric import Doubles, Metric
from trainer.novelty.rules import Rules

MOST_TRIED = 12  # channels. A deviation that more of them share is explained by the furthest.
MOST_NAMED, LEAST_SHARE = 3, 0.25  # channels, and what each has of the first one's deviation


class Group(NamedTuple):
    """The features of one channel, as places in a reference."""

    sensor: str
    channel: str
    columns: list[int]
    plain: list[int]  # those of them that people know best: its level and its spread

    @property
    def name(self) -> str:
        return f"{self.sensor}.{self.channel}"


class Cause(NamedTuple):
    """A channel that stands out."""

    group: Group
    column: int  # of the feature that shows it best
    size: float
    rest: Bools  # the features of the channels that do not stand out
    implied: float  # the deviation of this feature which those account for
    noise: float  # and the share of its spread that they leave
    peers: list[int]  # the features that read the same quantity, if they agree with each other and not with this one


class Expected(NamedTuple):
    """What a reference says of one frame."""

    features: Sequence[str]
    values: Floats
    usual: Floats
    spread: Floats

    def value(self, cause: Cause) -> float:
        return float(self.usual[cause.column]) + cause.implied * float(self.spread[cause.column])

    def standing(self, cause: Cause) -> Standing:
        usual, value = (float(f"{each:.5g}") for each in (self.value(cause), self.values[cause.column]))
        return {"feature": self.features[cause.column], "usual": usual, "value": value}


def groups_of(sensors: Iterable[Sensor], features: Sequence[str]) -> list[Group]:
    places, groups = {name: place for place, name in enumerate(features)}, []
    for sensor in sensors:
        for channel in channels_of(sensor):
            own = {
                column: places[sensor.features[column]]
                for column in channel.columns
                if sensor.features[column] in places
            }
            plain = [own[column] for column in (channel.level, channel.spread) if column in own]
            groups.append(Group(sensor.name, channel.name, list(own.values()), plain))
    return groups


def causes(
    deviation: Doubles, given: Bools, metric: Metric, rules: Rules, groups: Sequence[Group], limit: float
) -> list[Cause]:
    """The fewest channels without which the size of the deviation is under the limit, the largest first."""
    groups = [each for each in groups if given[each.columns].any()]
    apart = _smallest_set(deviation, given, metric, groups, limit)
    rest = _without(given, groups if apart is None else apart)
    implied = metric.over(rest).implied(deviation, metric)
    sizes = np.abs(deviation - implied) * given * metric.weight / np.sqrt(1 + np.square(metric.loadings).sum(axis=1))
    named = groups if apart is None else apart
    lengths = [float(np.linalg.norm(sizes[each.columns])) for each in named]
    is_one_sensor, found = len({each.sensor for each in named}) == 1 and apart is not None, []
    for size, group in sorted(zip(lengths, named, strict=True), key=lambda each: -each[0])[:MOST_NAMED]:
        if size >= LEAST_SHARE * max(lengths):
            column = max(group.columns, key=lambda place: sizes[place] * (2 if place in group.plain else 1))
            gauge = metric.over(rest | (np.arange(len(rest)) == column))
            noise = min(1 / float(gauge.own[column] * metric.weight[column]), 1)
            agreeing = ([place for place in each if rest[place]] for each in rules.peers if column in each)
            peers = next((each for each in agreeing if len(each) > 1 and is_one_sensor), [])
            found.append(Cause(group, column, size, rest, float(implied[column]), noise, peers))
    return found


def _without(given: Bools, groups: Iterable[Group]) -> Bools:
    rest = given.copy()
    rest[[column for each in groups for column in each.columns]] = False
    return rest


def _smallest_set(
    deviation: Doubles, given: Bools, metric: Metric, groups: Sequence[Group], limit: float
) -> list[Group] | None:
    """Takes out the channel that the others explain least, until the rest is familiar. None if that takes too many."""

    def is_familiar(apart: list[Group]) -> bool:
        return bool(apart) and metric.over(_without(given, apart)).sizes(deviation[None])[0] < limit

    apart: list[Group] = []
    while not is_familiar(apart):
        if len(apart) >= min(MOST_TRIED, len(groups)):
            return None
        gauge = metric.over(rest := _without(given, apart))
        own = np.where(rest, np.abs(gauge.unexplained(deviation)) / gauge.own, -1)
        apart.append(max(groups, key=lambda each: own[each.columns].max()))
    # A healthy channel looks wrong at first, if two that it follows are wrong together.
    for group in list(apart):
        if is_familiar(fewer := [each for each in apart if each is not group]):
            apart = fewer
    return apart
