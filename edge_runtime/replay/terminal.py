"""A replay at the terminal: its progress, its summary, and Ctrl-C."""

from __future__ import annotations

import signal
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TextIO

from rich.console import Console
from rich.progress import Progress

from edge_runtime.recording import Mark
from edge_runtime.records import Event, Record
from edge_runtime.replay.inputs import Replayable
from edge_runtime.replay.observers import Observer
from edge_runtime.replay.pacing import Pace, entries
from edge_runtime.sensor_map import SensorMap
from edge_runtime.status.snapshot import PipelineStatus
from edge_runtime.status.text import accuracy_table, warning_lines
from sensor_adapters.rejects import Rejects


class ProgressBar(Observer):
    """On standard error, where that is a terminal."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        self._bar = Progress(
            console=console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
            disable=not console.is_terminal,
        )
        self._task = self._bar.add_task("Replaying", total=1.0)

    def start(self) -> None:
        self._bar.start()

    def progress(self, share: float) -> None:
        self._bar.update(self._task, completed=share)

    def finish(self, status: PipelineStatus) -> None:
        self.close()

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()


class Summary(Observer):
    def __init__(self, rejects: Rejects, stream: TextIO, *, advice: bool = True) -> None:
        self._rejects, self._stream, self._advice = rejects, stream, advice
        self._events: Counter[str] = Counter()

    def record(self, record: Record) -> None:
        if isinstance(record, Event):
            self._events[record.event] += 1

    def finish(self, status: PipelineStatus) -> None:
        lines = [
            f"{status['task']}: {status['readings']} readings, {status['frames']} frames, {status['labels']} labels",
            f"Events: {', '.join(f'{count} {name}' for name, count in self._events.items()) or 'none'}",
            "",
            accuracy_table(status["accuracy"]),
        ]
        if notes := [
            *warning_lines(status, advice=self._advice),
            *(f"  {example}" for example in self._rejects.examples),
        ]:
            lines += ["", *notes]
        print("\n".join(lines), file=self._stream)


@contextmanager
def stop_on_signal(*, enabled: bool = True) -> Iterator[threading.Event]:
    """An event that the first SIGINT or SIGTERM sets. A second one has its usual effect."""
    stop = threading.Event()
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if enabled}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def on_signal(*_: object) -> None:
        restore()
        # A handler runs in the main thread, which may hold the event's lock at that moment.
        threading.Thread(target=stop.set).start()

    for number in usual:
        signal.signal(number, on_signal)
    try:
        yield stop
    finally:
        restore()


def publish(log: Replayable, sensor_map: SensorMap, url: str, speed: float) -> None:
    """Send the log to a broker at its pace. Nothing is learned here, since training would hold the readings up."""
    from edge_runtime.recording.publish import Publisher

    pace, sent = Pace(speed, threading.Event()), 0
    with closing(Publisher(sensor_map, url, speed)) as publisher, closing(ProgressBar()) as bar:
        bar.start()
        for entry in entries(log):
            if not isinstance(entry, Mark):
                pace.wait_for(entry.time)
                publisher.send(entry)
                bar.progress(log.progress)
                sent += 1
    print(f"Sent {sent} readings and labels.", file=sys.stderr)
