"""`edge-runtime alarms`: list, acknowledge and shelve them."""

from __future__ import annotations

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from edge_runtime.commands.options.state import StateDirOption, TaskOption, open_state_dir
from sensor_adapters.errors import InputError

if TYPE_CHECKING:
    from edge_runtime.store.state import StateDir

Number = Annotated[str, typer.Argument(metavar="NUMBER", help="From `alarms list`, or `all` for those that stand.")]
NoteOption = Annotated[str | None, typer.Option(metavar="TEXT", help="A remark to keep with the alarm.")]


def list_(
    state_dir: StateDirOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write one JSON list.")] = False,
    task: TaskOption = None,
) -> None:
    """List every alarm that there has been, oldest first."""
    from edge_runtime.service.label_commands import send
    from edge_runtime.status.alarm_text import alarms_table

    alarms = send(open_state_dir(state_dir, task), {"command": "alarms"})["alarms"][::-1]
    print(json.dumps(alarms, indent=2) if as_json else alarms_table(alarms) if alarms else "There has been no alarm.")


def ack(number: Number, note: NoteOption = None, state_dir: StateDirOption = None, task: TaskOption = None) -> None:
    """Say that you have seen an alarm. It stands until the machine runs well again."""
    _answer(open_state_dir(state_dir, task), {"alarm": number, "note": note})


def shelve(
    number: Number,
    duration: Annotated[str | None, typer.Argument(metavar="TIME", help="How long, such as 8h or 7d.")] = None,
    end: Annotated[bool, typer.Option("--end", help="Take it off the shelf now.")] = False,
    note: NoteOption = None,
    state_dir: StateDirOption = None,
    task: TaskOption = None,
) -> None:
    """Hear nothing of an alarm for a time, unless its level rises or more goes wrong."""
    if end == (duration is not None):
        raise InputError("give either a TIME or --end")
    _answer(open_state_dir(state_dir, task), {"alarm": number, "note": note, "shelve": duration or 0})


def _answer(folder: StateDir, request: dict[str, object]) -> None:
    from edge_runtime.service.label_commands import send
    from edge_runtime.status.alarm_text import state_words, title

    alarms = send(folder, {"command": "answer_alarm", "request": request})["alarms"]
    lines = [f"{title(each)}. It is {state_words(each)}." for each in alarms]
    print(*lines or ["No alarm stands."], sep="\n", file=sys.stderr)


def register(app: typer.Typer) -> None:
    alarms = typer.Typer(no_args_is_help=True, help="List, acknowledge and shelve alarms.", rich_markup_mode=None)
    alarms.command("list")(list_)
    alarms.command()(ack)
    alarms.command()(shelve)
    app.add_typer(alarms, name="alarms")
