"""`edge-runtime history`: past frames as CSV."""

from __future__ import annotations

import sys
import time
from contextlib import closing
from typing import Annotated

import typer

from edge_runtime.commands.options.state import StateDirOption, TaskOption, open_state_dir
from edge_runtime.commands.options.times import TIMES, moment
from sensor_adapters.errors import InputError


def history(
    start: Annotated[str | None, typer.Option("--from", metavar="TIME", help=f"The start: {TIMES}.")] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="The end; now by default.")] = None,
    state_dir: StateDirOption = None,
    task: TaskOption = None,
) -> None:
    """Write past frames as CSV, with their predictions, labels and features."""
    from edge_runtime.common.micros import LONG_AGO, NEVER, micros
    from edge_runtime.service.clock import Clock
    from edge_runtime.service.label_commands import send
    from edge_runtime.store.frames import FrameStore
    from edge_runtime.store.history import History
    from edge_runtime.store.history.table import write_csv

    first, last = moment("--from", start, now := time.time()), moment("--to", end, now)
    if first is not None and last is not None and first > last:
        raise InputError("--from is after --to")
    folder = open_state_dir(state_dir, task)
    answer = send(folder, {"command": "history"})
    clock = Clock(runs=answer["clock"])
    span = (
        LONG_AGO if first is None else micros(clock.from_wall(first)),
        NEVER if last is None else micros(clock.from_wall(last)),
    )
    with closing(FrameStore(folder.frames, writable=False)) as frames:
        kept = History(frames)
        kept.take_over(answer.get("unwritten", {}))
        if not write_csv(kept, span, clock.to_wall, [each[:3] for each in answer["stretches"]], sys.stdout):
            print("The history has no frame in that span.", file=sys.stderr)


def register(app: typer.Typer) -> None:
    app.command()(history)
