"""The demo as a device on a pseudo-terminal, read by `edge-runtime run` in a process of its own."""

from __future__ import annotations

import json
import math
import os
import shlex
import shutil
import subprocess
import sys
import threading
import time
import tty
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from edge_runtime.demo.maps import map_text
from edge_runtime.demo.narration import Narrator, make_folder
from edge_runtime.demo.pump import RATE, SECONDS, Run, simulate
from edge_runtime.replay.terminal import stop_on_signal
from edge_runtime.service.query import running_status
from edge_runtime.status.text import dashboard_url
from edge_runtime.store.state import StateDir
from sensor_adapters.errors import InputError

START_PATIENCE = 120.0  # seconds


def run_live(folder: Path, seed: int, speed: int, page_port: int | None) -> None:
    run, config, state_dir = simulate(seed), folder / "live.yaml", folder / "live-state"
    make_folder(folder)
    with StateDir(state_dir).lock():  # each demo starts afresh, but never under one that is running
        shutil.rmtree(state_dir)
    with stop_on_signal() as stop, _terminal() as (device, port):
        config.write_text(map_text(seed, speed, port, page_port))
        narrator = Narrator(run)
        print(
            f"It writes to {port} at {speed} times real time, for {SECONDS / speed:.0f} s or until Ctrl-C. Meanwhile:\n"
            f"  edge-runtime status --state-dir {shlex.quote(str(state_dir))}\n",
            flush=True,
        )
        command = [sys.executable, "-m", "edge_runtime", "run", "--config", str(config), "--state-dir", str(state_dir)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:
            try:
                _wait_until_ready(service, state_dir, stop)
                # Each of the pump's seconds ends a little before a frame, so that its label is in time for that frame.
                period = round(1 / speed, 6)
                start = math.ceil(time.time() / period) * period
                listener = threading.Thread(target=_listen, args=(service.stdout, narrator, start, period), daemon=True)
                listener.start()
                _play(run, device, start - period / 2, period, service, stop)
            finally:
                service.terminate()
            listener.join()
    if service.returncode and not stop.is_set():
        raise OSError(f"the service ended with status {service.returncode}")
    narrator.conclude()


@contextmanager
def _terminal() -> Iterator[tuple[int, str]]:
    device, port = os.openpty()
    try:
        tty.setraw(port)
        os.set_blocking(device, False)  # like a real device, it does not wait for a reader
        yield device, os.ttyname(port)
    finally:
        os.close(device)
        os.close(port)


def _wait_until_ready(service: subprocess.Popen[str], state_dir: Path, stop: threading.Event) -> None:
    """Sped up, the pump would be through its baseline before torch has been imported."""
    deadline = time.monotonic() + START_PATIENCE
    while not stop.wait(0.2):
        if service.poll() is not None or time.monotonic() > deadline:
            raise OSError("the service did not start")
        status = running_status(StateDir(state_dir))
        if status and status["sources"]["usb"]["connected"] and status["learner"]:
            if (url := dashboard_url(status)) is None:
                raise InputError(
                    f"there is no page: {status['problems']['dashboard'].partition(';')[0]}. Give another --port."
                )
            print(f"Watch it at {url}", flush=True)
            return


def _play(
    run: Run, device: int, start: float, period: float, service: subprocess.Popen[str], stop: threading.Event
) -> None:
    start += time.monotonic() - time.time()
    for step in range(1, SECONDS * RATE + 1):
        if stop.wait(max(start + step * period / RATE - time.monotonic(), 0)) or service.poll() is not None:
            return
        rows = {name: table[step - 1] for name, table in run.readings.items()}
        lines = [f"{name}:{','.join(map(str, row))}\n" for name, row in rows.items() if not math.isnan(row[0])]
        if label := run.label(step):
            lines.append(f"label:{json.dumps({'label': label})}\n")
        with suppress(BlockingIOError):
            os.write(device, "".join(lines).encode())


def _listen(lines: Iterable[str], narrator: Narrator, start: float, period: float) -> None:
    for line in lines:
        record = json.loads(line)
        moment = datetime.fromisoformat(record["time"].replace("Z", "+00:00")).timestamp()
        narrator.hear((moment - start) / period, record)
