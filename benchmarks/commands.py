"""Times the commands on an hour's and a week's log, beside the last release: python -m benchmarks.commands

Each is a whole process, and the two take turns. A figure is the median over the rounds, in seconds.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from subprocess import CalledProcessError

import numpy as np

from benchmarks.long_logs import LABELLED, WEEK, write_week
from benchmarks.release import ROOT, last_release, python


def timed(checkout: Path, inputs: Path) -> dict[str, float]:
    """Each command works on what the ones before it have made."""
    with tempfile.TemporaryDirectory() as name:
        folder, log, config = Path(name), inputs / "log.csv", ("--config", inputs / "map.yaml")
        state, twin, backup = folder / "state", folder / "twin", folder / "backup.tar.gz"
        python(checkout, "-m", "edge_runtime", "replay", inputs / "healthy.csv", *config, "--state-dir", twin)
        commands = {
            "inspect": ["inspect", log],
            "replay --report": ["replay", log, *config, "--report", folder / "report.html"],
            "replay --state-dir": ["replay", log, *config, "--state-dir", state],
            "history": ["history", "--from", "2000-01-01", "--state-dir", state],
            "backup": ["backup", backup, "--state-dir", state],
            "teach": ["teach", backup, "--state-dir", twin],
        }
        seconds = {}
        for command, arguments in commands.items():
            start = time.perf_counter()
            try:
                python(checkout, "-m", "edge_runtime", *arguments)
            except CalledProcessError as error:
                if "failed the check" not in error.stderr:  # `teach` has done all its work by then
                    raise
            seconds[command] = time.perf_counter() - start
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    print("| log | command | seconds | the last release |\n|---|---|---|---|")
    for size, frames in {"an hour": 3600, "a week": WEEK}.items():
        with tempfile.TemporaryDirectory() as name, last_release() as release:
            write_week(inputs := Path(name), frames)
            lines = (inputs / "log.csv").read_text().splitlines(keepends=True)
            (inputs / "healthy.csv").write_text("".join(lines[: LABELLED // 2]))
            seconds = defaultdict(list)
            for checkout in [ROOT, release] * rounds:
                for command, took in timed(checkout, inputs).items():
                    seconds[command].append(took)
        for command, turns in seconds.items():
            print(f"| {size} | {command} | {np.median(turns[::2]):.1f} | {np.median(turns[1::2]):.1f} |", flush=True)


if __name__ == "__main__":
    main()
