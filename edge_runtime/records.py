"""What the pipeline gives out."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import datetime, timezone
from functools import lru_cache
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, TypedDict

ShowTime = Callable[[float], str]
Phase = Literal["steady", "overlap", "degraded"]
EventName = Literal[
    "alarm_raised",
    "alarm_changed",
    "alarm_acknowledged",
    "alarm_cleared",
    "sensor_online",
    "sensor_dead",
    "sensor_back",
    "sensor_changed",
    "rate_changed",
    "channel_missing",
    "channel_back",
    "counter_found",
    "overlap_started",
    "overlap_abandoned",
    "handover_ready",
    "handover_withdrawn",
    "generation_changed",
    "outage",
    "drift",
    "label_requested",
    "class_changed",
    "predictor_withheld",
    "unfamiliar_started",
    "unfamiliar_ended",
    "trend_started",
    "trend_ended",
    "sensor_suspect",
    "limit_exceeded",
    "limit_cleared",
    "baseline_started",
    "baseline_learned",
    "silence_started",
    "silence_ended",
]
#: Why a prediction is not the model's own class. `status.reason_text` says each in words.
Reason = Literal[
    "stopped",
    "silenced",
    "baseline",
    "behind",
    "untrained",
    "unfamiliar",
    "removed",
    "missing",
    "frozen",
    "indistinguishable",
    "untested",
    "unwatched",
    "outside",
    "drifted",
    "doubtful",
    "held",
]
UNKNOWN, UNFAMILIAR, OFF = "unknown", "unfamiliar", "off"  # predictions that are no class
NO_MODEL, DOUBTFUL = "no model for these sensors", "doubtful"  # why a label is requested
_ISO_SECONDS = [f"{second:02d}Z" for second in range(60)]


def iso_time(time: float) -> str:
    """Unix seconds as ISO 8601 in UTC, with a fraction only where there is one."""
    if time % 1:
        return datetime.fromtimestamp(time, timezone.utc).isoformat().replace("+00:00", "Z")
    minute, second = divmod(int(time), 60)
    return _iso_minute(minute) + _ISO_SECONDS[second]


@lru_cache(maxsize=4)
def _iso_minute(minute: int) -> str:
    return datetime.fromtimestamp(60 * minute, timezone.utc).isoformat()[:17]


def current_for(every: float | str) -> float:
    """For how many seconds a prediction is current: two frame periods, and at least five."""
    return max(5.0, 0.0 if isinstance(every, str) else 2 * every)


class PredictionJson(TypedDict):
    time: str
    prediction: str
    confidence: float
    generation: int
    phase: Phase
    model_version: int
    novelty: float | None
    unfamiliar: bool
    reason: Reason | Literal[""]


class Prediction(NamedTuple):
    """What is published for one frame."""

    time: float
    prediction: str
    confidence: float
    generation: int
    phase: Phase
    model_version: int
    novelty: float | None = None  # where the predictor can say. 1 is the alarm level.
    reason: Reason | None = None

    @property
    def unfamiliar(self) -> bool:
        return self.novelty is not None and self.novelty >= 1

    def as_json(self, show: ShowTime = iso_time) -> PredictionJson:
        return {
            "time": show(self.time),
            "prediction": self.prediction,
            "confidence": round(self.confidence, 4),
            "generation": self.generation,
            "phase": self.phase,
            "model_version": self.model_version,
            "novelty": self.novelty,
            "unfamiliar": self.unfamiliar,
            "reason": self.reason or "",
        }


class Standing(TypedDict):
    """A feature that stands out, in the user's units."""

    feature: str
    usual: float  # what was expected
    value: float


class Event(NamedTuple):
    time: float
    event: EventName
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


class Outcome(NamedTuple):
    """A frame's label beside the prediction that was made before it was known.

    A correction repeats the frame with the label that it replaces in `previous`, and a withdrawal has no `label`.
    """

    time: float
    label: str | None
    previous: str | None
    prediction: str | None  # None where there was no model yet
    confidence: float
    generation: int
    last_label: str | None  # the newest label known at the time of the frame


Record = Prediction | Event | Estimate
