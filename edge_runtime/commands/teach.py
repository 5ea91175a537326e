"""`edge-runtime teach`: another machine's labelled frames for this one."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edge_runtime.commands.options.logs import with_log_options
from edge_runtime.commands.options.state import StateDirOption, TaskOption, open_state_dir
from sensor_adapters.errors import InputError

if TYPE_CHECKING:
    from edge_runtime.teaching import Taught


@with_log_options
def teach(
    sources: Annotated[
        list[Path],
        typer.Argument(metavar="SOURCE...", help="For each machine: a log, a recording, a state or a backup."),
    ],
    state_dir: StateDirOption = None,
    config: Annotated[
        Path | None, typer.Option(metavar="MAP", help="The map to read a log with. By default the saved one.")
    ] = None,
    pair: Annotated[
        list[str] | None, typer.Option(metavar="THEIRS=OURS", help="A sensor or a SENSOR.CHANNEL with another name.")
    ] = None,
    classes: Annotated[
        list[str] | None, typer.Option("--class", metavar="THEIRS=OURS", help="A class with another name.")
    ] = None,
    healthy: Annotated[
        str | None, typer.Option(metavar="CLASS", help="The class to match on. By default ok, normal or the like.")
    ] = None,
    no_match: Annotated[bool, typer.Option("--no-match", help="Take the readings as they are.")] = False,
    task: TaskOption = None,
    *,
    log_flags: dict[str, Any],
) -> None:
    """Teach this machine the faults of its twins, whether the service is running or stopped.

    Each lesson is first checked on this machine's own labels. `labels undo` withdraws it.
    """
    from edge_runtime.sensor_map import load_map
    from edge_runtime.teaching import Pairing, Refused, open_pupil
    from sensor_adapters.logs.options import merge_log_flags

    pairing, sensor_map = Pairing.parsed(pair or (), classes or ()), load_map(config) if config else None
    options, status = merge_log_flags(sensor_map.log if sensor_map else None, log_flags), 0
    if options.labels and len(sources) > 1:
        raise InputError(
            "a table of labels is for one machine. Teach one SOURCE at a time, or give its logs as a folder."
        )
    for source in sources:
        with open_pupil(open_state_dir(state_dir, task), sensor_map) as pupil:
            try:
                taught = pupil.learn_from(source, pairing, options, healthy=healthy, match=not no_match, say=_say)
            except Refused as refusal:
                _say(f"edge-runtime: {source} was not taught, as it failed the check on this machine's own labels.")
                _say("\n".join(f"  {name}: {reason}." for name, reason in refusal.reasons.items()))
                status = max(status, 1)
            except InputError as error:
                _say(f"edge-runtime: {source} was not taught: {error}")
                status = 2
            else:
                _say("\n".join(_said(source, taught)))
    raise typer.Exit(status)


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _said(source: Path, taught: Taught) -> Iterator[str]:
    from edge_runtime.common.tables import table

    if taught.id is None:
        yield f"{source} has nothing new: this machine has its frames already."
        return
    yield f"Taught from {source}: {', '.join(f'{name} ({n} frames)' for name, n in taught.classes.items())}."
    for name, reason in taught.left_out.items():
        yield f"Left out {name}: {reason}."
    yield "It passed the check on this machine's own labels:"
    rows = [[each.name, each.frames, f"{each.before:.0%}", f"{each.after:.0%}"] for each in taught.checked]
    yield table(["class", "frames", "right before", "right after"], rows)
    yield (
        "The service is learning it now."
        if taught.running
        else "The task is not running, and learns it when it starts."
    )
    yield f"To undo: edge-runtime labels undo {taught.id}"


def register(app: typer.Typer) -> None:
    app.command()(teach)
