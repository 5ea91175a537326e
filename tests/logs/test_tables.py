"""Numbers, names and bad lines in tables."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sensor_adapters.errors import InputError
from tests.logs.reading import SAMPLES, T0, Read


def column(*cells, separator=";"):
    return f"time{separator}s.x\n" + "".join(f"{T0 + row}{separator}{cell}\n" for row, cell in enumerate(cells))


def values(result):
    return [value for _, value in result.series["s.x"]]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234,5", "1.234", "2,5"], [1234.5, 1234, 2.5]),
        (["1,234.5", "1,234", "2.5"], [1234.5, 1234, 2.5]),
        (["1 234,5", "1\u00a0234", "1'234.5"], [1234.5, 1234, 1234.5]),
        (["1,234", "2,345"], [1.234, 2.345]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["\u22123,5", "(2)", "4-", "+1,5E-01", " ,5 "], [-3.5, -2, -4, 0.15, 0.5]),
        (["ON", "off", "True"], [1, 0, 1]),
        (["1", "NAN", "", "n/a", "unavailable", "-", "null", "2"], [1, 2]),
    ],
)
def test_numbers(read, cells, expected):
    result = read(column(*cells))
    assert (values(result), result.rejects.total) == (expected, 0)


@pytest.mark.parametrize("cell", ["#DIV/0!", "inf", "1e999", "1_0", "1.2.3", "about 5", "5x", "0x1F", "1.2 kW"])
def test_a_bad_cell_is_counted_and_costs_only_itself(read, cell):
    result = read(f"time,s.x,s.y\n{T0},900 W,1\n{T0 + 1},{cell},2\n{T0 + 2},3,3\n")
    assert (values(result), len(result.series["s.y"])) == ([900, 3], 3)
    (example,) = result.rejects.examples
    assert ":3: " in example
    assert cell in example


def test_a_comma_before_three_digits_is_ambiguous(read):
    text = column("1,234", "999", separator="\t")
    with pytest.raises(InputError, match=r":2: 1,234 is ambiguous.*--decimal"):
        read(text)
    assert values(read(text, decimal=",")) == [1.234, 999]
    assert values(read(text, decimal=".")) == [1234, 999]


def test_bad_lines_are_counted_by_number_in_every_chunk(read):
    lines = [f"{T0 + row},{row},{row}.5" for row in range(30_000)]
    bad = {5: "garbage", 12_000: f"{T0},1,2,3", 20_000: "yesterday,1,2", 25_000: f'{T0},"1', 29_999: f"{T0 + 29_999},2"}
    result = read("time,s.x,s.y\n" + "\n".join(bad.get(row, line) for row, line in enumerate(lines)))
    assert result.series["s.x"] == [(row, row) for row in range(30_000) if row not in bad]
    assert [int(example.split(":")[1]) for example in result.rejects.examples] == [row + 2 for row in bad]


def test_a_bad_time_among_regular_rows_takes_its_label_with_it(read):
    result = read(f"time,s.x,s.y,label\n{T0},1,,a\nsoon,2,,b\n{T0 + 2},3,,c\n")
    assert (result.series, result.classes) == ({"s.x": [(0, 1), (2, 3)]}, [(0, "a"), (2, "c")])
    assert result.rejects.examples[0].endswith(":3: unreadable time: 'soon,2,,b'")


def test_a_line_break_in_a_quoted_cell(read):
    result = read(f'time,note,s.x\n{T0},"two\nlines, one cell",1\n{T0 + 1},12" pipe,2\n{T0 + 2},6" pipe,3\n')
    assert (values(result), result.rejects.total) == ([1, 2, 3], 0)


def test_a_column_that_starts_as_text_may_still_be_a_channel(read):
    result = read(column(*["ERR"] * 2000, *[5] * 3000))
    assert (len(values(result)), result.rejects.total) == (3000, 2000)


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("S1_Temp,S1_CO2_Slope,S2_PIR", ["S1.Temp", "S1.CO2_Slope", "S2.PIR"]),
        ("accel_x,accel_y,wind_speed", ["accel.x", "accel.y", "sensor.wind_speed"]),
        ("ch_1,ch_2,PM2.5", ["sensor.ch_1", "sensor.ch_2", "sensor.PM2_5"]),
        ("Temp (°C),Temp (°F),Rel. humidity [%]", ["sensor.Temp_C", "sensor.Temp_F", "sensor.Rel_humidity"]),
        ("x,x,Phase A", ["sensor.x", "sensor.x_2", "sensor.Phase_A"]),
        ("t.s,a.label,sensor.id", ["t.s", "a.label", "sensor.id"]),
        ("room,probe,sensor", ["sensor.room", "sensor.probe", "sensor.sensor"]),
        ("shed/temp,shed/rh,Speed km/h", ["shed.temp", "shed.rh", "sensor.Speed"]),
        ("open,5V,450", ["sensor.open", "sensor.5V", "sensor.c450"]),
        ("0,1,2", ["sensor.c0", "sensor.c1", "sensor.c2"]),
    ],
)
def test_names(read, header, names):
    assert list(read(f"time,{header}\n{T0},7,8,9\n{T0 + 1},7,8,9\n").series) == names


def test_a_row_of_groups_tells_equal_names_apart(read):
    assert list(read(f",arm,,leg,\ntime,x,y,x,y\n{T0},1,2,3,4\n").series) == ["arm.x", "arm.y", "leg.x", "leg.y"]


def test_channels_that_come_and_go_together_are_one_sensor(read):
    rows = (f"{T0 + n},{'1,2' if n < 60 else ','},{3 if n > 40 else ''}\n" for n in range(100))
    assert list(read("time,temp,rh,lux\n" + "".join(rows)).series) == ["sensor1.temp", "sensor1.rh", "sensor2.lux"]


def test_units():
    assert Read(SAMPLES / "campbell_toa5.dat").units == {("Shed", "AirT"): "Deg C", ("Shed", "RH"): "%"}
    assert Read(SAMPLES / "spreadsheet_de.csv").units == {("sensor", "Temperatur"): "°C", ("sensor", "Feuchte"): "%"}


@settings(max_examples=300, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(sorted(SAMPLES.iterdir())), st.data())
def test_a_damaged_log_is_read_or_refused_with_a_message(write, sample, data):
    text = sample.read_bytes()
    for _ in range(data.draw(st.integers(1, 4))):
        at, length = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 40))
        noise = data.draw(st.text('\n\t ,;:="{}[]#/-.019eTZ\\²', max_size=5)).encode()
        text = text[:at] + noise + text[at + length :]
    try:
        outcome = Read(write(text, "damaged")).series
    except InputError as error:
        outcome = "damaged" in str(error)
    assert outcome


@pytest.mark.parametrize("cell", ["+1.5", ".5", "5.", "007", "1E3", " 2 ", "-0.125", "12345678901234567890"])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_numbers_that_json_spells_otherwise(read, cell, separator):
    rows = [["s.x", "note", "time"], [cell, "a", "1773493200"], ["4", "", "1773493201"]]
    assert read("".join(separator.join(row) + "\n" for row in rows)).series == {"s.x": [(0, float(cell)), (1, 4)]}


@pytest.mark.parametrize("cell", ["10²", "2³.5", "¹7"])
def test_a_raised_digit_is_no_digit(read, cell):
    result = read(f"time,s.x,s.area\n1773493200,{cell},5 m²\n1773493201,4,6 m²\n")
    assert (result.series, result.rejects.total) == ({"s.x": [(1, 4)], "s.area": [(0, 5), (1, 6)]}, 1)
