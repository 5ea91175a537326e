"""Channels that disagree with others which read the same quantity, and which agree with each other."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from edge_runtime.common.micros import seconds
from edge_runtime.predictor.explanation import Cause, Expected
from edge_runtime.records import Event
from edge_runtime.status.snapshot import Suspect
from trainer.novelty.following import View
from trainer.novelty.metric import Doubles
from trainer.saving import Unsaved

AGREES = 0.5  # of the alarm level, under which the channels agree again


@dataclass
class Suspects:
    """Each is announced once, and is listed until the channels agree again, or it is gone."""

    _emit: Unsaved[Callable[[Event], None]]
    channels: dict[str, Suspect] = field(default_factory=dict)

    def note(self, time: int, causes: Iterable[Cause], expected: Expected) -> None:
        for cause in (each for each in causes if each.peers and each.group.name not in self.channels):
            peers = [expected.features[each] for each in cause.peers]
            suspect: Suspect = {"channel": cause.group.name, **expected.standing(cause), "peers": peers}
            self.channels[cause.group.name] = suspect
            self._emit(Event(seconds(time), "sensor_suspect", cause.group.sensor, suspect))

    def review(self, deviation: Doubles, view: View, drifting: Collection[str]) -> None:
        """After a batch of frames with this mean deviation."""
        if self.channels and view.lasting.sizes(deviation[None])[0] < AGREES:
            self.channels = {name: each for name, each in self.channels.items() if name in drifting}
