"""The settings of each type of source, and what it asks of its sensors.

A built-in source is a module with a `Source`, and a class here that is listed in `BUILT_IN` and `SourceSettings`.
"""

from __future__ import annotations

import socket
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal
from urllib.parse import unquote, urlsplit

from pydantic import Discriminator, Field, SecretStr, Tag, model_validator

from sensor_adapters import limits
from sensor_adapters.credentials import secret_keys
from sensor_adapters.decoders.binary import lay_out
from sensor_adapters.errors import InputError, suggest
from sensor_adapters.plugins import import_part, load_plugin, plugin_names
from sensor_adapters.sensors import LabelSettings, SensorSettings
from sensor_adapters.settings import BadKey, Settings, Shorthand
from sensor_adapters.topics import check_filter
from sensor_adapters.value_types import Duration, MapPath, Size

BUILT_IN = ("serial", "mqtt", "modbus-rtu", "modbus-tcp")
_LABEL_TOPIC = "is required with an MQTT source, and only there"

TcpPort = Annotated[int, Field(ge=1, le=65535)]
PayloadSize = Annotated[Size, Field(ge=16, le=16_000_000)]
Text = Annotated[str, Field(min_length=1)]


class BaseSourceSettings(Settings):
    """The checks raise BadKey."""

    source_class: ClassVar[str]  # written as an entry point is, and imported only when a map uses it

    def load(self) -> Any:
        return import_part(self.source_class)

    def check_sensor(self, sensor: SensorSettings) -> None:
        """Whether this source can serve it."""

    def check_neighbours(self, sensor: SensorSettings, sharing: Mapping[str, SensorSettings]) -> None:
        """Whether it can share this source with these."""

    def check_labels(self, labels: LabelSettings) -> None:
        """Whether this source can bring them. The key is from the top of the map."""


def _refuse_topics(sensor: SensorSettings, kind: str) -> None:
    for key in ("topic", "availability", "enrol"):
        if getattr(sensor, key):
            raise BadKey(key, f"is for MQTT, and {sensor.source} is a {kind} source")


class PortSettings(BaseSourceSettings):
    """What every serial line needs."""

    port: Text
    """A path, best under `/dev/serial/by-id` or `by-path` and with `*` if need be, or USB ids as `usb:2341:0043` with
    an optional `:SERIAL`. It is looked up again at every reconnection."""
    baud: Annotated[int, Field(ge=50, le=20_000_000)] = 9600
    """Bits a second."""
    data_bits: Literal[5, 6, 7, 8] = 8
    """Bits in a character."""
    parity: Literal["none", "even", "odd", "mark", "space"] = "none"
    """The parity bit."""
    stop_bits: Annotated[float, Field(ge=1, le=2, multiple_of=0.5)] = 1
    """1, 1.5 or 2."""


class SerialSettings(PortSettings):
    """A serial port."""

    source_class = "sensor_adapters.sources.serial:SerialSource"

    type: Literal["serial"]
    poll: Text | None = None
    """Sent to a device that speaks only when asked. Write it in double quotes with its line end: `"READ\\r\\n"`."""
    poll_every: Duration = 1.0
    """The time between polls."""
    terminator: Text | None = None
    """What ends a line. By default CR, LF or both."""
    max_payload: PayloadSize = limits.PAYLOAD_BYTES
    """Longer lines are dropped and counted."""

    def check_sensor(self, sensor: SensorSettings) -> None:
        _refuse_topics(sensor, self.type)
        if sensor.packet and not sensor.packet.header:
            raise BadKey(("packet", "header"), "is required on a serial port, to find where a packet starts")

    def check_neighbours(self, sensor: SensorSettings, sharing: Mapping[str, SensorSettings]) -> None:
        for name, neighbour in sharing.items():
            if sensor.packet and not neighbour.packet:
                raise BadKey("format", f"binary packets cannot share a port with the lines of {name}")

    def check_labels(self, labels: LabelSettings) -> None:
        if labels.topic is not None:
            raise BadKey(("labels", "topic"), _LABEL_TOPIC)


