"""`edge-runtime silence` and `edge-runtime baseline`: for work on the machine, and after it."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from edge_runtime.commands.options.state import StateDirOption, TaskOption, open_state_dir
from sensor_adapters.errors import InputError


def silence(
    duration: Annotated[str | None, typer.Argument(metavar="TIME", help="How long, such as 90m or 2h.")] = None,
    end: Annotated[bool, typer.Option("--end", help="End the silence now.")] = False,
    state_dir: StateDirOption = None,
    task: TaskOption = None,
) -> None:
    """Learn nothing and raise no alarm for a time, such as during maintenance."""
    from edge_runtime.service.label_commands import send

    if end == (duration is not None):
        raise InputError("give either a TIME or --end")
    until = send(open_state_dir(state_dir, task), {"command": "silence", "for": duration or 0})["silent_until"]
    print(f"Silenced until {until:.19}Z." if until else "Not silenced.", file=sys.stderr)


def baseline(state_dir: StateDirOption = None, task: TaskOption = None) -> None:
    """Forget the baseline, and learn it again from now. Labels stay."""
    from edge_runtime.service.label_commands import send
    from sensor_adapters.value_types import format_duration

    answer = send(open_state_dir(state_dir, task), {"command": "baseline"})
    print(f"The next {format_duration(answer['baseline']['needed'])} of running count as normal.", file=sys.stderr)
    if answer["is_silenced"]:
        print("That begins when the silence ends. `edge-runtime silence --end` ends it now.", file=sys.stderr)


def register(app: typer.Typer) -> None:
    app.command()(silence)
    app.command()(baseline)
