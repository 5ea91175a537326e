"""`status --mqtt` on simulated gateways and a local Mosquitto: python -m benchmarks.fleet [--gateways 1000]"""

from __future__ import annotations

import argparse
import contextlib
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from edge_runtime.records import iso_time
from edge_runtime.status.retained import to_retain
from tests.support import COMMAND, Broker
from tests.support.statuses import known_states

#: Of each 100 gateways. The first ten are states of a real pipeline.
MIX = {
    "well": 70,
    **dict.fromkeys(["fault", "dead", "handover"], 4),
    **dict.fromkeys(["unfamiliar", "limit", "unplugged", "outage", "untaught", "unsure"], 2),
    **dict.fromkeys(["offline", "stale", "gateway offline"], 2),
}
STATUS_EVERY = 10.0  # seconds, as by default
TICK = 0.02

# A child's peak memory starts at that of its parent, so a small process starts the command and measures it.
_MEASURE = """
import resource, subprocess, sys, time
began = time.monotonic()
subprocess.run(sys.argv[2:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.monotonic() - began, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6, file=open(sys.argv[1], "w"))
"""


class Simulated(NamedTuple):
    topic: str
    state: str
    status: Any
    truth: tuple[str, str | None]  # the level and the prediction

    def messages(self) -> Iterator[tuple[str, str]]:
        """What it leaves retained now."""
        status = self.status | {"time": iso_time(time.time() - 600 * (self.state == "stale"))}
        if self.state == "gateway offline":
            will = f"edge-runtime/{status['host']}/status"
            status["outputs"] = {"mqtt": {"topic": self.topic, "gateway": will}}
            yield will, json.dumps({"status": "offline"})
        gone = {"task": status["task"], "status": "offline", "running": False}
        yield f"{self.topic}/status", json.dumps(gone if self.state == "offline" else to_retain(status))


def simulate(count: int) -> list[Simulated]:
    known, states = known_states(), list(Counter(MIX).elements())
    gateways = []
    for number in range(count):
        state = states[number * 37 % len(states)]  # spread over the halls
        status, level, prediction, _ = known.get(state) or (known["well"].status, "blind", None, None)
        named = status | {"task": f"pump-{number}", "host": f"gateway-{number}"}
        gateways.append(Simulated(f"plant/hall-{number // 100}/pump-{number}", state, named, (level, prediction)))
    return gateways


def publish(port: int, gateways: Sequence[Simulated], rate: float, sent: Any) -> None:
    """For ever, over one connection: each running gateway's status in turn, and `rate` predictions a second."""
    client = Client(CallbackAPIVersion.VERSION2)
    client.connect(Broker.host, port)
    running = [each for each in gateways if each.state not in ("offline", "stale", "gateway offline")]
    said = [(f"{x.topic}/prediction", json.dumps(x.status["current"])) for x in running if x.status["current"]]
    began, statuses = time.monotonic(), 0
    while True:
        passed = time.monotonic() - began
        while statuses < passed / STATUS_EVERY * len(running):
            for topic, payload in running[statuses % len(running)].messages():
                client.publish(topic, payload, retain=True)
            statuses += 1
        for number in range(sent.value, due := int(passed * rate)):
            client.publish(*said[number % len(said)])
        sent.value = due
        client.loop(TICK)


@contextlib.contextmanager
def traffic(port: int, gateways: Sequence[Simulated], rate: float) -> Iterator[Any]:
    sent = multiprocessing.Value("q", 0)
    process = multiprocessing.Process(target=publish, args=(port, gateways, rate, sent))
    process.start()
    try:
        yield sent
    finally:
        process.kill()
        process.join()


def measure(folder: Path, *arguments: str) -> tuple[subprocess.CompletedProcess[str], list[float]]:
    """Also gives the seconds, the processor's seconds and the peak megabytes."""
    command = [sys.executable, "-c", _MEASURE, str(folder / "used"), COMMAND, "status", "--mqtt", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    return result, [float(each) for each in (folder / "used").read_text().split()]


def trial(count: int, rate: float, others: int, runs: int) -> bool:
    """Prints a row. Returns False if a machine was flagged wrongly, or was missed with no warning."""
    gateways = simulate(count)
    with tempfile.TemporaryDirectory() as name, contextlib.closing(Broker(Path(name)).start()) as broker:
        for number in range(others):
            broker.publish(f"homeassistant/sensor/{number}/config", {"name": "x" * 500}, retain=True, qos=0)
        for each in gateways:
            for topic, payload in each.messages():
                broker.publish(topic, payload, retain=True)
        url, began = f"mqtt://{broker.host}:{broker.port}", time.monotonic()
        with traffic(broker.port, gateways, rate) as sent:
            tables = [measure(Path(name), url) for _ in range(runs)]
            result, _ = measure(Path(name), url, "--json")
            reached = sent.value / (time.monotonic() - began)
    found = {topic: each["condition"] for topic, each in json.loads(result.stdout).items()}
    right = sum(
        (x := found.get(each.topic)) is not None and (x["level"], x["prediction"]) == each.truth for each in gateways
    )
    warned = sum("incomplete" in each.stderr for each in (result, *(table for table, _ in tables)))
    seconds, processor, megabytes = map(statistics.median, zip(*(used for _, used in tables), strict=True))
    cells = [f"{count:,}", f"{reached:,.0f}", f"{others:,}", f"{len(found):,}", f"{right:,}"]
    cells += [f"{warned} of {runs + 1}", f"{seconds:.1f} s", f"{processor:.1f} s", f"{megabytes:.0f} MB"]
    print("|", " | ".join(cells), "|", flush=True)
    silent = any(len(table.stdout.splitlines()) - 3 < count and not table.stderr for table, _ in tables)
    return right == len(found) and not silent and (len(found) == count or bool(result.stderr))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gateways", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    count = options.gateways
    print(f"load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    print("| gateways | predictions a second | other retained | found | right | warned | time | processor | memory |")
    print("|---" * 9 + "|")
    cases = [(count, 0, 0), (count, count, 0), (count, 10 * count, 15 * count), (5 * count, count, 0)]
    passed = [trial(*case, options.runs) for case in cases]
    sys.exit(0 if all(passed) else "A machine was flagged wrongly, or was missed with no warning.")


if __name__ == "__main__":
    main()
