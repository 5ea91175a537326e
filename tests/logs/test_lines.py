"""Lines from a device give the same readings in a log as on a port, and each value keeps to its own channel."""

import json
from functools import reduce
from operator import xor

import pytest

from edge_runtime.map_drafting import infer_map
from edge_runtime.recording.publish import payload_for
from edge_runtime.sensor_map import parse_map
from sensor_adapters.errors import InputError
from sensor_adapters.logs import open_logs
from sensor_adapters.logs.options import LogOptions
from sensor_adapters.rejects import Rejects
from sensor_adapters.routing import Router
from tests.logs.reading import T0, invoke, talking


def nmea(*bodies):
    return [f"${body}*{reduce(xor, body.encode()):02X}" for body in bodies]


def listed(key, *items):
    return json.dumps({key: list(items)} if key else list(items))


#: Lines, and the values of each channel in them.
LINES = {
    "a scale": (["ST,GS,+   1.50kg", "US,GS,-   0.25kg"], {"sensor.c3": [1.5, -0.25]}),
    "a scale with blanks": (["+    1.50 g", "-    0.25 g"], {"sensor.c1": [1.5, -0.25]}),
    "a scale that settles": (["S D      -1.50 g", "S S       2.25 g"], {"sensor.c3": [-1.5, 2.25]}),
    "a named weight": (["Net: + 1.5 lb", "Net: - 0.25 lb"], {"sensor.Net": [1.5, -0.25]}),
    "a status among numbers": (
        ["AM2302,\tOK,\t55.5,\t18.25", "AM2302,\tChecksum error,\t56.5,\t19.25"],
        {"AM2302.2": [55.5, 56.5], "AM2302.3": [18.25, 19.25]},
    ),
    "tags": (["T1,20.5", "T10,60.5"], {"T1.1": [20.5], "T10.1": [60.5]}),
    "tags with a dollar": (["$P,990.5,7", "$H,40.5,8"], {"P.1": [990.5], "P.2": [7], "H.1": [40.5], "H.2": [8]}),
    "decimal commas": (["20,5 40,25"], {"sensor.c1": [20.5], "sensor.c2": [40.25]}),
    "an array": (["[20.5, 40]"], {"sensor.c1": [20.5], "sensor.c2": [40]}),
    "an array with blanks": (["[20.5 40]"], {"sensor.c1": [20.5], "sensor.c2": [40]}),
    "decimal commas in quotes": (['"20,5","40,25"'], {"sensor.c1": [20.5], "sensor.c2": [40.25]}),
    "keys with dots and brackets": (['{"v1.2":{"T [C]":5}}'], {"sensor.v1_2_T": [5]}),
    "an id with spare blanks": (['{"id":"hot  tank","t":1}', '{"id":"Hot tank.","t":2}'], {"hot_tank.t": [1, 2]}),
    "lists after keys": (
        ["#acc=1.5,-2,3 mag: 7 8"],
        {"acc.1": [1.5], "acc.2": [-2], "acc.3": [3], "mag.1": [7], "mag.2": [8]},
    ),
    "keys with digits, and tabs": (
        ["P1\t40", "I\t-7", "Relay\tOFF"],
        {"sensor.P1": [40], "sensor.I": [-7], "sensor.Relay": [0]},
    ),
    "hexadecimal ids": (["7;Rx;ID=0C00;RH=30;", "8;Rx;ID=0D2F;RH=70;"], {"0C00.RH": [30], "0D2F.RH": [70]}),
    "addresses": (["addr=0x76 t=5.5", "addr=0x77 t=9.5"], {"0x76.t": [5.5], "0x77.t": [9.5]}),
    "a reading called sensor": (["sensor = 512\t output = 3"], {"sensor.sensor": [512], "sensor.output": [3]}),
    "names in quotes": (
        [
            "[D][sensor:127]: 'Tank 2': Sending state 7.50 cm with 2 decimals of accuracy",
            "[D][sensor:127]: 'Oil' >> 3 bar",
        ],
        {"sensor.Tank_2": [7.5], "sensor.Oil": [3]},
    ),
    "lines that share keys": (
        ["Accel X: 1, Y: 2", "Gyro X: 30, Y: 40"],
        {"Accel.X": [1], "Accel.Y": [2], "Gyro.X": [30], "Gyro.Y": [40]},
    ),
    "a key that ends another": (["Temp: 20", "Water Temp: 60"], {"sensor.Temp": [20], "sensor.Water_Temp": [60]}),
    "a key twice": (["t: 20, t: 60"], {"sensor.t_1": [20], "sensor.t_2": [60]}),
    "JSON after words": (['Received: {"t":20.5,"rh":40}'], {"json.t": [20.5], "json.rh": [40]}),
    "JSON after a name": (['tank: {"t":5}', 'well: {"t":9}'], {"tank.t": [5], "well.t": [9]}),
    "probes on a console": (
        ['RSL: {"P-1":{"Id":"A1","t":5},"P-2":{"Id":"B2","t":60}}', 'RSL: {"P-1":{"Id":"B2","t":61}}'],
        {"json_A1.t": [5], "json_B2.t": [60, 61]},
    ),
    "rows and pairs": (
        ["1.5,2", "2.5,3", "bat=3.7"],
        {"sensor.c1": [1.5, 2.5], "sensor.c2": [2, 3], "named.bat": [3.7]},
    ),
    "units in JSON": (
        ['{"rh":"40.5%RH","r":"2.5kΩ","q":"3 L/min"}'],
        {"sensor.rh": [40.5], "sensor.r": [2.5], "sensor.q": [3]},
    ),
    "ids in JSON": (
        ['{"id":"tank","t":1}', '{"id":"TANK","t":2}', '{"id":"well","t":9}'],
        {"tank.t": [1, 2], "well.t": [9]},
    ),
    "one value each": (['{"metric":"t","value":1}', '{"metric":"rh","value":9}'], {"t.value": [1], "rh.value": [9]}),
    "a list of named values": (
        [
            listed("all", {"value_type": "dust", "value": "7.5"}, {"value_type": "t, [in]", "value": "20"}),
            listed("all", {"value_type": "t, [in]", "value": "21"}),
        ],
        {"sensor.dust": [7.5], "sensor.t": [20, 21]},
    ),
    "a bare list of probes": (
        [listed("", {"id": 1, "t": 5}, {"id": 2, "t": 60}), listed("", {"id": 2, "t": 61})],
        {"1.t": [5], "2.t": [60, 61]},
    ),
    "probes by their ports": (
        [listed("all", {"port": 1, "t": 5}, {"port": 2, "t": 60}), listed("all", {"port": 2, "t": 61})],
        {"1.t": [5], "2.t": [60, 61]},
    ),
    "probes that move up": (
        ['{"P-1":{"Id":"A1","t":5},"P-2":{"Id":"B2","t":60}}', '{"P-1":{"Id":"B2","t":61}}'],
        {"A1.t": [5], "B2.t": [60, 61]},
    ),
    "counters and radio": (['{"seq":4,"rssi":-70.5,"wifi":{"channel":6},"t":1}'], {"sensor.t": [1]}),
    "a void sentence": (nmea("IIMWV,10,R,2.5,M,A", "IIMWV,0,R,0,M,V"), {"IIMWV.1": [10], "IIMWV.3": [2.5]}),
    "transducers": (
        nmea("IIXDR,C,20.5,C,AIR,U,12.5,V,BATT", "IIXDR,U,12.25,V,BATT"),
        {"IIXDR.AIR": [20.5], "IIXDR.BATT": [12.5, 12.25]},
    ),
}


