"""Features that are added to a known sensor are learned like a new sensor beside it.

The earlier frames lack them. As plain columns, their presence would stand for the classes that were labelled since.
As a sensor of their own, the earlier features teach them, and go on deciding the classes that they have not met.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from trainer.interface import Features, Frame, Sensor
from trainer.layout import Ints, Layout
from trainer.saving import Unsaved

_MARK = "\x1f"  # between a sensor's name and the number of an addition. No map can have it in a name.


def whole(name: str) -> str:
    """The declared sensor that this is, or is an addition to."""
    return name.partition(_MARK)[0]


def wholes(names: Iterable[str]) -> list[str]:
    return sorted(set(map(whole, names)))


@dataclass
class Additions:
    """The features that were added to each sensor, and the parts that this divides it into."""

    additions: dict[str, list[list[str]]] = field(default_factory=dict)  # by sensor
    #: For each sensor that has any, the places of each part's features in a frame.
    _parts: Unsaved[dict[str, dict[str, Ints]]] = field(default_factory=dict)

    def declare(self, sensors: Sequence[Sensor], learned: Layout, returning: Collection[str]) -> list[Sensor]:
        """The sensors in parts. `learned` is what a model reads, and `returning` features were only out of the map."""
        self._parts, parts = {}, []
        for sensor in sensors:
            own = self.additions.get(sensor.name, [])
            known = set(learned.sensors[sensor.name].features) if sensor.name in learned.names else set()
            if known and known <= set(sensor.features) and sensor.shape is None:
                known = known.union(returning, *own)
                if added := [feature for feature in sensor.features if feature not in known]:
                    own = self.additions[sensor.name] = [*own, added]
            parts += self._divide(sensor, own) if own else [sensor]
        return parts

    def _divide(self, sensor: Sensor, additions: list[list[str]]) -> list[Sensor]:
        owners = {name: f"{sensor.name}{_MARK}{n}" for n, added in enumerate(additions, 1) for name in added}
        places: dict[str, list[int]] = {}
        for place, feature in enumerate(sensor.features):
            places.setdefault(owners.get(feature, sensor.name), []).append(place)
        self._parts[sensor.name] = {name: np.array(own) for name, own in places.items()}
        return [
            replace(sensor, name=name, features=tuple(sensor.features[i] for i in own)) for name, own in places.items()
        ]

    @property
    def divides(self) -> bool:
        return bool(self._parts)

    def features(self, features: Features) -> Features:
        if not self._parts:
            return features
        divided = {name: values for name, values in features.items() if name not in self._parts}
        for name in self._parts.keys() & features.keys():
            divided |= {part: features[name][places] for part, places in self._parts[name].items()}
        return divided

    def frame(self, frame: Frame) -> Frame:
        if not self._parts:
            return frame
        newcomers = frozenset(part for name in frame.newcomers for part in self._parts.get(name, [name]))
        return frame._replace(features=self.features(frame.features), newcomers=newcomers)