class TlsSettings(Settings):
    """TLS to a broker, whose certificate and name are always verified."""

    ca_file: MapPath | None = None
    """The authority that signed the broker's certificate. By default the system's authorities."""
    cert_file: MapPath | None = None
    """The client's certificate."""
    key_file: MapPath | None = None
    """The client's private key, unencrypted, if it is not in `cert_file`."""


class MqttSettings(BaseSourceSettings):
    """An MQTT broker. Sensors and outputs share one connection to it, and labels have a second."""

    source_class = "sensor_adapters.sources.mqtt:MqttConnection"

    type: Literal["mqtt"]
    host: Text = "localhost"
    """The broker's name or address."""
    port: TcpPort = 1883
    """8883 by default with `tls`."""
    protocol: Annotated[Literal["3.1.1", "5"], Shorthand({"const": 5, "x-kind": ""})] = "3.1.1"
    """The version of MQTT."""
    client_id: str | None = None
    """For a broker that grants access by id. By default a random one."""
    username: str | None = None
    """The name to log in with."""
    password: SecretStr | None = None
    """Prefer `password_file` or `password_env`, so that the map can be shared."""
    password_file: MapPath | None = None
    """A file that holds the password. It is read again at every reconnection."""
    password_env: str | None = None
    """An environment variable that holds the password."""
    tls: Annotated[TlsSettings, Shorthand({"type": "boolean"})] | None = None
    """`true`, or the settings below."""
    keepalive: Annotated[Duration, Field(ge=1, le=65535)] = 30.0
    """A connection that is silent for this long is tested."""
    max_payload: PayloadSize = limits.PAYLOAD_BYTES
    """Longer messages are dropped and counted."""
    gateway_topic: Annotated[str, Field(pattern=r"^[^$+#\x00][^+#\x00]*$")] | None = None
    """With several tasks: where the gateway says that it is online. By default `edge-runtime/HOST-ID/status`."""

    @model_validator(mode="before")
    @classmethod
    def _shorthands(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        value = dict(value)
        if "protocol" in value:
            value["protocol"] = {"5.0": "5", "311": "3.1.1"}.get(text := str(value["protocol"]), text)
        if isinstance(value.get("tls"), bool | str):
            words: dict[str, Any] = {"true": {}, "yes": {}, "on": {}, "false": None, "no": None, "off": None}
            value["tls"] = words.get(str(value["tls"]).lower(), value["tls"])
        if value.get("tls") is not None:
            value.setdefault("port", 8883)
        return value

    @model_validator(mode="after")
    def _check(self) -> MqttSettings:
        given = secret_keys(self, "password")
        if given and self.username is None:
            raise BadKey(given[0], "needs a username")
        if "/" in self.host or self.host.count(":") == 1:
            raise BadKey("host", "write the name alone, and use the keys port, tls and username for the rest")
        if self.tls and self.tls.key_file and not self.tls.cert_file:
            raise BadKey(("tls", "key_file"), "needs a cert_file")
        return self

    @property
    def address(self) -> str:
        """The same for all the usual ways to name a broker on this machine."""
        local = self.host.lower() in ("localhost", "127.0.0.1", "::1", socket.gethostname().lower())
        return f"{'localhost' if local else self.host.lower()}:{self.port}"

    def check_sensor(self, sensor: SensorSettings) -> None:
        if sensor.topic is None:
            raise BadKey("topic", "is required with an MQTT source")

    def check_labels(self, labels: LabelSettings) -> None:
        if labels.topic is None:
            raise BadKey(("labels", "topic"), _LABEL_TOPIC)


def mqtt_from_url(url: str) -> tuple[MqttSettings, str]:
    """The broker and the topic filter in `mqtt[s]://[USER[:PASSWORD]@]HOST[:PORT][/TOPIC]`."""
    try:
        parts = urlsplit(url if "://" in url else f"mqtt://{url}", allow_fragments=False)
        if parts.scheme not in ("mqtt", "mqtts", "tcp", "ssl") or not parts.hostname:
            raise ValueError
        given = {"port": parts.port, "username": parts.username, "password": parts.password}
        keys = {key: unquote(str(value)) for key, value in given.items() if value is not None}
        topic = unquote(parts.path[1:]) or "#"
        check_filter(topic)
        tls = parts.scheme in ("mqtts", "ssl")
        return MqttSettings.model_validate({"type": "mqtt", "host": parts.hostname, "tls": tls, **keys}), topic
    except ValueError:
        # The URL is not repeated, since it may hold a password.
        raise InputError("write the broker as mqtt[s]://[USER[:PASSWORD]@]HOST[:PORT][/TOPIC]") from None


class _ModbusSettings(BaseSourceSettings):
    source_class = "sensor_adapters.sources.modbus:ModbusSource"

    poll_every: Duration = 1.0
    """The time between two readings of each sensor."""
    reply_timeout: Duration = 1.0
    """How long to wait for a device's answer."""

    def check_sensor(self, sensor: SensorSettings) -> None:
        _refuse_topics(sensor, _kind(self))
        for key in ("format", "prefix", "match", "time"):
            if getattr(sensor, key):
                raise BadKey(key, "does not apply to Modbus")
        for slot in lay_out(sensor, 0, 2, "big"):
            if sensor.channels[slot.channel].field:
                raise BadKey(("channels", slot.channel), "give its register as {address: N}")
            if slot.dtype.itemsize == 1 or (slot.dtype.itemsize > 2 and sensor.table in ("coil", "discrete")):
                raise BadKey(("channels", slot.channel, "type"), f"does not fit the {sensor.table} table")
            if slot.stop > 65536:
                raise BadKey(("channels", slot.channel, "address"), "runs past the last register")

    def check_labels(self, labels: LabelSettings) -> None:
        raise BadKey(("labels", "source"), "labels cannot come from Modbus")


class ModbusRtuSettings(_ModbusSettings, PortSettings):
    """Modbus devices on a serial line."""

    type: Literal["modbus-rtu"]


class ModbusTcpSettings(_ModbusSettings):
    """A Modbus device or gateway on the network."""

    type: Literal["modbus-tcp"]
    host: Text
    """Its name or address."""
    port: TcpPort = 502
    """Its TCP port."""


class PluginSettings(BaseSourceSettings):
    """A source from another package."""

    type: Annotated[str, Field(json_schema_extra={"not": {"enum": [*BUILT_IN]}})]
    """The name of its entry point."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Passed to it."""

    def load(self) -> Any:
        return load_plugin("edge_runtime.sources", self.type)

    @model_validator(mode="before")
    @classmethod
    def _installed(cls, value: Any) -> Any:
        if isinstance(value, dict):
            kind, known = value.get("type"), [*BUILT_IN, *plugin_names("edge_runtime.sources")]
            if kind is None:
                raise BadKey("type", f"is required; choose from {', '.join(known)}")
            if kind not in known:
                raise BadKey("type", f"unknown type {kind!r}; {suggest(str(kind), known)}")
        return value


def _kind(value: Any) -> str:
    kind = value.get("type") if isinstance(value, dict) else getattr(value, "type", None)
    return str(kind) if kind in BUILT_IN else "plugin"


SourceSettings = Annotated[
    Annotated[SerialSettings, Tag("serial")]
    | Annotated[MqttSettings, Tag("mqtt")]
    | Annotated[ModbusRtuSettings, Tag("modbus-rtu")]
    | Annotated[ModbusTcpSettings, Tag("modbus-tcp")]
    | Annotated[PluginSettings, Tag("plugin")],
    Discriminator(_kind),
]
