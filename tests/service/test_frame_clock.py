import math
import queue
import threading

from edge_runtime.service.frame_clock import FrameClock
from tests.support import wait_until


def test_tasks_that_are_due_together_take_turns_on_one_thread_and_are_called_again():
    clock, calls = FrameClock(), queue.SimpleQueue()

    def task(name, waits):
        return lambda: (calls.put((name, threading.current_thread())), waits.pop(0))[1]

    clock.call_in(3600, idle := task("idle", []))
    for name in "ab":
        clock.call_in(0.05, task(name, [0.05, math.inf]))
    names, threads = zip(*(calls.get(timeout=10) for _ in range(4)), strict=True)
    assert (names, len(set(threads))) == (tuple("abab"), 1)
    clock.call_in(math.inf, idle)
    clock.call_in(0, task("last", [math.inf]))
    name, thread = calls.get(timeout=10)
    wait_until(lambda: not thread.is_alive())
    assert (name, calls.empty()) == ("last", True)


def test_an_earlier_call_that_is_asked_for_meanwhile_is_kept():
    clock, calls = FrameClock(), []

    def make_frames():
        calls.append(len(calls))
        if len(calls) == 1:
            clock.call_in(0, make_frames)
            return 3600
        return math.inf

    clock.call_in(0, make_frames)
    wait_until(lambda: calls == [0, 1])
