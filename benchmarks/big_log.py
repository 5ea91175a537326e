"""Shows that reading a log takes flat memory and linear time: `python -m benchmarks.big_log --sizes 20 200 2000`.

Each log is generated, read by `edge-runtime inspect` in a process of its own, checked, and deleted.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

CHANNELS = [f"c{number}" for number in range(9)]
START = 1_767_225_600
BLOCK = 10_000  # rows
KINDS = ("wide", "long", "json", "influx", "mqtt")


def template(kind: str, values: list[float]) -> str:
    """The lines of one row, with @ for its time."""
    fields = dict(zip(CHANNELS, values, strict=True))
    return {
        "wide": "@," + ",".join(map(str, values)),
        "long": "\n".join(f"@,imu,{name},{value}" for name, value in fields.items()),
        "json": '{"time":@,"sensor":"imu",' + json.dumps(fields)[1:],
        "influx": "imu " + ",".join(f"{name}={value}" for name, value in fields.items()) + " @",
        "mqtt": "@ plant/imu " + json.dumps(fields),
    }[kind] + "\n"


def write_log(path: Path, kind: str, megabytes: float, order: str) -> int:
    """Returns the number of readings."""
    rng = random.Random(0)
    rows = [template(kind, [round(rng.gauss(0, 10), 6) for _ in CHANNELS]).split("@") for _ in range(BLOCK)]
    count = int(megabytes * 1e6 * BLOCK / sum(len(f"{START}000".join(row)) for row in rows))
    step = {"forward": 1, "backward": count - 1, "shuffled": 1_000_000_007}[order]  # a prime visits every row
    headers = {"wide": "time," + ",".join(f"imu.{name}" for name in CHANNELS), "long": "time,sensor,channel,value"}
    with path.open("w") as file:
        file.write(headers.get(kind, "") + "\n")
        file.writelines(str(START * 1000 + n * step % count * 40).join(rows[n % BLOCK]) for n in range(count))
    return count * len(CHANNELS)


def measure(path: Path) -> tuple[int, float, float]:
    """Readings, CPU seconds and peak megabytes."""
    command = [sys.executable, "-m", "edge_runtime", "inspect", str(path), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        facts = json.load(process.stdout)
        _, _, usage = os.wait4(process.pid, 0)
    readings = sum(channel["count"] for channel in facts["channels"].values())
    return readings, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=float, nargs="+", default=[20, 200], metavar="MB")
    parser.add_argument("--kind", choices=KINDS, default="wide")
    parser.add_argument("--order", choices=("forward", "backward", "shuffled"), default="forward")
    arguments = parser.parse_args()
    print("| kind | order | size (MB) | readings | CPU (s) | MB/s | peak memory (MB) |\n|---|---|---|---|---|---|---|")
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as folder:
            written = write_log(path := Path(folder) / "log", arguments.kind, size, arguments.order)
            readings, seconds, memory = measure(path)
        if readings != written:
            sys.exit(f"wrote {written} readings, but read {readings}")
        cells = (
            arguments.kind,
            arguments.order,
            f"{size:g}",
            f"{readings:,}",
            f"{seconds:.1f}",
            f"{size / seconds:.1f}",
        )
        print(f"| {' | '.join(cells)} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    main()
