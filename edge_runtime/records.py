"""What the pipeline gives out."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timezone
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

Phase = Literal["steady", "overlap", "degraded"]
UNKNOWN = "unknown"


def iso_time(time: float) -> str:
    """Unix seconds as ISO 8601 in UTC, with a fraction only where there is one."""
    return datetime.fromtimestamp(time, timezone.utc).isoformat().replace("+00:00", "Z")


class Prediction(NamedTuple):
    time: float
    prediction: str
    confidence: float
    generation: int
    phase: Phase
    model_version: int

    def as_json(self) -> dict[str, Any]:
        return {**self._asdict(), "time": iso_time(self.time), "confidence": round(self.confidence, 4)}


class Event(NamedTuple):
    time: float
    event: str
    sensor: str | None = None
    details: Mapping[str, Any] = MappingProxyType({})

    def as_json(self) -> dict[str, Any]:
        sensor = {} if self.sensor is None else {"sensor": self.sensor}
        return {"time": iso_time(self.time), "event": self.event, **sensor, **self.details}


class Estimate(NamedTuple):
    """A dead sensor's features as reconstructed from the live ones, each with its root mean square error."""

    time: float
    sensor: str
    values: Mapping[str, float]
    errors: Mapping[str, float]

    def as_json(self) -> dict[str, Any]:
        return {**self._asdict(), "time": iso_time(self.time), "estimate": True}


Record = Prediction | Event | Estimate
