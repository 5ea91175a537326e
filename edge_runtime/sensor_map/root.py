"""The whole map, and the checks that span its sections."""

from __future__ import annotations

from typing import Literal

from pydantic import Field, field_validator, model_validator

from edge_runtime.sensor_map.dashboard import DashboardSettings
from edge_runtime.sensor_map.learner import LearnerSettings
from edge_runtime.sensor_map.outputs import OutputSettings
from edge_runtime.sensor_map.service import ServiceSettings
from edge_runtime.sensor_map.task import TaskSettings
from sensor_adapters.errors import suggest
from sensor_adapters.logs.options import LogOptions
from sensor_adapters.sensors import ENROLLED_MARK, LabelSettings, SensorSettings
from sensor_adapters.settings import BadKey, Settings
from sensor_adapters.sources.settings import MqttSettings, SourceSettings
from sensor_adapters.value_types import Name
from sensor_adapters.wiring import check_wiring, find_source


class SensorMap(Settings):
    """A task, its sensors and its outputs."""

    version: Literal[1] = 1
    """The version of this format."""
    extends: str | None = None
    """Another map, from which this one takes all that it does not say itself. See [Several machines](site.md)."""
    task: TaskSettings
    """What is predicted, and how often."""
    learner: LearnerSettings = Field(default_factory=LearnerSettings)
    """The method, and the hardware that it runs on."""
    sources: dict[Name, SourceSettings] = Field(default_factory=dict)
    """Ports, brokers and buses, by name. Replay needs none."""
    sensors: dict[Name, SensorSettings] = Field(min_length=1)
    """Every sensor that may appear, by name. Being listed does not make one online."""
    labels: LabelSettings | None = None
    """Where labels arrive."""
    outputs: tuple[OutputSettings, ...] = ()
    """Where predictions and events go."""
    log: LogOptions = Field(default_factory=lambda: LogOptions.model_validate({}))
    """How to read a log, where that is not recognised."""
    service: ServiceSettings = Field(default_factory=ServiceSettings)
    """How `run` looks after itself."""
    dashboard: DashboardSettings = Field(default_factory=DashboardSettings)
    """The web page of a running gateway."""

    @field_validator("version", mode="before")
    @classmethod
    def _known_version(cls, version: object) -> int:
        if str(version) not in ("1", "1.0"):
            raise ValueError(f"this release reads version 1, not {version!s:.20}")
        return 1

    @model_validator(mode="after")
    def _check_references(self) -> SensorMap:
        check_wiring(self.sources, self.sensors, self.labels)
        for index, output in enumerate(self.outputs):
            source = find_source(self.sources, getattr(output, "source", None), "outputs", index)
            if source is not None and not isinstance(source, MqttSettings):
                raise BadKey(("outputs", index, "source"), f"needs an MQTT source, not a {source.type} one")
        owners: dict[str, str] = {}
        for name, sensor in self.sensors.items():
            if isinstance(sensor.features, tuple) and self.task.window is None:
                raise BadKey(("sensors", name, "features"), "extractors summarise a window, so set task.window")
            for column in (f"{name}.{channel}" for channel in sensor.channel_names):
                if owners.setdefault(column, name) != name:
                    raise BadKey(("sensors", name), f"{column} is also a channel of {owners[column]}")
        rules = {("running",): self.task.running} | {("limits", n): each for n, each in enumerate(self.task.limits)}
        for key, rule in rules.items():
            if rule and not self._may_make(rule.channel):
                raise BadKey(("task", *key, "channel"), f"there is no {rule.channel}; {suggest(rule.channel, owners)}")
        for index, name in enumerate(self.task.context):
            if not self._may_make(name):
                raise BadKey(("task", "context", index), f"there is no {name}; {suggest(name, owners)}")
        if self.task.context and set(self.task.context) >= set(owners):
            raise BadKey(("task", "context"), "it has every channel, so none would be watched")
        return self

    def _may_make(self, feature: str) -> bool:
        """Only the pipeline knows the names of a window's features."""
        for cut in (place for place, letter in enumerate(feature) if letter == "."):
            if sensor := self.sensor(feature[:cut]):
                rest = feature[cut + 1 :]
                return rest in sensor.channel_names or ("." in rest and self.task.window is not None)
        return False

    def sensor(self, name: str) -> SensorSettings | None:
        """The settings of a listed or enrolled sensor. The wildcard that enrols is itself no sensor."""
        if listed := self.sensors.get(name):
            return None if listed.enrol else listed
        wildcard = self.sensors.get(name.rpartition(ENROLLED_MARK)[0])
        return wildcard if wildcard and wildcard.enrol else None
