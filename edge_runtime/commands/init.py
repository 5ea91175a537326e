"""`init`: a first map, from a log or from listening."""

from __future__ import annotations

import itertools
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from edge_runtime.commands.options.logs import with_log_options
from sensor_adapters.errors import InputError


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _draft_from_logs(paths: list[str], log_flags: dict[str, Any]) -> str:
    from edge_runtime.map_drafting.drafting import draft_map, task_name
    from edge_runtime.map_drafting.log_survey import survey_logs
    from sensor_adapters.logs.options import merge_log_flags

    found, log, rejects = survey_logs(paths, merge_log_flags(None, log_flags))
    if rejects.total:
        _say("\n  ".join([f"Skipped {rejects.total:,} lines or cells, such as:", *rejects.examples[:3]]))
    for note in log.notes if log else ():
        _say(f"Note: {note}")
    names = log.names if log else paths
    return draft_map(found, log, ", ".join(names[:3]), task_name(names[0]))


def _write(text: str, out: Path) -> None:
    """A map that is there may have been edited, so it is kept."""
    try:
        if out.is_file() and out.read_bytes() not in (b"", text.encode()):
            names = (out.with_name(f"{out.name}.{number}.bak") for number in itertools.count(1))
            _say(f"The earlier {out} is now {out.rename(next(name for name in names if not name.exists()))}.")
        out.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{out}: cannot be written: {error.strerror}") from None


@with_log_options
def init(
    logs: Annotated[list[str] | None, typer.Option("--from", metavar="LOG", help="Look at a log. Repeatable.")] = None,
    serial: Annotated[str | None, typer.Option(metavar="PORT", help="Listen to a serial port.")] = None,
    mqtt: Annotated[
        str | None, typer.Option(metavar="URL", help="Listen to mqtt://[USER:PASSWORD@]HOST[/TOPIC].")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="MAP", help="Where to write. Standard output by default.")] = None,
    seconds: Annotated[float, typer.Option(min=0.1, max=86400, metavar="N", help="How long to listen.")] = 10,
    baud: Annotated[int | None, typer.Option(min=1, metavar="N", help="By default 115200 and 9600 are tried.")] = None,
    *,
    log_flags: dict[str, Any],
) -> None:
    """Write a commented sensor map for a log, or for what a port or a broker sends."""
    from edge_runtime.map_drafting.drafting import assumptions
    from edge_runtime.map_drafting.listening import draft_from_mqtt, draft_from_serial
    from edge_runtime.sensor_map import parse_map

    if sum(map(bool, (logs, serial, mqtt))) != 1:
        raise InputError("give one of --from LOG, --serial PORT and --mqtt URL")
    if log_flags and not logs:
        raise InputError(f"--{next(iter(log_flags)).replace('_', '-')} is for a log, so it needs --from")
    if out and out.is_file() and any(Path(log).exists() and out.samefile(log) for log in logs or ()):
        raise InputError(f"{out}: is the log; give --out another name")
    if logs:
        text = _draft_from_logs(logs, log_flags)
    else:
        text = draft_from_serial(serial, baud, seconds, _say) if serial else draft_from_mqtt(mqtt or "", seconds, _say)
    inferred = parse_map(text, "the inferred map")
    sensors = inferred.sensors
    for note in assumptions(inferred):
        _say(f"Note: {note}")
    if out is None or str(out) == "-":
        sys.stdout.buffer.write(text.encode())
        return
    _write(text, out)
    names = ", ".join(list(sensors)[:8]) + (f" and {len(sensors) - 8} more" if len(sensors) > 8 else "")
    command = shlex.join(["edge-runtime", *(["replay", *logs] if logs else ["run"]), "--config", str(out)])
    _say(f"Wrote {out}, with the sensors {names}. Check its task, then:\n  {command}")


def register(app: typer.Typer) -> None:
    app.command()(init)
