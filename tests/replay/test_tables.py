"""`replay_table`: a data frame gives what the same data give as a CSV file."""

import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from edge_runtime import replay_table
from edge_runtime.replay import PredictionFile, open_input, replay
from sensor_adapters.errors import InputError
from sensor_adapters.rejects import Rejects
from tests.pipeline.parts import ClassMeans

ROWS = 240
TIMES = pd.date_range("2026-03-14 13:00", periods=ROWS, freq="2s")
MAP = {"task": {"name": "pump", "classes": ["ok", "worn"], "every": "4s"}, "sensors": {"probe": {"channels": ["x"]}}}


@pytest.fixture
def light_learner(monkeypatch):
    monkeypatch.setattr("edge_runtime.replay.player.open_learner", lambda *_: ClassMeans())


def pump():
    random, worn = np.random.default_rng(0), np.arange(ROWS) // 30 % 2
    readings = {"probe.x": random.normal(5 * worn).round(2), "probe.y": random.integers(0, 9, ROWS)}
    return pd.DataFrame({"time": TIMES, **readings, "state": np.where(worn, "worn", "ok")})


def as_polars(table):
    return pl.DataFrame({name: table[name].tolist() for name in table})


SHAPES = {
    "as it is": lambda table: table,
    "with an index of times": lambda table: table.set_index("time"),
    "with such an index that has no name": lambda table: table.set_index("time").rename_axis(None),
    "with the time as index and column": lambda table: table.set_index("time", drop=False),
    "with an index of Unix time": lambda table: table.drop(columns="time").set_axis(TIMES.as_unit("s").asi8),
    "with an index of names": lambda table: table.set_axis([f"row {number}" for number in range(ROWS)]),
    "with the time of day beside the index": lambda table: table.set_axis(TIMES).assign(time=TIMES.time),
    "with the classes as numbers too": lambda table: table.assign(label=np.arange(ROWS) // 30 % 2),
    "in another zone": lambda table: table.assign(time=TIMES.tz_localize("UTC").tz_convert("Asia/Tokyo")),
    "with times as text": lambda table: table.assign(time=TIMES.strftime("%d.%m.%Y %H:%M:%S")),
    "with Unix time": lambda table: table.assign(time=TIMES.as_unit("ns").asi8),
    "shuffled": lambda table: table.sample(frac=1, random_state=0),
    "with nullable types": lambda table: table.convert_dtypes(),
    "with categories": lambda table: table.astype({"state": "category"}),
    "with numbers as text": lambda table: table.astype({"probe.x": str}),
    "with decimals": lambda table: table.assign(**{"probe.x": [Decimal(str(x)) for x in table["probe.x"]]}),
    "with two levels of names": lambda table: table.set_axis(
        pd.MultiIndex.from_tuples([("time", ""), ("probe", "x"), ("probe", "y"), ("state", "")]), axis=1
    ),
    "long": lambda table: table.melt(["time", "state"], var_name="channel"),
    "polars": as_polars,
    "polars, lazy and in another zone": lambda table: (
        as_polars(table).lazy().with_columns(pl.col("time").dt.replace_time_zone("UTC").dt.convert_time_zone("CET"))
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_table_gives_what_its_csv_file_gives(light_learner, tmp_path, shape):
    pump().rename(columns={"state": "label"}).to_csv(tmp_path / "log.csv", index=False)
    with open_input([tmp_path / "log.csv"], None, Rejects()) as (log, sensor_map):
        status = replay(log, sensor_map, [PredictionFile(tmp_path / "out.csv")])
    expected = pd.read_csv(tmp_path / "out.csv", parse_dates=["time"])

    result = replay_table(SHAPES[shape](pump()), label="state")
    said = result.predictions
    assert isinstance(said, pl.DataFrame if "polars" in shape else pd.DataFrame)
    assert type(result.events) is type(said)
    assert list(said.columns) == list(expected.columns)
    for name in ("time", "prediction", "generation", "unfamiliar"):
        assert said[name].to_list() == expected[name].to_list()
    assert said["confidence"].to_list() == pytest.approx(expected["confidence"].to_list(), abs=1e-4)
    assert result.status["accuracy"] == status["accuracy"]
    assert 0.8 < result.accuracy == pytest.approx(status["accuracy"][0]["accuracy"], abs=1e-4)
    assert result.events["text"].to_list()[0] == "probe came online."


def test_the_table_is_left_as_it_was(light_learner):
    table = pump().set_index("time")
    replay_table(table, label="state")
    pd.testing.assert_frame_equal(table, pump().set_index("time"))


def test_the_truth_is_scored_on_and_is_neither_learned_nor_a_reading(light_learner):
    table = pump().assign(state=np.arange(ROWS) // 30 % 2)
    table["told"] = table["state"].where(table.index < 60)
    table.loc[120:, "state"] = 1 - table["state"]
    result = replay_table(table, label="told", truth="state")
    assert (result.status["labels"], result.status["classes"]) == (60, ["0", "1"])
    assert [list(each.channels) for each in result.sensor_map.sensors.values()] == [["x", "y"]]
    assert 0.4 < result.accuracy < 0.55


@pytest.mark.parametrize(("options", "step"), [({}, 1), ({"rate": 0.1}, 10)])
def test_rows_with_no_time_follow_each_other(light_learner, caplog, options, step):
    table = pump().drop(columns="time").set_axis([0, 1, 2], axis=1)
    result = replay_table(table, label=2, **options)
    assert set(result.predictions["time"].diff().dt.total_seconds()[1:]) == {step}
    assert result.accuracy > 0.8
    assert ("a second apart" in caplog.text) == (not options)


@pytest.mark.parametrize("name", ["time", "millis", "Time [min]"])
def test_a_duration_keeps_its_length_whatever_unit_its_name_has(light_learner, name):
    table = pump().assign(time=TIMES - TIMES[0]).rename(columns={"time": name})
    times = replay_table(table, label="state", start="2026-03-14T13:00").predictions["time"]
    assert times.iloc[-1] == TIMES[-1].tz_localize("UTC")


def test_labels_of_single_precision_keep_their_digits(light_learner):
    table = pump().assign(state=np.float32([0.1, 0.2])[np.arange(ROWS) // 30 % 2])
    assert replay_table(table, label="state").status["classes"] == ["0.1", "0.2"]


def test_bad_cells_are_skipped_and_named_by_their_row(light_learner):
    table = pump()
    table.loc[9, "probe.x"], table.loc[19, "time"], table.loc[29, "probe.x"] = np.inf, pd.NaT, np.nan
    status = replay_table(table, label="state").status
    assert status["rejects"] == {"table": {"not a number": 1, "unreadable time": 1}}
    assert status["labels"] == ROWS - 1


def test_a_map_may_be_a_dict_or_a_file(light_learner, tmp_path):
    (tmp_path / "map.yaml").write_text(str(MAP))
    for each in (MAP, tmp_path / "map.yaml", str(tmp_path / "map.yaml")):
        status = replay_table(pump(), each, label="state").status
        assert (status["task"], status["frames"]) == ("pump", ROWS / 2)


@pytest.mark.parametrize("make", [lambda table: table, as_polars])
def test_with_no_prediction_the_table_still_has_its_columns(light_learner, make):
    result = replay_table(make(pump().drop(columns="state").head(20)), MAP)
    assert (len(result.predictions), len(result.predictions.columns), result.accuracy) == (0, 9, None)


@pytest.mark.parametrize(
    ("table", "options", "error", "message"),
    [
        (pump(), {"label": "stat"}, InputError, "no column 'stat' for label; did you mean 'state'"),
        (pump(), {"truth": "true"}, InputError, "no column 'true' for truth"),
        (pump(), {"label": "state", "truth": "state"}, InputError, "cannot be the truth too"),
        (
            pump().drop(columns="state").head(2),
            {"sensor_map": MAP, "onnx": "model.onnx"},
            InputError,
            "no predictor was learned",
        ),
        (pump(), {"timezon": "UTC"}, TypeError, "did you mean 'timezone'"),
        (pump(), {"timezone": "Mars"}, InputError, "timezone"),
        (pump().head(0), {}, InputError, "has no rows"),
        (pump()[["time", "state"]], {}, InputError, "has no readings"),
        (pump().set_axis(["time", "x", "x", "state"], axis=1), {}, InputError, "several columns called 'x'"),
        (pump().to_numpy(), {}, TypeError, "a pandas or polars DataFrame, and not ndarray"),
    ],
)
def test_bad_input_is_refused_with_its_cause(light_learner, table, options, error, message):
    with pytest.raises(error, match=message):
        replay_table(table, **options)


def test_the_service_imports_no_library_of_tables():
    code = "import sys, edge_runtime.cli, edge_runtime.service.runner; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "edge_runtime.service.runner" in modules
    assert not {"narwhals", "pandas", "polars"}.intersection(modules)


@pytest.mark.torch
def test_the_manual_goes_from_a_table_to_a_score_a_report_and_an_onnx_file(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/python.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), found := {})
    result = found["result"]
    assert result.accuracy > 0.95
    assert (result.status["labels"], result.status["generation"], found["status"]["labels"]) == (600, 2, 300)
    assert "handover_ready" in set(result.events["event"])
    assert f'"accuracy":{result.accuracy}' in Path("report.html").read_text(encoding="utf-8").replace(" ", "")
    assert found["names"] == ["ok", "worn"]
