"""Which entry holds, and what a full ledger keeps."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_runtime.common.micros import LONG_AGO, NEVER, micros
from edge_runtime.link import Declaration
from edge_runtime.store.ledger import LabelEntry, Ledger
from edge_runtime.store.ledger import ledger as limits
from edge_runtime.store.ledger.entries import resolve
from trainer.interface import Frame, Frames, Sensor

SENSORS = Declaration(("ok", "worn"), (Sensor("s", ("s.x",)),))


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 6), st.sampled_from(["a", "b", None]), st.booleans())))
def test_runs_agree_with_labelling_each_frame_in_turn(labels):
    entries, frames = [], dict.fromkeys(range(28))
    for number, (first, length, name, undone) in enumerate(labels):
        entries.append(LabelEntry(0, name, first, first + length, "test", id=number, undone=undone))
        if not undone:
            frames |= dict.fromkeys(range(first, first + length + 1), name)
    assert [run.name for run in resolve(entries, 0, 27) for _ in range(run.first, run.last + 1)] == [*frames.values()]


@given(st.lists(st.tuples(st.sampled_from(["add", "stream", "wait", "frame", "undo"]), *[st.integers(0, 12)] * 2)))
def test_the_runs_that_a_ledger_keeps_up_are_those_of_its_entries(steps):
    ledger = Ledger()
    for step, first, length in steps:
        if step == "undo":
            ledger.undo(first)
        elif step == "frame":
            ledger.add_frame(Frame(first / 1e6, {}))
        elif step == "add":
            ledger.add(LabelEntry(0, "ab"[length % 2], first, first + length, "command"))
        else:
            until = first + length if step == "wait" else LONG_AGO
            ledger.add(LabelEntry(0, "a", first, first, "source", instant=True, until=until))
        for span in (LONG_AGO, NEVER), (first, length):
            assert ledger.runs(*span) == resolve(ledger.entries(), *span)


def test_a_full_ledger_keeps_a_rare_fault_an_overlap_and_what_people_said(tmp_path, monkeypatch):
    for name, value in {"RECENT_FRAMES": 100, "OLDER_FRAMES": 300, "SIFT_EVERY": 50, "MOST_ENTRIES": 200}.items():
        monkeypatch.setattr(limits, name, value)
    ledger = Ledger(tmp_path / "labels.sqlite")
    ledger.declare(SENSORS)
    for stamp in range(3000):
        ledger.add_frame(Frame(stamp, {"s": np.float32([stamp])}, 1, frozenset("s" if 50 <= stamp < 70 else "")))
        time = micros(stamp)
        if stamp == 20:
            ledger.add(LabelEntry(time, "ok", 0, micros(9), "command"))
            ledger.add(LabelEntry(time, "worn", micros(10), micros(19), "log", instant=True))
        elif stamp > 100 and stamp % 10:
            ledger.add(LabelEntry(time, "ok", time, time, "log", instant=True))
        ledger.flush(sync=False)
    ledger.commit()
    ledger.close()

    ledger = Ledger(tmp_path / "labels.sqlite")
    kept = {frame.stamp: frame.features["s"].item() for _, frame in ledger.frames(ledger.times(LONG_AGO, NEVER))}
    assert all(stamp == value for stamp, value in kept.items())
    assert {*range(10, 20), *range(50, 70), *range(2900, 3000)} <= kept.keys()
    assert 400 <= len(kept) <= 450
    entries = ledger.entries()
    assert len(entries) <= 210
    assert Counter((each.name, each.origin) for each in entries[:2]) == {("ok", "command"): 1, ("worn", "log"): 1}


def test_frames_that_cannot_be_written_stay_within_bounds_and_labelled_ones_go_last(monkeypatch):
    monkeypatch.setattr(limits, "MOST_UNWRITTEN", 50_000)
    ledger = Ledger()
    for stamp in range(1000):
        if stamp == 900:
            ledger.add(LabelEntry(0, "worn", micros(900), micros(949), "command"))
        ledger.add_frame(Frame(stamp, {"s": np.float32([0])}))
    assert (ledger.count(0, micros(899)) < 250, ledger.count(micros(900), NEVER)) == (True, 50)


def with_peak_memory(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("work", ["sift", "open"])
def test_a_full_ledger_needs_little_memory_beside_its_index(tmp_path, monkeypatch, work):
    """The process keeps what it took at its peak, and a site has a ledger for each machine."""
    for name, value in {"RECENT_FRAMES": 20_000, "OLDER_FRAMES": 20_000, "SIFT_EVERY": 1000}.items():
        monkeypatch.setattr(limits, name, value)
    ledger = Ledger(tmp_path / "labels.sqlite")
    ledger.declare(SENSORS)

    def add(first, end):
        stamps = np.arange(first, end, dtype=float)
        ledger.add_frames([*map(micros, stamps)], Frames(stamps, {"s": np.float32(stamps[:, None])}, 1))

    add(0, 40_000)
    for name, first in ("ok", 0), ("worn", 15_000):
        ledger.add(LabelEntry(0, name, micros(first), micros(first + 14_999), "command"))
    ledger.commit()
    add(40_000, 41_000)
    _, peak = with_peak_memory(ledger.commit)
    kept = ledger.times(LONG_AGO, NEVER)
    ledger.close()
    if work == "open":
        ledger, peak = with_peak_memory(lambda: Ledger(ledger.path))
        ledger.close()
    assert (len(kept), ledger.times(LONG_AGO, NEVER)) == (40_000, kept)
    assert peak / len(kept) < {"sift": 24, "open": 48}[work]  # bytes for each frame, of which the index has 16
