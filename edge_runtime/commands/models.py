"""`edge-runtime models`"""

from __future__ import annotations

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from edge_runtime.commands.options.state import StateDirOption, TaskOption, open_state_dir
from sensor_adapters.errors import InputError

if TYPE_CHECKING:
    from edge_runtime.store.state import StateDir


def list_(
    state_dir: StateDirOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write one JSON list.")] = False,
    task: TaskOption = None,
) -> None:
    """List the predictors that are kept."""
    from edge_runtime.common.tables import table
    from edge_runtime.records import iso_time
    from edge_runtime.service.query import read_status, save_if_running
    from edge_runtime.store.state.shelf import Shelf

    folder = open_state_dir(state_dir, task)
    save_if_running(folder)
    status, shelf = read_status(folder), Shelf(folder)
    kept = {each.meta["version"]: each.meta for each in [shelf.pinned(), *map(shelf.get, shelf.versions())] if each}
    rows = [
        {
            **{key: value for key, value in meta.items() if key != "exported"},
            "time": iso_time(meta["time"]),
            "served": n == status["model_version"],
            "pinned": n == status["pinned"],
        }
        for n, meta in sorted(kept.items())
    ]
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    notes = [", ".join(key for key in ("served", "pinned", "overlap") if row[key]) for row in rows]
    cells = [
        [row["version"], row["generation"], row["time"], ", ".join(row["sensors"]), note]
        for row, note in zip(rows, notes, strict=True)
    ]
    print(table(["version", "generation", "made", "sensors", ""], cells) if rows else "There is no predictor yet.")


def rollback(state_dir: StateDirOption = None, task: TaskOption = None) -> None:
    """Pin the newest predictor that is older than the one served, and knows a sensor that is online."""
    from edge_runtime.service.query import read_status
    from edge_runtime.store.state.shelf import Shelf

    folder = open_state_dir(state_dir, task)
    status, shelf = read_status(folder), Shelf(folder)
    online = {name for name, sensor in status["sensors"].items() if sensor["state"] == "online"}
    older = (shelf.get(version) for version in reversed(shelf.versions()) if version < status["model_version"])
    for predictor in filter(None, older):
        if not online or online.intersection(predictor.meta["sensors"]):
            _pin(folder, predictor.meta["version"])
            return
    raise InputError(f"{folder.path} keeps no predictor older than the one served that knows a live sensor")


def pin(
    version: Annotated[int | None, typer.Argument(help="From `models list`. By default the one served.")] = None,
    state_dir: StateDirOption = None,
    task: TaskOption = None,
) -> None:
    """Serve one predictor until `unpin`, also after a restart. Training goes on."""
    from edge_runtime.service.query import save_if_running
    from edge_runtime.store.state.runtime import served_predictor

    folder = open_state_dir(state_dir, task)
    if version is None:
        save_if_running(folder)
        if (served := served_predictor(folder)) is None:
            raise InputError(f"{folder.path} holds no predictor")
        version = served.meta["version"]
    _pin(folder, version)


def unpin(state_dir: StateDirOption = None, task: TaskOption = None) -> None:
    """Serve the newest predictor again."""
    _pin(open_state_dir(state_dir, task), None)


def accept(state_dir: StateDirOption = None, task: TaskOption = None) -> None:
    """Serve a new predictor that is withheld because it has lost a class."""
    from edge_runtime.service.control import ask
    from edge_runtime.service.query import read_status, save_if_running
    from edge_runtime.store.state.runtime import read_runtime
    from edge_runtime.store.state.shelf import Shelf

    folder = open_state_dir(state_dir, task)
    save_if_running(folder)
    status, shelf, last = read_status(folder), Shelf(folder), read_runtime(folder).meta["predictor"]
    if not (lost := status["lost_classes"]):
        raise InputError("no predictor is withheld, so there is nothing to accept")
    shelf.accept([*shelf.accepted(last), *lost], last)
    running = ask(folder.path, {"command": "models"}) is not None
    if running and read_status(folder)["lost_classes"]:
        raise OSError("the service still withholds the predictor; `edge-runtime status` says why")
    when = "after `models unpin`" if status["pinned"] else "now" if running else "from the next start"
    print(f"The new predictor is served {when}. It takes {', '.join(lost)} for other classes.", file=sys.stderr)


def _pin(folder: StateDir, version: int | None) -> None:
    from edge_runtime.service.control import ask
    from edge_runtime.service.query import read_status
    from edge_runtime.store.state.shelf import Shelf

    read_status(folder)  # refuses a folder that is no state directory
    if version is None:
        Shelf(folder).unpin()
    else:
        Shelf(folder).pin(version)
    running = ask(folder.path, {"command": "models"}) is not None
    if running and read_status(folder)["pinned"] != version:
        raise OSError(f"the service could not load predictor {version}; its log says why")
    what = "The newest predictor" if version is None else f"Predictor {version} is pinned until `models unpin`, and"
    print(f"{what} {'is served now' if running else 'will be served at the next start'}.", file=sys.stderr)


def register(app: typer.Typer) -> None:
    models = typer.Typer(
        no_args_is_help=True, help="List predictors, and choose the one served.", rich_markup_mode=None
    )
    models.command("list")(list_)
    for command in (rollback, pin, unpin, accept):
        models.command()(command)
    app.add_typer(models, name="models")
