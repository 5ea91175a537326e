"""Payloads to readings, with no I/O."""

import json
import math
import struct

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sensor_adapters.decoders.pairs import decode_pairs
from sensor_adapters.decoders.registry import sniff
from sensor_adapters.readings import Availability, Label, Reading
from sensor_adapters.rejects import Rejects
from sensor_adapters.routing import Router
from sensor_adapters.sensors import LabelSettings, SensorSettings

NOW = 1_800_000_000.0
XY = {"x": 1.5, "y": -2}
PACKET = {"format": "binary", "packet": {"header": "42 4D", "length": 8, "checksum": "sum16"}}
WIND = {"format": "nmea", "sentence": "MWV", "channels": {"angle": 1, "speed": 3}}
seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)


class Bench:
    def __init__(self, labels=None, **sensors):
        self.items, self.rejects = [], Rejects()
        sensors = {name: SensorSettings.model_validate({"channels": ["x", "y"], **s}) for name, s in sensors.items()}
        self.router = Router(sensors, labels, self.items.append, self.rejects)

    def feed(self, payload, topic=None, retained=False, time=NOW):
        self.items.clear()
        self.router.feed(time, payload.encode() if isinstance(payload, str) else payload, topic, retained)
        return self.items

    @property
    def causes(self):
        return [cause for causes in self.rejects.counts().values() for cause in causes]


