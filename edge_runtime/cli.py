"""The command line: finds the commands, and turns errors into a message and an exit status."""

from __future__ import annotations

import atexit
import gc
import importlib
import io
import os
import signal
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import typer


def build_app() -> typer.Typer:
    import pkgutil

    import typer

    from edge_runtime import __version__, commands

    def show_version(wanted: bool) -> None:
        if wanted:
            print(f"edge-runtime {__version__}")
            raise typer.Exit

    def options(
        version: bool = typer.Option(False, "--version", callback=show_version, help="Show the version."),
    ) -> None:
        """Replace the sensors, keep the model, label nothing again."""

    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(options)
    for module in pkgutil.iter_modules(commands.__path__):
        if not module.ispkg:
            importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def _hold_signals() -> None:
    """Until the service takes them over. A stop has nothing to save yet, and a reload waits for the start."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: os._exit(0))


def main() -> None:
    if sys.argv[1:2] == ["run"]:
        _hold_signals()  # before any slow import, which is why this module has none at its top
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin, and these arrays are no work for them.
    atexit.register(gc.freeze)  # Python's last look for cycles would go through all of torch, for half a second.

    from sensor_adapters.errors import InputError

    if isinstance(sys.stdout, io.TextIOWrapper):  # a name must not end a command under a locale that lacks its letters
        sys.stdout.reconfigure(encoding="utf-8" if sys.stdout.encoding == "ascii" else None, errors="backslashreplace")
    try:
        build_app()(prog_name="edge-runtime")
    except (InputError, OSError) as error:
        print(f"edge-runtime: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except MemoryError:
        sys.exit("edge-runtime: there is not enough memory for this")
