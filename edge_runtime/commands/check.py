"""`check` and `schema`: help with writing a map."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Annotated

import typer


def check(
    path: Annotated[Path, typer.Argument(metavar="MAP", help="The sensor map, or a folder of them.", readable=False)],
) -> None:
    """Check a sensor map, without opening any port or connection."""
    if path.is_dir():
        _check_site(path)
        return

    from edge_runtime.sensor_map import load_map
    from edge_runtime.sensor_map.advice import advise
    from sensor_adapters.decoders.binary import PacketDecoder
    from sensor_adapters.value_types import format_duration

    sensor_map = load_map(path)
    for advice in advise(sensor_map):
        print(f"{path}: warning: {advice}", file=sys.stderr)
    task = sensor_map.task
    every = task.every if isinstance(task.every, str) else format_duration(task.every)
    print(f"{path} is valid: task {task.name}, classes {', '.join(task.first_classes)}, a frame every {every}")
    for name, sensor in sensor_map.sensors.items():
        channels = sensor.channel_names
        listed = ", ".join(channels) if len(channels) <= 8 else f"{len(channels)} channels"
        if sensor.format == "binary" and (samples := PacketDecoder(sensor).samples) > 1:
            listed += f" ({samples:,} samples a packet)"
        origin = " ".join(filter(None, [sensor.source, sensor.topic])) or "logs"
        print(f"  {name}: {listed} from {origin}, timeout {format_duration(sensor.timeout)}")


def _check_site(folder: Path) -> None:
    from edge_runtime.sensor_map.site import plan_site, site_advice
    from sensor_adapters.errors import InputError

    tasks, refused, _ = plan_site([folder], {})
    for advice in site_advice(tasks):
        print(f"warning: {advice}", file=sys.stderr)
    for name, (path, sensor_map) in tasks.items():
        print(f"{path} is valid: task {name}, sensors {', '.join(sensor_map.sensors)}")
    if refused or not tasks:
        raise InputError("\n".join(refused.values()) or f"{folder} holds no map, such as pump1.yaml")


def schema(
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the reference of all keys instead.")] = False,
) -> None:
    """Print the JSON Schema of the sensor map, for editors."""
    from edge_runtime.sensor_map.reference import map_reference
    from edge_runtime.sensor_map.schema import map_schema

    print(map_reference() if markdown else json.dumps(map_schema(), indent=2))


def register(app: typer.Typer) -> None:
    app.command()(check)
    app.command()(schema)
