"""The example maps against sample payloads, and the files that are generated from the map's models."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from edge_runtime.sensor_map import load_map
from edge_runtime.sensor_map.reference import map_reference
from edge_runtime.sensor_map.schema import description, map_schema
from scripts import generate_map_files
from sensor_adapters.readings import Availability, Label, Reading
from sensor_adapters.rejects import Rejects
from sensor_adapters.routing import Router
from tests.support import run_command

CONFIGS = Path(__file__).parents[2] / "configs"
MAPS = sorted(CONFIGS.glob("*.yaml"))
NOW = 1_800_000_000.0

# For each map and source: topic, payload, and what must come of it. The Modbus map is polled in test_modbus.py.
SAMPLES = {
    ("accelerometer", "plant"): [
        (
            "plant/motor/vibration",
            '{"ts":1799999999000,"x":[64],"y":[-128],"z":[256]}',
            [Reading(NOW - 1, "housing", {"x": 0.25, "y": -0.5, "z": 1})],
        ),
    ],
    ("arduino", "usb"): [
        (None, "MPU6050 ready", []),
        (None, "IMU,0.02,-0.01,0.98", [Reading(NOW, "imu", {"x": 0.02, "y": -0.01, "z": 0.98})]),
        (None, "ENV temp=85.00 current=3.2", [Reading(NOW, "motor", {"current": 3.2})]),
        (None, "LABEL:bearing", [Label(NOW, "bearing")]),
    ],
    ("zigbee2mqtt", "home"): [
        (
            "zigbee2mqtt/office_climate",
            '{"battery":97,"co2":612,"humidity":41.2,"linkquality":120,"temperature":21.37,"update":{"state":"idle"}}',
            [Reading(NOW, "climate", {"temperature": 21.37, "humidity": 41.2, "co2": 612})],
        ),
        ("zigbee2mqtt/office_door", '{"contact":false,"voltage":3005}', [Reading(NOW, "door", {"contact": 0})]),
        ("zigbee2mqtt/office_door/availability", '{"state":"offline"}', [Availability(NOW, "door", False)]),
        (
            "zigbee2mqtt/motion/desk",
            '{"illuminance":null,"occupancy":true}',
            [Reading(NOW, "motion:desk", {"occupancy": 1})],
        ),
        ("zigbee2mqtt/motion/desk/availability", "offline", [Availability(NOW, "motion:desk", False)]),
    ],
    ("tasmota", "home"): [
        (
            "tele/washer/SENSOR",
            '{"Time":"2027-01-15T09:00:00","ENERGY":{"Total":3.1,"Power":412,"Factor":0.71,"Current":2.52}}',
            [Reading(NOW, "plug", {"power": 412, "current": 2.52, "factor": 0.71})],
        ),
        (
            "tele/drain/SENSOR",
            '{"DS18B20":{"Id":"0316A279","Temperature":38.4},"TempUnit":"C"}',
            [Reading(NOW, "drain", {"temp": 38.4})],
        ),
        ("tele/washer/LWT", "Offline", [Availability(NOW, "plug", False)]),
        ("washer/label", "off", [Label(NOW, "off")]),
    ],
    ("esphome", "home"): [
        ("kitchen-air/sensor/particulate_matter/state", "14", [Reading(NOW, "air", {"pm25": 14})]),
        ("kitchen-air/sensor/uptime/state", "7200", []),
        ("kitchen-air/status", "online", [Availability(NOW, "air", True)]),
    ],
    ("jetson", "uart"): [
        (
            None,
            ",".join(map(str, range(64))) + ",",
            [Reading(NOW, "thermal", {f"pixel_{cell // 8}_{cell % 8}": cell for cell in range(64)})],
        ),
    ],
    ("jetson", "plant"): [
        (
            "plant/press/accel",
            '{"ts":1799999999000,"x":[500,250],"y":[-1000,2000]}',
            [Reading(NOW - 1.01, "accel", {"x": 0.5, "y": -1}), Reading(NOW - 1, "accel", {"x": 0.25, "y": 2})],
        ),
    ],
}


@pytest.mark.parametrize(("name", "source"), SAMPLES)
def test_sample_payloads(name, source):
    sensor_map, items = load_map(CONFIGS / f"{name}.yaml"), []
    sensors = {key: sensor for key, sensor in sensor_map.sensors.items() if sensor.source == source}
    router = Router(sensors, sensor_map.labels if sensor_map.labels.source == source else None, items.append, Rejects())
    for topic, payload, expected in SAMPLES[name, source]:
        items.clear()
        router.feed(NOW, payload.encode(), topic)
        assert items == expected


def test_every_map_has_samples():
    assert {path.stem for path in MAPS} == {name for name, _ in SAMPLES} | {"modbus-vibration"}


@pytest.mark.parametrize("path", MAPS, ids=lambda path: path.stem)
def test_the_schema_accepts_the_maps(path):
    jsonschema.validate(yaml.safe_load(path.read_text()), map_schema())


@pytest.mark.parametrize(
    "change",
    [{"tusk": {}}, {"sensors": {"a": {"channels": ["x"], "timout": 5}}}, {"sources": {"a": {"type": "serial"}}}],
)
def test_the_schema_refuses_mistakes(change):
    sound = {"task": {"classes": ["a", "b"]}, "sensors": {"a": {"channels": ["x"]}}}
    jsonschema.validate(sound, map_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**sound, **change}, map_schema())


def test_the_schema_command():
    assert json.loads(run_command("schema").stdout) == map_schema()


def test_every_key_is_described():
    sections = [map_schema(), *map_schema()["$defs"].values()]
    keys = [(section["title"], *item) for section in sections for item in section.get("properties", {}).items()]
    assert [(title, key) for title, key, field in keys if not description(field) and key != "type"] == []


def test_generated_files_are_current():
    for path, text in generate_map_files.contents().items():
        assert path.read_text() == text, "run: python -m scripts.generate_map_files"


def test_the_reference_describes_a_shared_key_once_and_names_it_wherever_it_applies():
    reference = map_reference()
    sections = dict(section.split("\n", 1) for section in reference.split("### ")[1:])
    assert reference.count("| `token_file` |") == 1
    assert [title for title, text in sections.items() if "`token_file`" in text] == [
        "`outputs[]` with `type: influx`",
        "`outputs[]` with `type: webhook`",
        "`dashboard`",
    ]
