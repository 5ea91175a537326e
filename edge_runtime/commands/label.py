"""`edge-runtime label`: tell the model what the machine is or was doing."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from edge_runtime.commands.options.state import StateDirOption, TaskOption, open_state_dir
from edge_runtime.commands.options.times import TIMES, moment
from sensor_adapters.errors import InputError


def label(
    name: Annotated[str | None, typer.Argument(metavar="CLASS", help="One of the task's classes.")] = None,
    start: Annotated[str | None, typer.Option("--from", metavar="TIME", help=f"The start of a span: {TIMES}.")] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="The end of the span; now by default.")
    ] = None,
    episode: Annotated[
        str | None, typer.Option(metavar="N", help="Label this unfamiliar episode, or the `last`. CLASS may be new.")
    ] = None,
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Take back the labels of the span instead.")] = False,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="A remark to keep with the label.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask, even if it changes many labels.")] = False,
    state_dir: StateDirOption = None,
    task: TaskOption = None,
) -> None:
    """Label this moment or a span, whether the service is running or stopped.

    Once this has succeeded, the label survives a power cut. A later label for the same time corrects it.
    """
    from edge_runtime.service.label_commands import send
    from edge_runtime.status.labels import span_text

    if withdraw == (name is not None):
        raise InputError("give either a CLASS or --withdraw")
    if episode is not None and (withdraw or start is not None):
        raise InputError("--episode takes a CLASS, and no times")
    if start is None and (withdraw or end is not None):
        raise InputError(f"{'--withdraw' if withdraw else '--to'} needs --from")
    now = time.time()
    first, last = moment("--from", start, now), moment("--to", end, now)
    if first is not None and last is None:
        last = max(first, now)

    directory = open_state_dir(state_dir, task)
    request = {"command": "label", "label": name, "from": first, "to": last, "note": note, "episode": episode}
    answer = send(directory, {**request, "ask": True})
    if answer["asks"]:
        print(f"This is for the frames {span_text(answer['from'], answer['to'])}. {answer['note']}", file=sys.stderr)
        if not yes and sys.stdin.isatty():  # A script has nobody to ask, and can be undone.
            typer.confirm("Go on?", abort=True, err=True)
        answer = {**send(directory, request), "note": None}
    print(*_said(answer), file=sys.stderr)


def _said(answer: dict[str, Any]) -> Iterator[str]:
    from edge_runtime.status.labels import span_text

    name, frames, when = answer["label"], answer["frames"], span_text(answer["from"], answer["to"])
    if name is None:
        yield f"Withdrew the labels {when}." if answer["id"] else "Nothing was withdrawn."
    elif frames:
        yield f"Labelled {name} {when}. That is {frames} frame{'s' * (frames > 1)}."
    else:
        yield f"Will label {name} {when}, if there is a frame then." if answer["id"] else f"Will label {name}."
    if answer["note"]:
        yield answer["note"]
    if answer["id"]:
        yield f"To undo: edge-runtime labels undo {answer['id']}"


def register(app: typer.Typer) -> None:
    app.command()(label)
