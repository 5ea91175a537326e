"""The known conversions that are applied to sensors' readings, before anything learns from them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trainer.channels import Conversion, by_channel, by_feature, channels_of
from trainer.interface import Features, Floats, Notice
from trainer.jumps.conversions import is_known
from trainer.jumps.detector import Jump
from trainer.jumps.explanation import explain
from trainer.layout import Layout
from trainer.memory.store import Memory


def _notice(sensor: str, features: list[str], conversions: Mapping[str, Conversion], **more: Any) -> Notice:
    channels = {name: {"scale": gain, "offset": offset} for name, (gain, offset) in conversions.items()}
    details = {"features": features, "corrected": False, "changes": {}, "channels": channels}
    return Notice("sensor_changed", sensor, details | more)


@dataclass
class Corrections:
    """Undoes jumps, in the frames to come and in those that the memory has kept since."""

    affine: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # sensor to feature to gain and offset
    began: dict[str, int] = field(default_factory=dict)  # for each sensor, the first frame that was corrected

    def answer(self, jump: Jump, memory: Memory, allowed: bool) -> Notice:
        """Report the jump, and correct it if that is allowed and certain. A jump back ends the correction."""
        name = jump.sensor
        if jump.back:
            changes = {feature: {"gain": 1.0, "offset": 0.0} for feature in self.affine[name]}
            self._drop(name, memory, jump.start)
            return _notice(name, jump.features, {}, corrected=True, changes=changes)
        if name in self.affine:  # a unit does not change twice
            return _notice(name, jump.features, {})
        conversions, certain = explain(jump, memory)
        if not (allowed and certain):
            return _notice(name, jump.features, conversions)
        sensor = memory.layout.sensors[name]
        gain, offset = by_feature(channels_of(sensor), conversions)
        memory.rewrite(name, jump.start, gain, offset)
        pairs = zip(sensor.features, np.column_stack([gain, offset]).tolist(), strict=True)
        self.affine[name] = {feature: pair for feature, pair in pairs if pair != [1, 0]}
        self.began[name] = jump.start
        changes = {feature: {"gain": g, "offset": o} for feature, (g, o) in self.affine[name].items()}
        return _notice(name, jump.features, conversions, corrected=True, changes=changes)

    def take_back(self, memory: Memory, allowed: bool) -> list[Notice]:
        """End the saved corrections, unless they are allowed and are known conversions."""
        notices = []
        for name, own in list(self.affine.items()):
            if allowed and all(is_known(*pair) for pair in own.values()):
                continue
            affine = self.of(memory.layout.only([name]))
            conversions = by_channel(channels_of(memory.layout.sensors[name]), *affine) if affine else {}
            notices.append(_notice(name, list(own), conversions, taken_back=True))
            self._drop(name, memory, self.began[name])
        return notices

    def _drop(self, name: str, memory: Memory, start: int) -> None:
        if affine := self.of(memory.layout.only([name])):
            memory.rewrite(name, start, 1 / affine[0], -affine[1] / affine[0])
        del self.affine[name], self.began[name]

    def by_sensor(self, layout: Layout) -> dict[str, tuple[Floats, Floats]]:
        return {name: pair for name in self.affine if (pair := self.of(layout.only([name])))}

    def of(self, layout: Layout) -> tuple[Floats, Floats] | None:
        """The gain and offset of each of the layout's features, or None if they are all as reported."""
        own = {f: pair for name in layout.names.intersection(self.affine) for f, pair in self.affine[name].items()}
        if not own:
            return None
        gain, offset = np.array([own.get(feature, [1, 0]) for feature in layout.features], dtype=np.float32).T
        return gain.copy(), offset.copy()

    def applied(self, features: Features, layout: Layout) -> Features:
        if not self.affine:
            return features
        result = dict(features)
        for name in layout.names.intersection(self.affine, features):
            gain, offset = np.array([self.affine[name].get(f, [1, 0]) for f in layout.sensors[name].features]).T
            result[name] = (features[name] * gain + offset).astype(np.float32)
        return result
