"""The `outputs` section: where predictions and events go."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from sensor_adapters.settings import Settings
from sensor_adapters.units import Name


class MqttOutputSettings(Settings):
    """Publishes to a broker."""

    type: Literal["mqtt"]
    source: Name
    """The MQTT source whose connection is used."""
    topic: str
    """Publishes under it: `/prediction`, `/event` and `/status`."""


class JsonlOutputSettings(Settings):
    """Appends to a JSON Lines file."""

    type: Literal["jsonl"]
    path: Path
    """The file."""


OutputSettings = Annotated[MqttOutputSettings | JsonlOutputSettings, Field(discriminator="type")]
