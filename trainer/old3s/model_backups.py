"""Copies of the model from before a declaration took away something that it reads, in case that was a mistake."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from trainer.old3s.model import SavedModel
from trainer.old3s.sensor_roles import SensorRoles

MOST_BACKUPS = 3


@dataclass
class Backup:
    model: SavedModel
    awaits: list[str]  # features
    since: int  # a frame's number
    generation: int
    present: list[str]  # sensors


@dataclass
class ModelBackups:
    """The last few backups. Kept frames could train a new network, but would not restore its teacher or calibration."""

    kept: list[Backup] = field(default_factory=list)  # oldest first

    def add(self, model: SavedModel, awaits: Collection[str], frame: int, roles: SensorRoles) -> None:
        """After several mistakes in a row, the model from before the first is the one worth having."""
        if not any(set(awaits) <= set(each.awaits) for each in self.kept):
            backup = Backup(model, sorted(awaits), frame, roles.generation, [*roles.present])
            self.kept = [*self.kept[: MOST_BACKUPS - 1], backup]

    def take(self, features: Collection[str]) -> Backup | None:
        """The earliest one whose features are all back. The later ones are dropped, as they were made without those."""
        for place, backup in enumerate(self.kept):
            if set(backup.awaits).issubset(features):
                del self.kept[place:]
                return backup
        return None

    def follow(self, generation: int) -> None:
        """After a handover the earlier models are out of date."""
        self.kept = [each for each in self.kept if each.generation == generation]

    @property
    def sensors(self) -> frozenset[str]:
        read = (sensor.name for each in self.kept for sensor in each.model.network.sensors)
        return frozenset(read).union(*(each.present for each in self.kept))