def values(series):
    return {name: [value for _, value in readings] for name, readings in series.items()}


def live(sensors, lines):
    items, found = [], {}
    router = Router(sensors, None, items.append, Rejects())
    for line in lines:
        router.feed(T0, line.encode())
    for item in items:
        for channel, value in item.values.items():
            found.setdefault(f"{item.sensor}.{channel}", []).append(value)
    return found


@pytest.mark.parametrize("kind", LINES)
def test_a_log_and_the_live_decoders_agree(read, write, kind):
    lines, expected = LINES[kind]
    text = "\n".join(lines * 4)
    assert values(read(text, rate=1, format="serial").series) == {name: each * 4 for name, each in expected.items()}
    with open_logs([write(text)], LogOptions(rate=1, format="serial")) as log:
        assert live(infer_map(log)[0].sensors, lines) == expected


@pytest.mark.parametrize("kind", [kind for kind in LINES if kind not in ("a void sentence", "transducers")])
def test_what_is_published_for_them_reads_the_same(write, kind):
    lines, expected = LINES[kind]
    with open_logs([write("\n".join(lines * 4))], LogOptions(rate=1, format="serial")) as log:
        sensors, items = infer_map(log)[0].sensors, []
    router = Router(sensors, None, items.append, Rejects())
    for line in lines:
        router.feed(T0, line.encode())
    assert live(sensors, [payload_for(sensors[item.sensor], item) for item in items]) == expected


