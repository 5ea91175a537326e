"""Waiting on a condition rather than for a time."""

import time


def wait_until(condition, what="the condition", timeout=60.0, every=0.02):
    """Return the first true result of `condition()`. The timeout is generous because it only bounds a failure."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up after {timeout:g} s of waiting for {what}")
        time.sleep(every)
    return result
