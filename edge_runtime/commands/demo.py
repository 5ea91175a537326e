"""`edge-runtime demo`"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer


def demo(
    live: Annotated[bool, typer.Option("--live", help="Feed `run` through a pseudo-terminal instead.")] = False,
    folder: Annotated[Path, typer.Option(metavar="DIR", help="Where to leave the files.")] = Path("edge-runtime-demo"),
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="Another pump.")] = 0,
    speed: Annotated[int, typer.Option(metavar="X", min=1, max=100, help="With --live: times real time.")] = 10,
    port: Annotated[int | None, typer.Option(metavar="N", min=0, max=65535, help="With --live: of the page.")] = None,
) -> None:
    """Watch a simulated pump raise alarms, learn their names, and keep them through three changes of sensor."""
    if live:
        from edge_runtime.demo.live import run_live

        run_live(folder, seed, speed, port)
    else:
        from edge_runtime.demo.recorded import run_recorded

        run_recorded(folder, seed)


def register(app: typer.Typer) -> None:
    app.command()(demo)
