"""The thread that makes the frames of all tasks when they fall due."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable

GRACE = 0.25  # seconds after which a task's own thread sees to frames that are still due

MakeFrames = Callable[[], float]  # returns the seconds until it has to be called again


class FrameClock:
    """Tasks with the same period have their frames at the same moment. One thread takes them in turn.

    On their own threads they would interrupt each other, and nearly all would finish last.
    """

    def __init__(self) -> None:
        self._due: dict[MakeFrames, float] = {}  # on the monotonic clock
        self._changed, self._idle = threading.Condition(), threading.Event()
        self._wakes_at = math.inf
        self._is_running = False
        self._idle.set()

    def call_in(self, seconds: float, make_frames: MakeFrames) -> None:
        """In place of any call that was asked for before. `math.inf` asks for none."""
        with self._changed:
            if math.isinf(seconds):
                self._due.pop(make_frames, None)
                return
            due = self._due[make_frames] = time.monotonic() + seconds
            if not self._is_running:
                self._is_running = True
                threading.Thread(target=self._run, name="frames", daemon=True).start()
            elif due < self._wakes_at:
                self._changed.notify()

    def stand_aside(self) -> None:
        """Wait while frames are being made. It is for work that is less urgent."""
        self._idle.wait(GRACE)

    def _run(self) -> None:
        while due := self._wait():
            self._idle.clear()
            for make_frames in due:
                if (seconds := make_frames()) < math.inf:
                    with self._changed:  # The task may have asked for an earlier call meanwhile.
                        later = time.monotonic() + seconds
                        self._due[make_frames] = min(later, self._due.get(make_frames, later))
            self._idle.set()

    def _wait(self) -> list[MakeFrames]:
        """Until calls are due, and returns them. With none to wait for, the thread ends."""
        with self._changed:
            while self._due:
                now, self._wakes_at = time.monotonic(), min(self._due.values())
                if now >= self._wakes_at:
                    due = [each for each, moment in self._due.items() if moment <= now]
                    self._due = {each: moment for each, moment in self._due.items() if moment > now}
                    return due
                self._changed.wait(min(self._wakes_at - now, threading.TIMEOUT_MAX))
            self._is_running = False
            return []
