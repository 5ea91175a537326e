"""Users' text stays text in each CSV file that is written."""

import csv
import io
from contextlib import closing

import numpy as np
import pytest

from edge_runtime.common.micros import LONG_AGO, NEVER
from edge_runtime.records import Prediction
from edge_runtime.replay import PredictionFile
from edge_runtime.status import labels
from edge_runtime.store.frames import FrameStore
from edge_runtime.store.history import History, table
from sensor_adapters.logs.cells import label_name
from trainer.interface import Frames, Sensor


@pytest.mark.parametrize(
    ("text", "mark"),
    [
        *((text, "'") for text in ("=A1", "@A1", "+A1", "-A1", "-2+3", "+5V rail", "+1", "-1-1", "-1e")),
        *((text, "") for text in ("-1", "-0.5", "-2.5e-3", "a-b")),
    ],
)
def test_no_cell_is_a_formula_and_a_negative_number_stays_one(tmp_path, text, mark):
    said, cell = Prediction(1.0, text, 0.5, 1, "steady", 2), mark + text
    with closing(PredictionFile(tmp_path / "out.csv")) as file:
        file.start()
        file.record(said)
    [row] = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert row["prediction"] == cell

    labels.write_csv([labels.Stretch(0, 2, text, "1", "page", text)], written := io.StringIO())
    [row] = csv.DictReader(written.getvalue().splitlines())
    assert (row["label"], row["note"], label_name(row["label"])) == (cell, cell, text)

    with closing(FrameStore(tmp_path / "history", 10**6)) as store:
        store.declare([Sensor("s", (text,))])
        store.add([10**6], Frames(np.array([1.0]), {"s": np.float32([[-1.5]])}), [said])
        store.write(pack=True)
        table.write_csv(History(store), (LONG_AGO, NEVER), float, [(0, 2, text)], written := io.StringIO())
    [row] = csv.DictReader(written.getvalue().splitlines())
    assert (row["prediction"], row["label"], row[cell]) == (cell, cell, "-1.5")
