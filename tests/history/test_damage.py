"""Each sector of a history is lost in turn."""

import io
import shutil
from contextlib import closing

import pytest

from edge_runtime.common.micros import LONG_AGO, NEVER, micros
from edge_runtime.records import Event
from edge_runtime.store.frames import FrameStore
from edge_runtime.store.history import History
from edge_runtime.store.history.table import write_csv
from tests.history.test_history import DAY, START, filled, noise
from tests.support.disk import each_sector_zeroed


def as_csv(history):
    write_csv(history, (LONG_AGO, NEVER), float, [], text := io.StringIO())
    return set(text.getvalue().splitlines()[1:])


def plotted(history):
    summary, _ = history.summary(micros(START), micros(START + DAY), micros(32))
    return {(time, step.tobytes()) for time, step in zip(summary.times, summary.table, strict=True)}


def events(history):
    return set(map(str, history.events(micros(START), micros(START + DAY), 100)))


@pytest.mark.parametrize("size", [512, 4096])
def test_what_is_read_is_right_a_loss_is_told_and_writing_goes_on(tmp_path, caplog, size):
    with closing(FrameStore(tmp_path / "whole", 10**9)) as store:
        for minute in range(0, 20, 2):
            filled(None, noise(10 + 4 * minute), start=START + 60 * minute, store=store)
            store.add_event(Event(START + minute, "sensor_dead", "a" * 40 * minute))
            store.write(pack=minute < 18)
        whole = {read: read(History(store)) for read in (as_csv, plotted, events)}
    path = tmp_path / "state/history"
    for start, data in each_sector_zeroed((tmp_path / "whole").read_bytes(), size):
        shutil.rmtree(path.parent, ignore_errors=True)
        path.parent.mkdir()
        path.write_bytes(data)
        for read, expected in whole.items():
            caplog.clear()
            with closing(FrameStore(path, writable=False)) as store:
                try:
                    found, remark = read(History(store)), caplog.text
                except OSError as error:
                    found, remark = set(), str(error)
            assert found == expected or (found < expected and "damaged" in remark), (start, read.__name__)
        with closing(filled(path, noise(5), start=START + 1190, limit=8000)) as store:
            store.write(pack=True)
            assert sum(len(each.times) for each in store.blocks(micros(START + 1190), NEVER)) == 5, start
