"""`edge-runtime run`: the live service."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from edge_runtime.commands.options.state import StateDirOption, whole_state_dir


def run(
    config: Annotated[
        list[Path],
        typer.Option("--config", "-c", metavar="MAP", help="The map, or a folder. May be repeated."),
    ],
    state_dir: StateDirOption = None,
) -> None:
    """Read the sensors, predict, and learn from labels, until stopped.

    SIGTERM or Ctrl-C saves and stops. SIGHUP reloads the maps.
    """
    from edge_runtime.service.serving import serve

    serve(config, whole_state_dir(state_dir))


def register(app: typer.Typer) -> None:
    app.command()(run)
