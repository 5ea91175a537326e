"""What the other machine's sensors, channels and classes are called on this one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from edge_runtime.recording import Entry, Mark
from edge_runtime.sensor_map import SensorMap
from sensor_adapters.errors import InputError, suggest
from sensor_adapters.readings import Availability, Batch, Block, Reading


class Pairing(NamedTuple):
    """Each from their name to ours. What is not listed has the same name on both."""

    names: Mapping[str, str] = {}  # of sensors, and of channels as SENSOR.CHANNEL
    classes: Mapping[str, str] = {}

    @classmethod
    def parsed(cls, names: Sequence[str], classes: Sequence[str]) -> Pairing:
        """
        >>> Pairing.parsed(["vib2=vib"], []).feature("vib2.x.mean")
        'vib.x.mean'
        """
        return cls(_pairs("--pair", names), _pairs("--class", classes))

    def check(self, sensors: Sequence[str], sensor_map: SensorMap) -> None:
        known = [*sensors, *(f"{name}.{channel}" for name in sensors for channel in _channels(name, sensor_map))]
        for ours in self.names.values():
            if ours not in known:
                raise InputError(f"--pair THEIRS=OURS: this machine has no {ours!r}; {suggest(ours, known)}")
        if len(set(self.names.values())) < len(self.names):
            raise InputError("--pair gives one of this machine's names to two of the other's")

    def feature(self, name: str) -> str:
        starts = (theirs for theirs in self.names if f"{name}.".startswith(f"{theirs}."))
        theirs = max(starts, key=len, default=None)
        return name if theirs is None else self.names[theirs] + name.removeprefix(theirs)

    def features(self, names: Sequence[str]) -> list[str]:
        """A name that is given to another feature is no longer that of the one that had it."""
        taken = {self.feature(name) for name in names if self.feature(name) != name}
        return [
            f"{name} (not paired)" if name in taken and self.feature(name) == name else self.feature(name)
            for name in names
        ]

    def split(self, sensor_map: SensorMap) -> tuple[Pairing, Pairing]:
        """The pairs that lead to a sensor of this map, and the rest, as where it is the other machine's map."""
        names = {theirs: ours for theirs, ours in self.names.items() if sensor_map.sensor(ours.partition(".")[0])}
        return Pairing(names), Pairing({theirs: ours for theirs, ours in self.names.items() if theirs not in names})

    def columns(self, sensor_map: SensorMap) -> dict[str, str]:
        """As `log.columns` has them."""
        of_sensors = {
            f"{theirs}.{channel}": f"{ours}.{channel}"
            for theirs, ours in self.names.items()
            for channel in _channels(ours, sensor_map)
        }
        of_channels = {theirs: ours for theirs, ours in self.names.items() if not sensor_map.sensor(ours)}
        return {theirs: ours for theirs, ours in of_sensors.items() if ours not in of_channels.values()} | of_channels

    def entries(self, recording: Iterable[Batch | Entry]) -> Iterator[Batch | Entry]:
        for each in recording:
            if isinstance(each, Reading):
                names = self._channels(each.sensor, each.values)
                values = dict(zip(names, each.values.values(), strict=True))
                yield each._replace(sensor=self._sensor(each.sensor), values=values)
            elif isinstance(each, Block):
                yield each._replace(
                    sensor=self._sensor(each.sensor), channels=self._channels(each.sensor, each.channels)
                )
            elif isinstance(each, Availability):
                yield each._replace(sensor=self._sensor(each.sensor))
            else:
                yield each._replace(sensors=tuple(map(self._sensor, each.sensors))) if isinstance(each, Mark) else each

    def _sensor(self, name: str) -> str:
        by_channel = (ours.partition(".")[0] for theirs, ours in self.names.items() if theirs.startswith(f"{name}."))
        return self.names.get(name) or next(by_channel, name)

    def _channels(self, sensor: str, channels: Iterable[str]) -> tuple[str, ...]:
        return tuple(self.feature(f"{sensor}.{channel}").partition(".")[2] for channel in channels)


def _channels(sensor: str, sensor_map: SensorMap) -> Sequence[str]:
    return settings.channel_names if (settings := sensor_map.sensor(sensor)) else ()


def _pairs(option: str, given: Sequence[str]) -> dict[str, str]:
    pairs = {theirs: ours for theirs, _, ours in (each.partition("=") for each in given)}
    if not all([*pairs, *pairs.values()]) or len(pairs) < len(set(given)):
        raise InputError(f"{option} takes THEIRS=OURS, once for each of their names")
    return pairs
