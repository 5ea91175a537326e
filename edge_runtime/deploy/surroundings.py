"""Checks of ports, brokers and the disk. They may run beside the service, and do not disturb it."""

from __future__ import annotations

import getpass
import grp
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from edge_runtime.deploy.findings import Finding
from edge_runtime.sensor_map import SensorMap
from edge_runtime.service.control import ask
from sensor_adapters.errors import InputError
from sensor_adapters.rejects import Rejects
from sensor_adapters.sources.listening import connected
from sensor_adapters.sources.pool import make_source
from sensor_adapters.sources.ports import find_port
from sensor_adapters.sources.settings import ModbusTcpSettings, MqttSettings, PortSettings

LEAST_FREE = 50_000_000  # for two copies of the state
AMPLE_FREE = 500_000_000  # for recordings, the spool and the kept frames at their default caps too

_MAY_BE_THE_ID = ("the broker", "the connection was")  # Some brokers refuse a client by closing the connection.

# The first whose sign is in the error applies.
_REMEDIES = {
    "password_": "make the password readable here; the service reads variables from /etc/edge-runtime/map.env",
    "tls.": "give PEM files that this user may read",
    "certificate verify": "check tls.ca_file, the clock, and that host is a name in the broker's certificate",
    "protocol version": "set protocol to 3.1.1",
    "broker refused": "check the username, the password and client_id, and the broker's access list",
    "refused": "check the host and port, and that it is running and listens on more than its own loopback",
    "": "check the host, the port, the network, and whether it expects TLS or a client certificate",
}


def check_sources(sensor_map: SensorMap | None, state_dir: Path) -> Iterator[Finding]:
    if sensor_map is None:
        ports = _usb_ports()
        for port in ports:
            finding = _check_port("port", port)
            yield finding if finding.level == "ok" else finding._replace(level="warn")
        if not ports:
            yield Finding("ok", "ports", "no USB serial port is plugged in")
        yield Finding("ok", "broker", "not tried; give --config MAP to try the map's ports and brokers")
        return
    for name, source in sensor_map.sources.items():
        if isinstance(source, PortSettings):
            yield _check_port(name, source.port)
        elif isinstance(source, MqttSettings):
            yield _check_broker(name, source, state_dir)
        elif isinstance(source, ModbusTcpSettings):
            yield _check_host(name, source)


def _usb_ports() -> list[str]:
    named = sorted(Path("/dev/serial/by-id").glob("*"))
    return [str(path) for path in named or sorted(Path("/dev").glob("tty[UA][SC][BM]*"))]


def _check_port(subject: str, port: str) -> Finding:
    """It is not opened, since that resets an Arduino."""
    try:
        path = Path(find_port(port))
    except OSError as error:
        if "share this name" in str(error):
            return Finding("fail", subject, str(error), "name its socket, and keep it plugged in there")
        others = ", ".join(_usb_ports())
        return Finding("fail", subject, str(error), f"plug it in, or name one of {others}" if others else "plug it in")
    if not path.is_char_device():
        return Finding("fail", subject, f"{path} is not a serial port", "name one under /dev/serial/by-id")
    if not os.access(path, os.R_OK | os.W_OK):
        group = grp.getgrgid(path.stat().st_gid).gr_name
        remedy = f"sudo usermod -aG {group} {getpass.getuser()}, then log in again"
        if group == "root":
            remedy = 'give it to the group dialout with a udev rule: GROUP="dialout", MODE="0660"'
        return Finding("fail", subject, f"this user may not open {path}", remedy)
    return Finding("ok", subject, f"{path} may be opened")


def _check_broker(name: str, settings: MqttSettings, state_dir: Path) -> Finding:
    """The map's own id comes last, since the broker would throw off a service that is connected under it."""
    other_id = settings.client_id and f"{settings.client_id}-doctor"
    finding = _check_host(name, settings.model_copy(update={"client_id": other_id}))
    if not (other_id and any(sign in finding.text for sign in _MAY_BE_THE_ID)):
        return finding
    try:
        status = ask(state_dir, {"command": "status"}) or {}
    except OSError as error:
        return Finding(
            "warn", name, f"{finding.text}; not tried as {settings.client_id}, which may be in use", str(error)
        )
    if status.get("sources", {}).get(name, {}).get("connected"):
        return Finding("ok", name, "the running service is connected, so its client_id was not tried again")
    return _check_host(name, settings)


def _check_host(name: str, settings: MqttSettings | ModbusTcpSettings) -> Finding:
    try:
        with connected(make_source(name, settings, Rejects(), time.time)):
            return Finding("ok", name, f"{settings.host}:{settings.port} accepts a connection")
    except InputError as error:
        return Finding("fail", name, str(error), next(text for sign, text in _REMEDIES.items() if sign in str(error)))


def check_disk(state_dir: Path) -> Finding:
    folder = next(path for path in (state_dir.absolute(), *state_dir.absolute().parents) if os.path.exists(path))  # noqa: PTH110
    free = shutil.disk_usage(folder).free
    text = f"{free / 1e6:,.0f} MB free for {state_dir}"
    if os.statvfs(folder).f_flag & os.ST_RDONLY:
        return Finding(
            "fail", "disk", f"{folder} is mounted read-only", "see dmesg for card errors, or give another --state-dir"
        )
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        return Finding(
            "fail",
            "disk",
            f"{folder} is not a folder that this user may write to",
            "run as its owner, or give another --state-dir",
        )
    if free < AMPLE_FREE:
        return Finding(
            "fail" if free < LEAST_FREE else "warn", "disk", text, "free some space, or lower service.record"
        )
    return Finding("ok", "disk", text)
