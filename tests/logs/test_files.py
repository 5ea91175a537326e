"""Encodings, compression, several files, and order."""

import bz2
import gzip
import io
import lzma
import random
import tarfile
import tracemalloc
import zipfile

import pytest

from sensor_adapters.errors import InputError
from sensor_adapters.logs import files, open_logs, order, scan
from tests.logs.reading import T0, Read, pair

TEXT = f"time,Küche.temp,Küche.rh\n{T0},21.5,40\n{T0 + 60},-3.25,41.5\n"
PAIR = pair("Küche.temp", "Küche.rh")


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("./logs/log.csv")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_encodings(read, encoding, end):
    assert read(TEXT.replace("\n", end).encode(encoding)).series == PAIR


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", ["цех", "Łódź", "一号", "m€"])
@pytest.mark.parametrize("text", ["time,{}.t\n{},1\n", "{}.t,time\n1,{}\n", "time,s.t,label\n{1},1,{0}\n"])
def test_utf_16_with_no_mark_is_refused_where_it_would_be_garbled(read, text, name, encoding):
    data = text.format(name, T0).encode(encoding)
    with pytest.raises(InputError, match="--encoding utf-16-le"):
        read(data)
    result = read(data, encoding=encoding)
    assert name.rstrip("€") in str([result.series, result.classes])


def test_a_stated_encoding(read):
    assert list(read(f"time,цех.t\n{T0},1\n".encode("cp1251"), encoding="cp1251").series) == ["цех.t"]


@pytest.mark.parametrize(
    "pack",
    [gzip.compress, bz2.compress, lzma.compress, tarred, lambda data: zipped({"a.csv": data, "README.txt": "Hi"})],
)
def test_compression_is_recognised_by_content(read, pack):
    assert read(pack(TEXT.encode())).series == PAIR


