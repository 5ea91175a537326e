"""`inspect`: what a log holds."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from edge_runtime.commands.options.logs import with_log_options


@with_log_options
def inspect(
    logs: Annotated[list[str], typer.Argument(metavar="LOG...", help="Files or folders, or - for standard input.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    config: Annotated[Path | None, typer.Option(metavar="MAP", help="Show the log as this map reads it.")] = None,
    *,
    log_flags: dict[str, Any],
) -> None:
    """Show a log's sensors, channels, rates, ranges, gaps and labels, and who was alive when."""
    from edge_runtime.map_drafting.description import describe, render
    from edge_runtime.map_drafting.log_survey import survey_logs
    from edge_runtime.sensor_map import load_map
    from sensor_adapters.logs.options import merge_log_flags

    sensor_map = load_map(config) if config else None
    options = merge_log_flags(sensor_map.log if sensor_map else None, log_flags)
    facts = describe(*survey_logs(logs, options, sensor_map), sensor_map)
    print(json.dumps(facts, indent=2) if as_json else render(facts))


def register(app: typer.Typer) -> None:
    app.command()(inspect)
