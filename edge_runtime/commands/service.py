"""`service print` and `service install`: the systemd units."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", "-c", metavar="MAP", help="The map, or a folder. By default /etc/edge-runtime/map.yaml."),
]


def print_unit(
    config: ConfigOption = None,
    template: Annotated[bool, typer.Option("--template", help="Print the unit for a service of each task.")] = False,
) -> None:
    """Print the systemd unit."""
    from edge_runtime.deploy import systemd_units as units

    if template and config:
        raise typer.BadParameter(f"the template runs {units.MAPS}/NAME.yaml", param_hint="--config")
    print(units.template_unit() if template else _unit(config), end="")


def install(
    config: ConfigOption = None,
    root: Annotated[Path, typer.Option(metavar="DIR", help="Install into an image that is mounted here.")] = Path("/"),
) -> None:
    """Install the unit and the template unit, and create their user. Needs root."""
    from edge_runtime.deploy import systemd_units as units

    for path in units.install(root.resolve(), _unit(config)):
        print(f"wrote {path}", file=sys.stderr)
    first = "" if config else f"Put the map in {units.MAPS}/map.yaml. "
    print(f"{first}Start it with: sudo systemctl enable --now edge-runtime", file=sys.stderr)


def _unit(config: Path | None) -> str:
    from edge_runtime.deploy import systemd_units as units
    from edge_runtime.sensor_map.outputs import JsonlOutputSettings
    from edge_runtime.sensor_map.site import valid_maps

    path = config.absolute() if config else units.MAPS / "map.yaml"
    outputs = [output for each in valid_maps(path) for output in each.outputs] if config else []
    files = [output.path for output in outputs if isinstance(output, JsonlOutputSettings) and output.path.name != "-"]
    folders = sorted({file.parent for file in files if not file.is_relative_to("/var/lib/edge-runtime")})
    for folder in folders:
        print(f"note: the user {units.USER} must be allowed to write to {folder}, for an output", file=sys.stderr)
    for used in filter(units.in_a_home, [Path(sys.executable), path]):
        print(f"note: {used} is in a home folder, which the user {units.USER} may be unable to read", file=sys.stderr)
    if path.is_relative_to("/tmp"):
        print(f"note: the service has a /tmp of its own, and will not find {path}", file=sys.stderr)
    return units.unit(path, folders)


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Run under systemd.")
    group.command("print")(print_unit)
    group.command()(install)
    app.add_typer(group, name="service")
