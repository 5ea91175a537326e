"""`edge-runtime export`"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from edge_runtime.commands.options.state import StateDirOption, TaskOption, open_state_dir


def export(
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="Where to write it.")],
    state_dir: StateDirOption = None,
    version: Annotated[int | None, typer.Option(metavar="N", help="One from `models list` instead.")] = None,
    task: TaskOption = None,
) -> None:
    """Write the predictor that is served as one ONNX file."""
    from edge_runtime.exporting import export_predictor
    from edge_runtime.service.query import save_if_running

    folder = open_state_dir(state_dir, task)
    save_if_running(folder)
    print(f"Wrote predictor {export_predictor(folder, out, version)} to {out}.", file=sys.stderr)


def register(app: typer.Typer) -> None:
    app.command()(export)
