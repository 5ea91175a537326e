"""Which entry holds, and what a full ledger and a full frame store keep."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_runtime.common.micros import LONG_AGO, NEVER, micros
from edge_runtime.store.frames import FrameStore, Limits
from edge_runtime.store.ledger import LabelEntry, Ledger
from edge_runtime.store.ledger.entries import resolve
from tests.support.frames import add_frames, kept_frames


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
            if first > ledger.kept.newest:
                add_frames(ledger.frames, [first / 1e6])
                ledger.offer([first])
        elif step == "add":
            ledger.add(LabelEntry(0, "ab"[length % 2], first, first + length, "command"))
        else:
            until = first + length if step == "wait" else LONG_AGO
            ledger.add(LabelEntry(0, "a", first, first, "source", instant=True, until=until))
        for span in (LONG_AGO, NEVER), (first, length):
            assert ledger.runs(*span) == resolve(ledger.entries(), *span)


def opened(folder, history=0, **limits):
    ledger = Ledger(folder / "labels.sqlite", FrameStore(folder / "history.sqlite", history), most_entries=200)
    ledger.frames.limits = Limits(**limits)
    return ledger


@pytest.mark.parametrize("history", [0, 2000])
def test_when_full_they_keep_a_rare_fault_an_overlap_and_what_people_said(tmp_path, history):
    ledger = opened(tmp_path, history, recent_frames=100, pinned_frames=300, thin_every=50)
    for stamp in range(3000):
        add_frames(ledger.frames, [stamp], overlap=50 <= stamp < 70)
        time = micros(stamp)
        if stamp == 20:
            ledger.add(LabelEntry(time, "ok", 0, micros(9), "command"))
            ledger.add(LabelEntry(time, "worn", micros(10), micros(19), "log", instant=True))
        elif stamp > 100 and stamp % 10:
            ledger.add(LabelEntry(time, "ok", time, time, "log", instant=True))
        ledger.flush(sync=False)
    ledger.commit()
    ledger.close()

    ledger = opened(tmp_path)
    kept = kept_frames(ledger.frames)
    assert all(features == {"s": np.float32(stamp + 0.1).tobytes()} for stamp, (features, *_) in kept.items())
    assert sum(block.size for block in ledger.frames.blocks(LONG_AGO, NEVER)) < 2 * len(kept)
    assert {*range(10, 20), *range(50, 70), *range(2900, 3000)} <= kept.keys()
    assert 400 <= len(kept) <= 450
    entries = ledger.entries()
    assert len(entries) <= 210
    assert Counter((each.name, each.origin) for each in entries[:2]) == {("ok", "command"): 1, ("worn", "log"): 1}


def test_frames_that_cannot_be_written_stay_within_bounds_and_labelled_ones_go_last(tmp_path):
    ledger = opened(tmp_path / "later", unwritten_bytes=100_000)
    ledger.add(LabelEntry(0, "worn", micros(900), micros(949), "command"))
    for first in range(0, 20_000, 500):
        add_frames(ledger.frames, range(first, first + 500))
    with pytest.raises(OSError, match="later"):
        ledger.commit()
    (tmp_path / "later").mkdir()
    ledger.commit()
    ledger.close()
    kept = kept_frames(opened(tmp_path / "later").frames)
    assert (len(kept) < 4200, kept.keys() >= {*range(900, 950), *range(19_500, 20_000)}) == (True, True)


def with_peak_memory(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("work", ["thin", "open"])
def test_a_full_store_needs_little_memory_beside_its_index(tmp_path, work):
    """The process keeps what it took at its peak, and a site has a store for each machine."""
    ledger = opened(tmp_path, recent_frames=20_000, pinned_frames=20_000, thin_every=1000)

    def add(first, end):
        add_frames(ledger.frames, range(first, end))

    add(0, 40_000)
    for name, first in ("ok", 0), ("worn", 15_000):
        ledger.add(LabelEntry(0, name, micros(first), micros(first + 14_999), "command"))
    ledger.commit()
    add(40_000, 41_000)
    _, peak = with_peak_memory(ledger.commit)
    kept = ledger.kept.times(LONG_AGO, NEVER)
    ledger.close()
    if work == "open":
        ledger, peak = with_peak_memory(lambda: opened(tmp_path))
        ledger.close()
    assert (len(kept), ledger.kept.times(LONG_AGO, NEVER)) == (40_000, kept)
    assert peak / len(kept) < {"thin": 30, "open": 48}[work]  # bytes for each frame, of which the index has 16


@pytest.mark.parametrize(("overlap", "lost"), [(False, 14), (True, 0)])
def test_a_kill_after_a_sync_loses_no_frame_of_an_overlap_and_few_others(tmp_path, overlap, lost):
    ledger = opened(tmp_path)
    for stamp in range(60):
        add_frames(ledger.frames, [stamp], overlap=overlap)
        ledger.flush(sync=True)
    ledger.close()
    assert list(kept_frames(opened(tmp_path).frames)) == list(range(60 - lost))