def test_a_torn_compressed_file_gives_its_whole_lines(read):
    data = gzip.compress(("time,s.x\n" + "".join(f"{T0 + n},{n}.25\n" for n in range(5000))).encode())
    result = read(data[: len(data) // 2])
    series = result.series["s.x"]
    assert len(series) > 2000
    assert series == [(n, n + 0.25) for n in range(len(series))]
    assert "cut short" in result.rejects.examples[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"time,x\n", "no rows"),
        (b"Dear reader,\nthis is prose.\n", "no rows"),
        (random.Random(0).randbytes(4000), "not a text file"),
        (b"\x1f\x8bnot gzip at all", "damaged"),
        (b"fLaC\0\0", "convert it to WAV"),
        (b"\x28\xb5\x2f\xfd....", "zstd -dc"),
        (zipped({"xl/workbook.xml": ""}), "save it as CSV"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_says_why(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"nowhere\.csv: cannot be read: No such file"):
        Read(tmp_path / "nowhere.csv")


def test_a_folder_of_several_formats_is_merged_by_time(write, tmp_path):
    write(f"time,env.temp\n{T0 + 60},-3.25\n")
    write(f"env rh=40 {T0}\nenv rh=41.5 {T0 + 60}\n")
    write(f'{{"time":{T0},"sensor":"env","temp":21.5}}\n')
    write("time,env.temp\n", "idle.csv")
    result = Read(tmp_path)
    assert (result.series, result.times) == (pair("env.temp", "env.rh"), [0, 60])
    assert "idle.csv" in result.notes


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(files, "CHUNK", 2048)
    monkeypatch.setattr(order, "CELLS", 512)
    monkeypatch.setattr(order, "FAN_IN", 4)
    monkeypatch.setattr(scan, "SPOOL_BYTES", 8192)


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize("arrangement", ["in order", "newest first", "by series", "shuffled", "one stray"])
def test_any_order_gives_the_same_rows(read, arrangement):
    rows = [(time, name, "ab"[time % 2]) for time in range(1000) for name in "xyz"]
    rows = {
        "in order": rows,
        "newest first": rows[::-1],
        "by series": sorted(rows, key=lambda row: row[1]),
        "shuffled": random.Random(0).sample(rows, len(rows)),
        "one stray": rows[1:] + rows[:1],
    }[arrangement]
    lines = (f"{T0 + time},s.{name},{time},{label if name == 'x' else ''}\n" for time, name, label in rows)
    result = read("time,channel,value,label\n" + "".join(lines))
    assert result.times == list(range(1000))
    assert result.series == {f"s.{name}": [(time, time) for time in range(1000)] for name in "xyz"}
    assert result.classes == [(time, "ab"[time % 2]) for time in range(1000)]


@pytest.mark.usefixtures("small_limits")
def test_a_long_json_document_is_read_in_pieces(read):
    records = (f'{{\n"time": {T0 + n},\n"note": "a \\"}}{{ b",\n"x": {n}\n}}' for n in range(500))
    result = read("[" + ",\n".join(records) + ',\n{"x": 1}]')
    assert result.series == {"sensor.x": [(n, n) for n in range(500)]}
    assert ":2501: no time" in result.rejects.examples[0]


def test_readings_of_one_channel_at_one_time_keep_their_order(read):
    rows = [f"{T0},1\n", f"{T0},2\n", f"{T0 + 1},3\n"]
    for text in ("".join(rows), "".join(rows[::-1])):
        assert read("time,s.x\n" + text).series == {"s.x": [(0, 1), (0, 2), (1, 3)]}


@pytest.mark.parametrize("step", [1, -1])
def test_memory_does_not_grow_with_the_log(write, monkeypatch, step):
    monkeypatch.setattr(files, "CHUNK", 1 << 15)

    def peak(rows):
        path = write("time,a.x,a.y,a.z\n" + "".join(f"{T0 + step * n},1.5,2.5,3.5\n" for n in range(rows)))
        tracemalloc.start()
        with open_logs([path]) as log:
            assert sum(len(batch.times) for batch in log) == rows
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(120_000) < 1.2 * peak(40_000)


def test_exports_that_overlap_give_each_row_once(read):
    first, second = (
        "time,s.x,label\n" + "".join(f"{T0 + n},{n},a\n" for n in part) for part in (range(6), range(3, 9))
    )
    result = read(second, first)
    assert result.series == {"s.x": [(n, n) for n in range(9)]}
    assert result.classes == [(n, "a") for n in range(9)]
    assert "read once: 3" in result.notes
    assert "overlap in time" in result.notes


def test_a_fast_sensor_with_a_coarse_clock_keeps_equal_readings(read):
    assert read("time,s.x\n" + f"{T0},1\n" * 10).series == {"s.x": [(0, 1)] * 10}


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize("order_of_columns", [(0, 1, 2, 3), (3, 2, 1, 0)])
@pytest.mark.parametrize("per_second", [1, 1000])
def test_flaws_deep_in_a_clean_table_cost_only_themselves(read, order_of_columns, per_second):
    rows = [[(T0 + row) * per_second, row / 4, "" if row < 500 else -row, "ab"[row % 2]] for row in range(1500)]
    rows[300][0], rows[600][0], rows[900][1], rows[1200][2] = "", 7, "", "oops"
    lines = ([row[column] for column in order_of_columns] for row in [["time", "s.x", "s.y", "label"], *rows])
    result = read("".join(",".join(map(str, line)) + "\n" for line in lines))
    kept = [row for row in range(1500) if row not in (300, 600)]
    assert result.series == {
        "s.x": [(row, row / 4) for row in kept if row != 900],
        "s.y": [(row, -row) for row in kept if row >= 500 and row != 1200],
    }
    assert result.classes == [(row, "ab"[row % 2]) for row in kept]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("before", [files.CHUNK - 2, files.CHUNK - 1, 3 * files.CHUNK + 5])
def test_the_first_accent_may_come_late_or_where_a_piece_ends(tmp_path, encoding, before):
    text = (f"{T0},21.5,ok\n" * before)[:before] + f"état\n{T0},3,défaut\n"
    (path := tmp_path / "log.csv").write_bytes(text.encode(encoding))
    assert "".join(files.LogFile("log", path, None).pieces())[before - 9 :] == text[before - 9 :]


@pytest.mark.parametrize(("before", "after"), [(b"\xff\x8d boot\n", b""), (b"", b"1,d\xc3")])
def test_a_damaged_line_does_not_spoil_the_accents_of_the_others(tmp_path, before, after):
    text = f"time,Küche.temp,label\n{T0},3,défaut\n"
    (path := tmp_path / "log.csv").write_bytes(before + text.encode() + after)
    assert text in "".join(files.LogFile("log", path, None).pieces())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["°", "€", "größe", "Maß", "µg/m³"])
def test_a_short_file_keeps_its_signs(read, encoding, name):
    assert read(f"time,x,label\n{T0},1,{name}\n".encode(encoding)).classes == [(0, name)]


def test_rows_that_another_program_appended_in_another_encoding(read):
    rows = [f"{T0 + n},1,défaut\n".encode(encoding) for n, encoding in enumerate(["utf-8", "cp1252", "utf-8"])]
    assert read(b"time,x,label\n" + b"".join(rows)).classes == [(n, "défaut") for n in range(3)]


def test_a_capture_may_begin_with_a_stray_nul(read):
    assert read(b"\0" + "t=21.5°C\n".encode() * 2, rate=1, start="2026-03-14T13:00").series == {
        "sensor.t": [(0, 21.5), (1, 21.5)]
    }