@pytest.mark.parametrize("kind", ["a scale", "hexadecimal ids", "names in quotes", "a list of named values"])
def test_listening_to_a_port_gives_the_same(device, kind):
    lines, expected = LINES[kind]
    with talking(lambda: device.write("".join(f"{line}\r\n" for line in lines * 3))):
        sensor_map = parse_map(invoke("init", "--serial", device.path, "--seconds", 1))
    assert live(sensor_map.sensors, lines) == expected


@pytest.mark.parametrize("kind", ["a scale", "a scale with blanks", "a named weight"])
def test_a_scale_is_one_channel_whatever_format_it_is_taken_for(read, kind):
    assert list(values(read("\n".join(LINES[kind][0] * 3), rate=1).series).values()) == [[1.5, -0.25] * 3]


def test_a_map_for_a_port_reads_a_log_of_it(read):
    sensors = {"scale": {"source": "usb", "format": "csv", "channels": {"w": {"field": 3, "unit": "kg"}}}}
    result = read("\n".join([*LINES["a scale"][0], "ST,GS,+ 1500g"]), rate=1, sensors=sensors)
    assert (values(result.series), result.rejects.total) == ({"scale.w": [1.5, -0.25]}, 1)
    assert "another unit" in result.rejects.examples[0]


def test_signs_in_a_column_of_their_own_are_refused(read):
    with pytest.raises(InputError, match="signs of its numbers in column 2"):
        read("ST,+,1.5\nST,-,0.25\n", rate=1)


def test_a_header_names_each_kind_of_row(read):
    text = "$COL,P,time,hPa,t\n$COL,H,time,rh,t\n" + "".join(f"$P,{n}.5,990,7\n$H,{n}.5,40,8\n" for n in range(3))
    assert values(read(text, rate=1).series) == {"P.hPa": [990] * 3, "P.t": [7] * 3, "H.rh": [40] * 3, "H.t": [8] * 3}


def test_a_series_keeps_its_unit_in_lines_of_another_shape(read):
    result = read("w=5 kg\nw=600 g z=1\n" * 3, rate=1, format="serial")
    assert values(result.series) == {"sensor.w": [5] * 3, "sensor.z": [1] * 3}
    assert "another unit" in result.rejects.examples[0]


def test_numbers_with_no_name_are_noted(read):
    assert "no name in front" in read("Temp: 20°C 68°F\n" * 3, rate=1).notes
    assert read("Sensor 1: 20°C at 12:00\n" * 3, rate=1).notes == ""


@pytest.mark.parametrize("clock", ["GPZDA,1300{:02},14,03,2026,00,00", "GNRMC,1300{:02}.00,A,,,,,,,140326,,,A,V"])
def test_sentences_take_the_time_that_was_last_stated(read, clock):
    lines = nmea(clock.format(0), "SDDPT,4.5,", clock.format(2), "SDDPT,5.5,")
    assert read("\n".join(lines)).series == {"SDDPT.1": [(0, 4.5), (2, 5.5)]}


def test_a_console_that_shows_its_messages(read):
    lines = (f'13:0{n}:00.000 MQT: tele/oven/SENSOR = {{"Power":{n}}} (retained)\n' for n in range(2))
    assert read("".join(lines), start="2026-03-14").series == {"oven.Power": [(0, 0), (60, 1)]}


def test_what_a_terminal_or_a_browser_adds_to_copied_lines(read):
    assert values(read("'Oil':\xa0Sending state\xa07 bar\n", rate=1).series) == {"sensor.Oil": [7]}
    assert read(json.dumps({"time": T0, "x": 1, "label": "\x1b[32mok\x1b[0m\0"})).classes == [(0, "ok")]


def test_a_value_that_no_map_could_reach_is_counted(read):
    result = read('{"t": 1, "in": {"$.rh": 2}, "spare": ""}\n' * 3, rate=1, format="serial")
    assert (values(result.series), result.rejects.total) == ({"sensor.t": [1] * 3}, 3)
    assert "in.$.rh" in result.rejects.examples[0]
