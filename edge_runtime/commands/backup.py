"""`edge-runtime backup` and `edge-runtime restore`"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from edge_runtime.commands.options.state import StateDirOption, TaskOption, open_state_dir


def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE.tar.gz", help="Where to write it.")],
    state_dir: StateDirOption = None,
    task: TaskOption = None,
) -> None:
    """Write the state to one file. The service may be running."""
    from edge_runtime.backup import back_up
    from edge_runtime.service.query import save_if_running

    folder = open_state_dir(state_dir, task)
    save_if_running(folder)
    back_up(folder, file)
    print(f"Wrote {file}. Keep the map with it.", file=sys.stderr)


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE.tar.gz", help="What `backup` wrote.")],
    state_dir: StateDirOption = None,
    replace: Annotated[bool, typer.Option("--replace", help="Set aside the state that is there.")] = False,
    another_machine: Annotated[
        bool, typer.Option("--another-machine", help="It is not the machine of the backup, so drop its scores.")
    ] = False,
    task: TaskOption = None,
) -> None:
    """Put a backup into a state directory. The service must be stopped. For a twin machine, see `teach`."""
    from edge_runtime.backup import restore
    from edge_runtime.status.text import copy_text
    from edge_runtime.store.state.runtime import read_runtime

    folder = open_state_dir(state_dir, task, new=True)
    aside = restore(file, folder, replace=replace, another_machine=another_machine)
    print(f"Restored {folder.path}." + (f" What it held is in {aside}." if aside else ""), file=sys.stderr)
    if another_machine:
        print(copy_text(read_runtime(folder).meta["status"]["task"]), file=sys.stderr)


def register(app: typer.Typer) -> None:
    app.command()(backup)
    app.command()(restore)
