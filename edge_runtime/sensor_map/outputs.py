"""The `outputs` section: where predictions and events go.

Each `made_by` names a class that is made as `Class(settings, context)`, and imported only when a map uses it.
"""

from __future__ import annotations

from typing import Annotated, ClassVar, Literal
from urllib.parse import parse_qs, urlsplit

from pydantic import AfterValidator, Field, field_validator

from edge_runtime.records import EventName
from edge_runtime.sensor_map.access import TokenSettings
from sensor_adapters.settings import Settings
from sensor_adapters.value_types import Duration, MapPath, Name, Size


def _publishable(topic: str) -> str:
    if not topic.strip("/") or not topic.isprintable() or topic.startswith("$") or set(topic) & set("+#"):
        raise ValueError("write a topic such as plant/pump, with no wildcard and no leading $")
    return topic.rstrip("/")


def _postable(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and _is_plain(url):
            return url
    except ValueError:
        pass
    raise ValueError("write an http:// or https:// address, with spaces and other special characters percent-encoded")


def _is_plain(url: str) -> bool:
    return url.isascii() and url.isprintable() and " " not in url


Topic = Annotated[str, AfterValidator(_publishable)]
Url = Annotated[str, AfterValidator(_postable)]


class MqttOutputSettings(Settings):
    """Publishes to a broker."""

    made_by: ClassVar[str] = "edge_runtime.outputs.mqtt:MqttOutput"
    type: Literal["mqtt"]
    source: Name
    """The MQTT source whose connection is used."""
    topic: Topic
    """Publishes under it: `/prediction`, `/event`, `/status`, `/estimate` and `/late`."""
    qos: Annotated[int, Field(ge=0, le=1)] = 0
    """The QoS of current predictions and estimates: 0 or 1."""
    expiry: Duration | None = None
    """How long a prediction counts as current. By default two frame periods, and at least 5s."""
    spool: Size = 16_000_000
    """The disk space for predictions while the broker is away. With 0 they are dropped."""
    acknowledge: bool = True
    """Whether alarms can be [acknowledged and shelved](alarms.md#acknowledge-and-shelve) on `TOPIC/acknowledge`."""


class JsonlOutputSettings(Settings):
    """Appends predictions to a JSON Lines file."""

    made_by: ClassVar[str] = "edge_runtime.outputs.jsonl:JsonlOutput"
    type: Literal["jsonl"]
    path: MapPath
    """The file, or `-` for standard output."""
    records: Annotated[tuple[Literal["prediction", "event", "estimate"], ...], Field(min_length=1)] = ("prediction",)
    """What is written: any of `prediction`, `event` and `estimate`."""
    max_size: Size = 64_000_000
    """At this size the file is renamed to `PATH.1`, in place of the one before. With 0 it grows without end."""


class HomeAssistantSettings(Settings):
    """Appears in Home Assistant as a device, through MQTT discovery."""

    made_by: ClassVar[str] = "edge_runtime.outputs.home_assistant:HomeAssistantOutput"
    type: Literal["homeassistant"]
    source: Name
    """The MQTT source whose connection is used."""
    topic: Topic
    """Uses `TOPIC/homeassistant/...`. It identifies the device, and may be the topic of an `mqtt` output."""
    discovery_prefix: Topic = "homeassistant"
    """As set in Home Assistant's MQTT options."""


class InfluxSettings(TokenSettings):
    """Posts predictions, events and estimates in InfluxDB's line protocol."""

    made_by: ClassVar[str] = "edge_runtime.outputs.influx:InfluxOutput"
    type: Literal["influx"]
    url: Url
    """The whole address to write to, such as `http://localhost:8086/api/v2/write?org=plant&bucket=pump`."""
    every: Duration = 5.0
    """The time between two batches."""
    tags: dict[Name, Name] = Field(default_factory=dict)
    """Added to every point, beside `task` and `host`, which they may replace."""

    @field_validator("url")
    @classmethod
    def _a_write_address(cls, url: str) -> str:
        parts = urlsplit(url)
        if not parts.path.strip("/"):
            raise ValueError("add the path to write to, such as /api/v2/write?org=ORG&bucket=BUCKET or /write?db=NAME")
        if parse_qs(parts.query).get("precision", ["ns"])[-1] not in ("ns", "n", "nanosecond", "auto"):
            raise ValueError("times are written in nanoseconds, so leave out the precision")
        return url


class WebhookSettings(TokenSettings):
    """Posts each event as JSON, or as a chat message."""

    made_by: ClassVar[str] = "edge_runtime.outputs.webhook:WebhookOutput"
    type: Literal["webhook"]
    url: Url
    """The address to post to."""
    events: Annotated[tuple[EventName, ...], Field(min_length=1)] | None = None
    """The events to post. By default all, but a chat service does not get those that an alarm tells of."""
    link: Url | None = None
    """Where people reach this machine's page, for the link in an alarm. By default the dashboard's own address."""
    format: Literal["event", "discord", "google-chat", "ntfy", "slack", "teams"] | None = None
    """The whole event, or the body for that chat service (`slack` for Mattermost). By default the `url` decides."""


OutputSettings = Annotated[
    MqttOutputSettings | JsonlOutputSettings | HomeAssistantSettings | InfluxSettings | WebhookSettings,
    Field(discriminator="type"),
]
