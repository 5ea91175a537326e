"""`edge-runtime labels`: the ledger."""

from __future__ import annotations

import json
import sys
from typing import Annotated

import typer

from edge_runtime.commands.options.state import StateDirOption, TaskOption, open_state_dir
from sensor_adapters.errors import InputError


def list_(
    state_dir: StateDirOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write one JSON list.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Write the labels that hold now, for `--labels`.")] = False,
    task: TaskOption = None,
) -> None:
    """List the labels, oldest first. Where two are for the same frame, the later one holds."""
    from edge_runtime.service.label_commands import send
    from edge_runtime.status.labels import labels_table, write_csv

    if as_json and as_csv:
        raise InputError("give either --json or --csv")
    folder = open_state_dir(state_dir, task)
    if as_csv:
        write_csv(send(folder, {"command": "stretches"})["stretches"], sys.stdout)
        return
    labels = send(folder, {"command": "labels"})["labels"][::-1]
    print(json.dumps(labels, indent=2) if as_json else labels_table(labels) if labels else "There is no label yet.")


def undo(
    number: Annotated[str, typer.Argument(metavar="ID", help="From `labels list`.")],
    state_dir: StateDirOption = None,
    task: TaskOption = None,
) -> None:
    """Remove one label. Its frames get back the labels that they would have had without it."""
    from edge_runtime.service.label_commands import send
    from edge_runtime.status.labels import span_text

    undone = send(open_state_dir(state_dir, task), {"command": "undo", "id": number})
    print(f"Undid {undone['label'] or 'the withdrawal'} {span_text(undone['from'], undone['to'])}.", file=sys.stderr)


def redo(
    number: Annotated[str, typer.Argument(metavar="ID", help="That was given to `labels undo`.")],
    state_dir: StateDirOption = None,
    task: TaskOption = None,
) -> None:
    """Put back a label that was undone."""
    from edge_runtime.service.label_commands import send
    from edge_runtime.status.labels import span_text

    label = send(open_state_dir(state_dir, task), {"command": "redo", "id": number})
    print(f"Put back {label['label'] or 'the withdrawal'} {span_text(label['from'], label['to'])}.", file=sys.stderr)


def register(app: typer.Typer) -> None:
    labels = typer.Typer(no_args_is_help=True, help="List and undo labels.", rich_markup_mode=None)
    labels.command("list")(list_)
    labels.command()(undo)
    labels.command()(redo)
    app.add_typer(labels, name="labels")
