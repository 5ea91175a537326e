"""The state of each channel: live, silent or stuck. A silent or a stuck one is missing, and is taken out of frames."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from edge_runtime.readings.derived import channel_of
from trainer.interface import Features, Sensor
from trainer.layout import Bools


class ChannelSet:
    """Some channels, and the features that are made from them."""

    def __init__(self) -> None:
        self.channels: dict[str, Sequence[str]] = {}  # by sensor
        self.features: frozenset[str] = frozenset()
        self._masks: dict[str, Bools] = {}

    def configure(self, sensors: Mapping[str, Sensor], channel_names: Mapping[str, Collection[str]]) -> None:
        """It begins empty."""
        self._sensors, self._channel_names = sensors, channel_names
        self.channels, self.features, self._masks = {}, frozenset(), {}

    def put(self, sensor: str, channels: Sequence[str]) -> None:
        """Just these of the sensor's channels are in the set from now on."""
        self.channels = {name: own for name, own in {**self.channels, sensor: channels}.items() if own}
        self._masks = {name: self._mask(name) for name in self.channels if name in self._sensors}
        names = (np.array(self._sensors[name].features)[mask].tolist() for name, mask in self._masks.items())
        self.features = frozenset().union(*names)

    def _mask(self, sensor: str) -> Bools:
        """A magnitude is named after its first axis, but is made from all three."""
        chosen, every = self.channels[sensor], set(self._channel_names[sensor])
        features = (each.removeprefix(f"{sensor}.") for each in self._sensors[sensor].features)
        return np.array(
            [
                channel_of(each, every) in chosen or (".magnitude_" in each and any(f"_{x}_" in each for x in chosen))
                for each in features
            ]
        )

    def hide(self, features: Features) -> Features:
        """With NaN in place of the set's features."""
        masks = [(name, mask) for name, mask in self._masks.items() if name in features]
        hidden = {name: np.where(mask, np.float32("nan"), features[name]) for name, mask in masks}
        return {**features, **hidden} if hidden else features


class MissingChannels:
    """The channels that are missing in the frame that is being answered."""

    def __init__(self) -> None:
        self.silent, self.stuck = ChannelSet(), ChannelSet()

    @property
    def features(self) -> frozenset[str]:
        return self.silent.features | self.stuck.features

    def of(self, sensors: Collection[str]) -> dict[str, list[str]]:
        """The missing channels of each of these sensors that has any."""
        silent, stuck = self.silent.channels, self.stuck.channels
        names = (name for name in {**silent, **stuck} if name in sensors)
        return {name: list(dict.fromkeys([*silent.get(name, ()), *stuck.get(name, ())])) for name in names}
