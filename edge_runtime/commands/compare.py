"""`edge-runtime compare`"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from edge_runtime.commands.options.logs import with_log_options


@with_log_options
def compare(
    logs: Annotated[list[Path], typer.Argument(metavar="LOG...", help="Logs or recordings, or - for standard input.")],
    config: Annotated[Path | None, typer.Option(metavar="MAP", help="By default inferred from the log.")] = None,
    method: Annotated[
        list[str] | None,
        typer.Option("--method", "--methods", metavar="NAME[,NAME...]", help="May be repeated. By default all."),
    ] = None,
    truth: Annotated[Path | None, typer.Option(metavar="FILE", help="Score on these labels, unlearned.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", min=0, max=2**32 - 1, help="In place of the map's.")] = None,
    seeds: Annotated[int, typer.Option(metavar="N", min=1, max=100, help="Average over this many seeds.")] = 1,
    as_json: Annotated[bool, typer.Option("--json", help="Print the ranking as JSON.")] = False,
    *,
    log_flags: dict[str, Any],
) -> None:
    """Replay a log with several methods, and rank them by accuracy."""
    from edge_runtime.replay import open_input
    from edge_runtime.replay.terminal import ProgressBar
    from edge_runtime.report.comparing import Contest, ranking, ranking_text
    from edge_runtime.report.truth import read_truth
    from edge_runtime.sensor_map import load_map
    from edge_runtime.training import known_methods
    from sensor_adapters.logs.options import merge_log_flags
    from sensor_adapters.rejects import Rejects

    methods = known_methods([*dict.fromkeys(name.strip() for names in method or () for name in names.split(","))])
    given_map, rejects, runs = load_map(config) if config else None, Rejects(), []
    options = merge_log_flags(given_map.log if given_map else None, log_flags)
    with open_input(logs, given_map, rejects, options) as (log, sensor_map):
        labels = read_truth(truth, options, sensor_map.task.first_classes, rejects) if truth else None
        contest, first = Contest(log, sensor_map, labels, rejects), sensor_map.learner.seed if seed is None else seed
        for name in methods:
            for each in range(first, first + seeds):
                runs.append(contest.run(name, each % 2**32, [ProgressBar()]))
                print(f"{name}, seed {runs[-1]['seed']}: {runs[-1]['accuracy']:.3f}", file=sys.stderr)
    rows = ranking(runs)
    print(json.dumps(rows, indent=2) if as_json else ranking_text(rows, truth))


def register(app: typer.Typer) -> None:
    app.command()(compare)
