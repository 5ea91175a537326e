"""The --state-dir and --task options of the commands that fall back to a default."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from edge_runtime.store.state import StateDir

StateDirOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="By default ~/.local/state/edge-runtime, or the installed service's."),
]
TaskOption = Annotated[str | None, typer.Option(metavar="NAME", help="Which one, where a service runs several.")]


def open_state_dir(path: Path | None, task: str | None, *, new: bool = False) -> StateDir:
    """That of one task. With `new` it need not be there yet."""
    from edge_runtime.store.state.site import SiteDir

    return SiteDir(whole_state_dir(path)).choose(task, new=new)


def whole_state_dir(path: Path | None) -> StateDir:
    from edge_runtime.store.state import StateDir, default_state_dir

    return StateDir(path or default_state_dir())