@pytest.mark.parametrize(
    ("sensor", "payload", "values", "cause"),
    [
        ({"format": "json"}, '{"x": 1.5, "y": -2, "z": 0}', XY, None),
        ({"format": "json"}, '\ufeff{"x": "1.5", "y": -2}\r\n\0', XY, None),
        ({"format": "json"}, "[1.5, -2]", XY, None),
        ({"format": "json"}, '{"x": true, "y": "OFF"}', {"x": 1, "y": 0}, None),
        ({"format": "json"}, '{"x": null, "y": 2}', {"y": 2}, None),
        ({"format": "json"}, '{"x": nan, "y": 2, "note": "nan, }"}', {"y": 2}, "not finite"),
        ({"format": "json"}, '{"x": -Infinity, "y": 2}', {"y": 2}, "not finite"),
        ({"format": "json"}, '{"x": 1%s, "y": 2}' % ("0" * 5000), {"y": 2}, "not finite"),
        ({"format": "json"}, '{"x": ovf, "y": 2}', {"y": 2}, "not a number"),
        ({"format": "json"}, '{"x": {"a": 1}, "y": 2}', {"y": 2}, "not a number"),
        ({"format": "json"}, b'{"unit": "\xb0C", "y": 2}', {"y": 2}, None),
        ({"format": "csv"}, b"21.5\xb0C,7 \xb5g/m\xb3", {"x": 21.5, "y": 7}, None),
        ({"format": "json"}, '{"x": 1.5, "y": -2', None, "not JSON"),
        ({"format": "json"}, "[" * 60_000, None, "nested too deeply"),
        ({"format": "json"}, '{"z": 1}', None, "none of its channels"),
        ({"channels": {"x": "a.b[1]", "y": "$.c.PM2.5"}}, '{"a": {"b": [0, 1.5]}, "c": {"PM2.5": -2}}', XY, None),
        ({"channels": {"x": "$.t"}}, '{"t": 3}', {"x": 3}, None),
        ({"channels": ["a.b"]}, '{"a": {"b": 3}}', {"a.b": 3}, None),
        *(({"format": "csv"}, text, XY, None) for text in ("1.5,-2", "1.5; -2;", "1.5\t-2", " 1.5  -2", '"1.5","-2"')),
        ({"format": "csv", "decimal": ","}, "1,5;-2", XY, None),
        ({"format": "csv", "separator": "|"}, "1.5|-2", XY, None),
        ({"format": "csv", "channels": {"x": 2, "y": None}}, "12:00:01,1.5,-2,9", XY, None),
        ({"format": "csv"}, ",2", {"y": 2}, None),
        ({"format": "csv"}, "1_0,2", {"y": 2}, "not a number"),
        ({"format": "csv"}, "5", None, "not 2 fields"),
        ({"format": "csv"}, "1,21,2", None, "not 2 fields"),
        *(({"format": "kv"}, t, XY, None) for t in ("x=1.5 y=-2", "y:-2,x:1.5", "x: 1.5 °C  y: -2%", "x=1.5C;z=;y=-2")),
        ({"format": "kv"}, "x= y=2", {"y": 2}, None),
        ({"format": "kv"}, "x=1,5 y=2", {"y": 2}, "not a number"),
        (
            {"format": "kv", "separator": "|", "channels": {"x": "Soil moisture"}},
            "a: 1|Soil moisture: 3",
            {"x": 3},
            None,
        ),
        ({"format": "number", "channels": ["x"]}, " 23.5\n", {"x": 23.5}, None),
        ({"format": "number", "channels": ["x"]}, "unavailable", None, "not a number"),
        ({"channels": {"x": {"states": {"Heat": 2}}}}, "heat", {"x": 2}, None),
        ({"channels": {"x": {"unit": "NTU"}}}, "4NTU", {"x": 4}, None),
        ({"channels": {"x": {"scale": 0.5, "offset": -40, "range": [0, 10]}}}, "90", {"x": 5}, None),
        ({"channels": {"x": {"scale": 0.5, "range": [0, 10]}, "y": None}}, "90,2", {"y": 2}, "out of range"),
        ({"channels": {"x": {"invalid": [85, -127]}, "y": None}}, '{"x": 85.0, "y": 85}', {"y": 85}, "invalid value"),
        ({"format": "regex", "pattern": r"Y(?P<y>\S+) X(?P<x>\S+)"}, "at Y-2 X1.5", XY, None),
        ({"format": "regex", "pattern": r"(\S+)/(\S+)"}, "1.5/-2", XY, None),
        ({"format": "regex", "pattern": r"(\S+)/(\S+)"}, "boot", None, "does not match the pattern"),
        (WIND, "$WIMWV,214.8,R,0.1,K,A*28", {"angle": 214.8, "speed": 0.1}, None),
        (WIND, "$WIMWV,214.9,R,0.1,K,A*28", None, "wrong checksum"),
        (WIND, "$WIMWV,214.8,R,0.1", None, "not an NMEA sentence with a checksum"),
        (WIND, "$GPGLL,4916.45,N,12311.12,W,225444,A*31", None, None),
        (PACKET, bytes.fromhex("424d 0102 0003 0095"), {"x": 258, "y": 3}, None),
        (PACKET, bytes.fromhex("424d 0102 0004 0095"), None, "wrong checksum"),
        (PACKET, bytes.fromhex("424d 0102"), None, "wrong length"),
        (
            {
                "format": "binary",
                "packet": {"length": 8, "checksum": "crc16-modbus"},
                "channels": {"x": {"address": 4}},
            },
            bytes.fromhex("0103 0000 000a c5cd"),
            {"x": 10},
            None,
        ),
        (
            {
                "format": "binary",
                "packet": {"length": 5},
                "byte_order": "little",
                "channels": {"x": {"type": "float32"}, "y": {"type": "int8"}},
            },
            struct.pack("<fb", 1.5, -2),
            XY,
            None,
        ),
        ({"channels": ["p"], "shape": [2, 1]}, '{"p": [[1], [2]]}', {"p_0_0": 1, "p_1_0": 2}, None),
        ({"channels": ["p"], "shape": [2]}, "[nan, 2]", {"p_1": 2}, "not finite"),
        ({"channels": ["p"], "shape": [2]}, "p=1,2", {"p_0": 1, "p_1": 2}, None),
        ({"channels": ["p"], "shape": [2]}, "1 2 3", None, "not 2 cells"),
        ({"shape": [2]}, "1.5,-2", XY, None),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_payloads(sensor, payload, values, cause):
    bench = Bench(s=sensor)
    assert bench.feed(payload) == ([Reading(NOW, "s", values)] if values else [])
    assert bench.causes == ([cause] if cause else [])


@pytest.mark.parametrize(
    ("channels", "payload"),
    [
        (["x", "y"], '{"x": [1, 2], "y": [3, 4]}'),
        (["x", "y"], '[{"x": 1, "y": 3}, {"x": 2, "y": 4}]'),
        (["x", "y"], "[[1, 3], [2, 4]]"),
        ({"x": "data[*][0]", "y": "data[*][1]"}, '{"data": [[1, 3], [2, 4]]}'),
    ],
)
def test_arrays_of_samples(channels, payload):
    bench = Bench(s={"channels": channels, "sample_rate": 4})
    assert bench.feed(payload) == [Reading(NOW - 0.25, "s", {"x": 1, "y": 3}), Reading(NOW, "s", {"x": 2, "y": 4})]
    assert [reading.time for reading in bench.feed(payload, time=NOW + 0.125)] == [NOW, NOW + 0.125]


def test_too_many_samples():
    bench = Bench(s={})
    assert bench.feed(json.dumps({"x": [1] * 16_385})) == []
    assert bench.causes == ["too many samples"]


@pytest.mark.parametrize(
    ("stamp", "age", "counted"),
    [
        (NOW - 2, 2, False),
        (int(NOW - 2) * 10**9, 2, False),
        ("2027-01-15T07:59:58.5Z", 1.5, False),
        ("2027-01-15T08:59:57", 3, False),
        (NOW + 5, 0, False),
        ("1970-01-01T01:00:09", 0, True),
        ("soon", 0, True),
    ],
)
def test_a_device_s_own_time(stamp, age, counted):
    bench = Bench(s={"time": {"field": "t", "timezone": "Europe/Berlin"}})
    assert bench.feed(json.dumps({"t": stamp, "x": 1})) == [Reading(NOW - age, "s", {"x": 1})]
    assert bool(bench.causes) == counted


def test_sensors_share_a_port():
    bench = Bench(a={"prefix": "A"}, b={"match": {"id": 42}}, c={"format": "csv", "match": {"1": "C"}})
    for payload, sensor in [("A,1.5,-2", "a"), ('{"id": 42, "x": 1.5, "y": -2}', "b"), ("C,1.5,-2", "c")]:
        assert bench.feed(payload) == [Reading(NOW, sensor, XY)]
    assert bench.feed('{"id": 43, "x": 1}') == []
    assert bench.causes == []


def test_a_new_address_keeps_the_name():
    for address in (17, 203):
        assert Bench(yard={"match": {"id": address}}).feed(f"id={address} x=1") == [Reading(NOW, "yard", {"x": 1})]


def test_enrolment_is_bounded_and_needs_a_reading():
    bench = Bench(mote={"topic": "m/+", "enrol": 2}, listed={"topic": "m/door"})
    sent = [
        ("junk", "hello"),
        ("door", "1,2"),
        ("a", "1,2"),
        ("../b", "1,2"),
        ("b.c", "1,2"),
        ("d", "1,2"),
        ("a", "1,2"),
    ]
    heard = [item.sensor for level, payload in sent for item in bench.feed(payload, f"m/{level}")]
    assert heard == ["listed", "mote:a", "mote:b%2Ec", "mote:a"]
    assert bench.rejects.counts()["mote"]["no room to enrol another sensor"] == 1


def test_retained_messages_prove_no_life():
    bench = Bench(LabelSettings(topic="label"), s={"topic": "s", "availability": "s/up"})
    for topic, payload in [("s", "1,2"), ("label", "ok"), ("s/up", "online")]:
        assert bench.feed(payload, topic, retained=True) == []
        assert len(bench.feed(payload, topic)) == 1
    assert bench.feed("offline", "s/up", retained=True) == [Availability(NOW, "s", False)]


@pytest.mark.parametrize(
    ("payload", "label"),
    [
        ("ok\r\n", ("ok",)),
        ('"ok"', ("ok",)),
        ('{"label": 2, "by": "ann"}', ("2",)),
        ('{"label": "ok", "time": "2027-01-15T08:59:00+01:00"}', ("ok", NOW - 60)),
        ('{"label": "ok", "from": "-1m"}', ("ok", NOW - 60, NOW)),
        ('{"label": "ok", "from": 1799999000000, "to": 1799999500}', ("ok", NOW - 1000, NOW - 500)),
        ('{"label": null, "from": "-10m", "to": "now"}', (None, NOW - 600, NOW)),
        ('{"label": "ok", "form": 5}', None),
        ('{"label": "ok", "to": 5}', None),
        ('{"label": "ok", "from": 6, "to": 5}', None),
        ('{"label": "ok", "from": NaN}', None),
        ('{"label": "ok", "from": "yesterday"}', None),
        ('{"label": ["ok"]}', None),
        ('{"from": 5}', None),
        ("a\nb", None),
    ],
)
def test_labels(payload, label):
    bench = Bench(LabelSettings())
    assert bench.feed(payload) == ([Label(NOW, *label)] if label else [])
    assert bench.rejects.total == (0 if label else 1)


def test_payloads_with_no_map():
    assert [sniff(text) for text in ("{}", "a=1", "1,2", "ON", "12:00:01 4")] == ["json", "kv", "csv", "number", "csv"]


finite = st.floats(allow_nan=False, allow_infinity=False)
anything = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["x", "y", "t", "label", "from"]), inner)
    ),
    max_leaves=8,
)


