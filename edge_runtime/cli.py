"""The command line: finds the commands, and turns errors into a message and an exit status."""

from __future__ import annotations

import importlib
import io
import pkgutil
import sys
from typing import Annotated

import typer

from edge_runtime import __version__, commands
from sensor_adapters.errors import InputError


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"edge-runtime {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Replace the sensors, keep the model, label nothing again."""


def build_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_options)
    for module in pkgutil.iter_modules(commands.__path__):
        if not module.name.startswith("_"):
            importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name must not end a command under a locale that lacks its letters
        sys.stdout.reconfigure(encoding="utf-8" if sys.stdout.encoding == "ascii" else None, errors="backslashreplace")
    try:
        build_app()(prog_name="edge-runtime")
    except (InputError, OSError) as error:
        print(f"edge-runtime: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
