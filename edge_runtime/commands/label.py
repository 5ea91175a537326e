"""`edge-runtime label`: tell the model what the machine is or was doing."""

from __future__ import annotations

import json
import sys
import time
from typing import Annotated

import typer

from edge_runtime.commands._state_option import StateDirOption, open_state_dir
from sensor_adapters.errors import BadPayload, InputError

TIMES = "ISO 8601 (UTC unless it has an offset), Unix seconds, `now`, or a time ago such as -10m"
STARTING = 10.0  # seconds for which a service that has the lock but no socket yet is waited for


def _moment(option: str, text: str | None, now: float) -> float | None:
    from sensor_adapters.decoders.labels import decode_label

    try:
        return None if text is None else decode_label(now, json.dumps({"label": None, "from": text}).encode()).start
    except BadPayload:
        raise InputError(f"{option} {text!r} is not a time; write {TIMES}") from None


def label(
    name: Annotated[str | None, typer.Argument(metavar="CLASS", help="One of the task's classes.")] = None,
    start: Annotated[str | None, typer.Option("--from", metavar="TIME", help=f"The start of a span: {TIMES}.")] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="The end of the span; now by default.")
    ] = None,
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Take back the labels of the span instead.")] = False,
    state_dir: StateDirOption = None,
) -> None:
    """Label this moment or a span, whether the service is running or stopped.

    Once this has succeeded, the label survives a power cut. A later label for the same time corrects it.
    """
    from edge_runtime.records import iso_time
    from edge_runtime.service.control import ask
    from sensor_adapters.readings import Label

    if withdraw == (name is not None):
        raise InputError("give either a CLASS or --withdraw")
    if start is None and (withdraw or end is not None):
        raise InputError(f"{'--withdraw' if withdraw else '--to'} needs --from")
    now = time.time()
    first, last = _moment("--from", start, now), _moment("--to", end, now)
    if first is not None and last is None:
        last = max(first, now)

    directory = open_state_dir(state_dir)
    request = {"command": "label", "label": name, "from": first, "to": last}
    while (answer := ask(directory.path, request)) is None and directory.in_use() and time.time() < now + STARTING:
        time.sleep(0.1)
    if answer is None:
        from edge_runtime.service.labelling import label_stopped

        answer = label_stopped(directory, Label(now, name, first, last))

    first_text, last_text = (iso_time(round(answer[key], 3)) for key in ("from", "to"))
    when = f"at {first_text}" if first_text == last_text else f"from {first_text} to {last_text}"
    done = f"Withdrew the labels {when}." if withdraw else f"Labelled {name} {when}."
    print(done, answer["note"] or "", file=sys.stderr)


def register(app: typer.Typer) -> None:
    app.command()(label)
