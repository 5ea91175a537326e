"""The `service` section: how `run` looks after itself."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field, field_validator

from sensor_adapters.settings import Settings
from sensor_adapters.value_types import Duration, Size

SMALLEST_RECORDING = 64_000


class ServiceSettings(Settings):
    """How `run` looks after itself."""

    record: Size = 256_000_000
    """The most that recordings of readings and labels take in the state directory. With 0 nothing is recorded."""
    history: Size = 512_000_000
    """The most that past frames, predictions and events take in the state directory. With 0 no more are added."""
    sync_every: Duration = 3.0
    """The most that a power cut loses of the recording, an overlap, and labels that were not acknowledged."""
    save_every: Duration = 3600.0
    """The longest time between two saves of a learner that has changed. What came in between is learned again."""
    journal: Annotated[Size, Field(ge=100_000)] = 16_000_000
    """The most frames and labels that wait for a trainer that is behind. Unlabelled frames are left out first."""
    trainer_timeout: Duration = 120.0
    """A trainer that gives no sign of life for this long is restarted. It has five times as long to start."""
    status_every: Duration = 10.0
    """The time between two status messages while nothing changes."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least important messages that are logged."""

    @field_validator("record")
    @classmethod
    def _none_or_enough(cls, size: int) -> int:
        if 0 < size < SMALLEST_RECORDING:
            raise ValueError("give at least 64kB, or 0 to record nothing")
        return size
