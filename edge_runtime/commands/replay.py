"""`edge-runtime replay`"""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edge_runtime.commands.options.logs import with_log_options
from edge_runtime.commands.options.state import TaskOption, open_state_dir
from edge_runtime.common.collecting import seldom_collecting
from sensor_adapters.errors import InputError

if TYPE_CHECKING:
    from edge_runtime.sensor_map import SensorMap


@with_log_options
@seldom_collecting()
def replay(
    logs: Annotated[list[Path], typer.Argument(metavar="LOG...", help="Logs or recordings, or - for standard input.")],
    config: Annotated[Path | None, typer.Option(metavar="MAP", help="By default inferred from the log.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write the predictions, with - to stdout.")
    ] = None,
    events: Annotated[Path | None, typer.Option(metavar="FILE.jsonl", help="Write the events.")] = None,
    estimates: Annotated[Path | None, typer.Option(metavar="FILE.jsonl", help="Write virtual sensors' values.")] = None,
    state_dir: Annotated[Path | None, typer.Option(metavar="DIR", help="Resume from here, and save here.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", min=0, max=2**32 - 1, help="In place of the map's.")] = None,
    speed: Annotated[float | None, typer.Option(metavar="X", help="Pace the log, at X times real time.")] = None,
    method: Annotated[str | None, typer.Option(metavar="NAME", help="In place of the map's, or of old3s-l.")] = None,
    publish: Annotated[str | None, typer.Option(metavar="URL", help="Only send the log to this MQTT broker.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a report, as one file.")] = None,
    truth: Annotated[Path | None, typer.Option(metavar="FILE", help="Score on these labels, unlearned.")] = None,
    fail_under: Annotated[float | None, typer.Option(metavar="X", help="Exit 1 if the accuracy is lower.")] = None,
    without: Annotated[
        list[str] | None, typer.Option(metavar="SENSOR[@TIME]", help="What if it had died then? TIME may be like +2h.")
    ] = None,
    task: TaskOption = None,
    *,
    log_flags: dict[str, Any],
) -> None:
    """Run a recorded log through the pipeline, and show how well it predicted."""
    from edge_runtime import replay as replaying
    from edge_runtime.replay import terminal
    from edge_runtime.report.review import Review, Wanted
    from edge_runtime.sensor_map import load_map
    from sensor_adapters.logs.options import merge_log_flags
    from sensor_adapters.rejects import Rejects

    if speed is not None and not 0 < speed < math.inf:
        raise InputError("--speed must be a number above 0")
    files = [(replaying.PredictionFile, out), (replaying.EventFile, events), (replaying.EstimateFile, estimates)]
    wanted = Wanted(report, truth, fail_under, tuple(without or ()))
    written = [*filter(None, [out, events, estimates, report])]
    _refuse_overwriting(written, [*logs, *filter(None, [config, truth])])
    if publish and (written or state_dir or wanted != Wanted()):
        raise InputError("--publish only sends the log, so it takes no --state-dir and no option that writes or scores")
    if without and state_dir:
        raise InputError("--without takes no --state-dir, since the state would keep a death that never happened")
    if task and not state_dir:
        raise InputError("--task needs --state-dir")
    given_map = load_map(config, of_site=task is not None) if config else None
    folder = open_state_dir(state_dir, task, new=True) if state_dir else None
    rejects = Rejects()
    map_notes: list[str] = []
    options = merge_log_flags(given_map.log if given_map else None, log_flags)
    with replaying.open_input(logs, given_map, rejects, options, folder, map_notes) as (log, sensor_map):
        if publish:
            terminal.publish(log, sensor_map, publish, speed or 1.0)
            return
        sensor_map = _overridden(sensor_map, seed=seed, method=method, estimates=estimates is not None)
        observers: list[replaying.Observer] = [kind(path) for kind, path in files if path]
        stream = sys.stderr if Path("-") in written else sys.stdout
        review = Review(wanted, log, sensor_map, options, rejects, map_notes)
        summary = terminal.Summary(rejects, stream, advice=not without)
        with terminal.stop_on_signal(enabled=state_dir is not None) as stop:
            status = replaying.replay(
                review.log,
                sensor_map,
                [*observers, *review.observers, terminal.ProgressBar(), summary],
                rejects=rejects,
                state_dir=folder,
                speed=speed,
                stop=stop,
            )
        if stop.is_set():
            print(f"Stopped and saved in {state_dir}. The same command, with another --out, goes on.", file=sys.stderr)
            raise typer.Exit(1)
        for text in review.conclude(status, logs):
            print(f"\n{text}", file=stream, flush=True)
    if failure := review.failure():
        print(f"edge-runtime: {failure}", file=sys.stderr)
        raise typer.Exit(1)


def _overridden(sensor_map: SensorMap, *, seed: int | None, method: str | None, estimates: bool) -> SensorMap:
    given = {key: value for key, value in {"seed": seed, "method": method}.items() if value is not None}
    task = sensor_map.task.model_copy(update={"virtual_sensors": True} if estimates else {})
    return sensor_map.model_copy(update={"learner": sensor_map.learner.model_copy(update=given), "task": task})


def _refuse_overwriting(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    taken = {path.resolve() for path in inputs}
    for path in outputs:
        if str(path) != "-" and not path.is_char_device():
            if path.resolve() in taken:
                raise InputError(f"{path} is given twice, and writing it would destroy the other")
            taken.add(path.resolve())


def register(app: typer.Typer) -> None:
    app.command()(replay)
