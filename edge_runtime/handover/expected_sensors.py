"""The sensors whose absence is a loss. A handover ends that only for those that it has made up for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from edge_runtime.readings.liveness import Liveness
from edge_runtime.records import Event, iso_time
from trainer.interface import Handover, Sensor
from trainer.saving import Unsaved


@dataclass
class ExpectedSensors:
    _liveness: Unsaved[Liveness]
    names: set[str] = field(default_factory=set)  # whether they are in the map or not
    kept: set[str] = field(default_factory=set)  # the old sensors that the last handover has not made up for
    #: The old sensors that it has made up for, each with the sensors that took over.
    _released: dict[str, list[str]] = field(default_factory=dict)

    @property
    def prefixes(self) -> tuple[str, ...]:
        """How the names of their features begin."""
        return tuple(f"{name}." for name in self.names)

    def follow(self, event: Event) -> None:
        if event.event in ("sensor_online", "sensor_back") and event.sensor:
            self.names.add(event.sensor)
        elif event.event == "overlap_abandoned":
            self.names -= set(event.details["newcomers"])
        elif event.event == "sensor_dead" and event.sensor:
            self.names -= self._retired([event.sensor]) - self.kept

    def hand_over(
        self, joined: list[str], evidence: Handover | None, sensors: Mapping[str, Sensor], knows_faults: bool
    ) -> set[str]:
        """At a change of generation. Returns the retired sensors, if the newcomers are to do the work of any."""
        self.kept, ready = set(evidence.get("keep", ())) if evidence else set(), evidence and evidence["ready"]
        self._released = dict.fromkeys(sorted(self.names - {*joined, *self.kept}), joined) if ready else {}
        if not (knows_faults or ready):
            # With no fault to try, only the map can say that a sensor of another kind watches the same thing.
            successors = [sensors[name] for name in joined if name in sensors]
            named = {each.replaces for each in successors if _differ(each, sensors.get(each.replaces or ""))}
            self.kept = self.names - {*joined, *named}
        retired = self._retired(self.names)
        self.names -= retired - self.kept
        return retired if retired - self.kept or not knows_faults else set()

    def is_released(self, sensor: str) -> bool:
        """Whether a sensor was safe to unplug at the last handover, and those that took over are online."""
        return sensor in self._released and set(self._released[sensor]) <= set(self._liveness.online)

    def _retired(self, sensors: Iterable[str]) -> set[str]:
        return {name for name in sensors if self._liveness.sensor_status(name, iso_time)["role"] in ("retired", None)}


def _differ(new: Sensor, old: Sensor | None) -> bool:
    """Whether they have other features."""
    return old is None or {x.removeprefix(new.name) for x in new.features} != {
        x.removeprefix(old.name) for x in old.features
    }