@seeded
@given(finite, finite, st.sampled_from(['{{"x":{},"y":{}}}', "{},{}", "{} {}", "x={} y={}", "x:{},y:{}"]))
def test_numbers_come_through_exactly(x, y, template):
    assert Bench(s={}).feed(template.format(x, y)) == [Reading(NOW, "s", {"x": x, "y": y})]


@seeded
@given(st.binary() | st.text('{}[]":,=xyt 1.-e\\\n').map(str.encode) | anything.map(lambda v: json.dumps(v).encode()))
@example(b'name " :')
def test_any_payload_gives_only_finite_readings_of_known_channels(payload):
    kinds = [{"format": name} for name in (None, "json", "csv", "kv")]
    kinds += [PACKET, WIND, {"time": "t", "sample_rate": 9}, {"channels": ["x"], "shape": [2]}, {"match": {"t": 1}}]
    bench = Bench(**{f"s{number}": kind for number, kind in enumerate(kinds)})
    for reading in bench.feed(payload):
        assert set(reading.values) <= set(bench.router.sensors[reading.sensor].channel_names)
        assert all(type(value) is float and math.isfinite(value) for value in reading.values.values())
        assert reading.time <= NOW
    assert all(label.name is None or label.name.isprintable() for label in Bench(LabelSettings()).feed(payload))


_PAIRS = st.tuples(
    st.sampled_from(["t", "T1", "C", "rh_in", "g"]),
    st.sampled_from(["=", ":", ": ", " = "]),
    st.sampled_from(["1", "-20.5", "40%", "21.5 C", "3 g", "7 m/s"]),
    st.sampled_from([" ", ",", ", ", ";", "&", "\t", "  "]),
)


@seeded
@given(st.lists(_PAIRS, min_size=1, max_size=4))
def test_plain_pairs_read_as_they_do_beside_a_word(pairs):
    text = "".join(map("".join, pairs))
    assert {**decode_pairs(text.strip()), "z": "on", "z#1": "on"} == decode_pairs(text + "z=on")
