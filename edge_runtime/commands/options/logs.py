"""The options with which replay, inspect and init are told how to read a log."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

# Written out, as building them from LogOptions would load pydantic for every `--help`.
FLAGS = {
    "label": ("COLUMN", "The column or key that holds labels, if it is not called label."),
    "labels": ("FILE", "A table of labels: time,label or start,end,label."),
    "format": ("KIND", "table, wide, long, influx, json, mqtt or serial. Recognised by default."),
    "timezone": ("ZONE", "The zone of times that name none, such as Europe/Berlin. UTC by default."),
    "date_order": ("ORDER", "dmy, mdy or ymd, for dates such as 03/04/26."),
    "time": ("COLUMN", "The column or key that holds the time, or two as DATE+TIME."),
    "time_format": ("FORMAT", "s, ms, us, ns, excel, or a strptime pattern."),
    "rate": ("HZ", "Rows a second, for a log with no times."),
    "start": ("TIME", "When a log with no dates began."),
    "channels": ("NAMES", "For the channels of a WAV or .npy file, as x,y,z."),
    "separator": ("CHAR", "What stands between cells: a character, tab or space."),
    "decimal": ("MARK", "The decimal mark: . or ,"),
    "encoding": ("NAME", "For text that is not UTF-8, UTF-16 or Windows-1252."),
}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def with_log_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options. It gets those that were used as the parameter `log_flags`."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        given = {name: value for name in FLAGS if (value := arguments.pop(name, None)) is not None}
        command(**arguments, log_flags=given)

    parameters = [p for p in inspect.signature(command, eval_str=True).parameters.values() if p.name != "log_flags"]
    for name, (metavar, text) in FLAGS.items():
        annotation = Annotated[str | None, typer.Option(_flag(name), metavar=metavar, help=text)]
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    del wrapper.__wrapped__
    return wrapper
