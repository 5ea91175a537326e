"""`edge-runtime status`"""

from __future__ import annotations

import json
import sys
from typing import Annotated

import typer

from edge_runtime.commands.options.state import StateDirOption, TaskOption, open_state_dir, whole_state_dir


def status(
    state_dir: StateDirOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write one JSON object.")] = False,
    mqtt: Annotated[str | None, typer.Option(metavar="URL", help="List every gateway on this broker instead.")] = None,
    task: TaskOption = None,
) -> None:
    """Show the sensors, the model and the handover, whether the service is running or stopped.

    With several tasks it lists them all, the worst first.
    """
    if mqtt is not None:
        from edge_runtime.status.fleet import show_fleet

        show_fleet(mqtt, as_json)
        return

    from edge_runtime.service.query import read_site, read_status, why_not_running
    from edge_runtime.status.site import site_text
    from edge_runtime.status.text import status_text
    from edge_runtime.store.state.site import SiteDir

    folder = SiteDir(whole_state_dir(state_dir))
    if task is None and folder.exists():
        site = read_site(folder)
        print(json.dumps(site, indent=2) if as_json else site_text(site))
        return
    if task is not None and folder.exists() and (why := why_not_running(folder, task)):
        print(f"{task} does not run: {why}", file=sys.stderr)
    found = read_status(open_state_dir(state_dir, task))
    print(json.dumps(found, indent=2) if as_json else status_text(found))


def register(app: typer.Typer) -> None:
    app.command()(status)
