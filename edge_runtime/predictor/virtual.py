"""Virtual sensors: what dead sensors would have read, reconstructed from the live ones."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from edge_runtime.predictor.providers import first_line
from edge_runtime.predictor.session import Session
from edge_runtime.records import Estimate
from sensor_adapters.rejects import Rejects
from trainer.interface import Features, Sensor
from trainer.saving import Unsaved


@dataclass
class VirtualSensors:
    """Keeps the learner's newest model of them, and loads it only when estimates are asked for."""

    _rejects: Unsaved[Rejects]
    _model: bytes = b""
    _sensors: Unsaved[Mapping[str, Sensor]] = field(default_factory=dict)
    _session: Unsaved[Session | None] = None
    #: The position, name and error of each estimate, by sensor.
    _outputs: Unsaved[dict[str, list[tuple[int, str, float]]]] = field(default_factory=dict)

    def configure(self, sensors: Mapping[str, Sensor]) -> None:
        self._sensors, self._session = sensors, None

    def take(self, model: bytes) -> None:
        self._model, self._session = model, None

    def estimates(self, time: float, features: Features, place: int) -> Iterator[Estimate]:
        """For the sensors that the model covers, and that the frame at this place in a block lacks."""
        if not self._model:
            return
        try:
            session = self._session or self._load()
            absent = [sensor for sensor in self._outputs if sensor not in features]
            outputs = (
                session.run_frames({name: each[place : place + 1] for name, each in features.items()})
                if absent
                else None
            )
        except Exception as error:
            self._rejects.add("virtual sensors", "estimator refused", first_line(error))
            self.take(b"")
            return
        if outputs is None:
            return
        [row] = outputs["estimates"]
        for sensor in absent:
            usable = [output for output in self._outputs[sensor] if math.isfinite(row[output[0]] + output[2])]
            if usable:
                values = {name: _rounded(row[position]) for position, name, _ in usable}
                yield Estimate(time, sensor, values, {name: error for _, name, error in usable})

    def _load(self) -> Session:
        session = Session(self._model, "cpu", ["estimates"])
        session.bind(self._sensors)
        owners = {feature: sensor.name for sensor in self._sensors.values() for feature in sensor.features}
        self._outputs = {}
        outputs = zip(session.metadata("estimates"), session.metadata("errors"), strict=True)
        for position, (feature, error) in enumerate(outputs):
            if owner := owners.get(feature):
                self._outputs.setdefault(owner, []).append(
                    (position, feature.removeprefix(f"{owner}."), _rounded(error))
                )
        self._session = session
        return session


def _rounded(value: float) -> float:
    return float(f"{value:.7g}")
