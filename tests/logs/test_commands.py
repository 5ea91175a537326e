"""inspect and init, as a newcomer uses them."""

import gzip
import json

import pytest

from edge_runtime.commands.options.logs import FLAGS
from edge_runtime.recording.recorder import Recorder
from edge_runtime.sensor_map import load_map, parse_map
from sensor_adapters.logs.options import LogOptions
from sensor_adapters.readings import Reading
from sensor_adapters.rejects import Rejects
from sensor_adapters.routing import Router
from tests.logs.reading import SAMPLES, T0, invoke, talking
from tests.support import run_command

EIGHT = [(4, -3.25, 22), (4, 40.5, 42)]
each_sample = pytest.mark.parametrize("sample", sorted(SAMPLES.iterdir()), ids=lambda path: path.name)


def ranges(facts):
    return [(channel["count"], channel["min"], channel["max"]) for channel in facts["channels"].values()]


def heard(sensor_map, payload, topic=None):
    """What the live decoders make of a payload."""
    items = []
    Router(sensor_map.sensors, sensor_map.labels, items.append, Rejects()).feed(T0, payload.encode(), topic)
    return {f"{item.sensor}.{name}": value for item in items for name, value in item.values.items()}


@each_sample
def test_every_sample_gives_its_eight_readings_with_and_without_its_map(sample, tmp_path):
    invoke("init", "--from", sample, "--out", tmp_path / "map.yaml")
    for more in ([], ["--config", tmp_path / "map.yaml"]):
        facts = json.loads(invoke("inspect", sample, "--json", *more))
        day = "1970-01-01" if sample.name == "arduino_ide.txt" else "2026-03-14"
        assert (facts["start"], facts["end"], ranges(facts)) == (f"{day}T13:00:00Z", f"{day}T13:03:00Z", EIGHT)
    sensor_map = load_map(tmp_path / "map.yaml")
    assert (sensor_map.task.every, [sensor.timeout for sensor in sensor_map.sensors.values()]) == (60, [180])


@pytest.mark.torch
@each_sample
def test_init_then_replay(sample, tmp_path):
    invoke("init", "--from", sample, "--out", tmp_path / "map.yaml")
    invoke("replay", sample, "--config", tmp_path / "map.yaml", "--state-dir", tmp_path / "state")
    assert json.loads(invoke("status", "--json", "--state-dir", tmp_path / "state"))["frames"] == 4


def test_compressed_standard_input(write):
    with write(gzip.compress((SAMPLES / "long.csv").read_bytes())).open("rb") as file:
        assert ranges(json.loads(run_command("inspect", "-", "--json", stdin=file).stdout)) == EIGHT


def test_inspect_shows_who_was_alive_when(write):
    def row(n):
        old, new = 1 if n <= 200 and not 50 < n < 100 else "", 2 if n >= 150 and n % 10 == 0 else ""
        return f"{T0 + n},{old},{new},{'ok' if n < 7 else ''}\n"

    log = write("time,old.x,new.x,label\n" + "".join(map(row, range(401))) + "oops\n")
    facts = json.loads(invoke("inspect", log, "--json"))
    old, new = facts["sensors"]["old"], facts["sensors"]["new"]
    assert (old["period"], new["period"], facts["labels"], facts["skipped"]) == (1, 10, {"ok": 7}, 1)
    assert old["gaps"] == [{"start": "2026-03-14T13:00:50Z", "end": "2026-03-14T13:01:40Z", "seconds": 50}]
    assert old["timeline"] == "#####+...+##########+..................."
    assert new["timeline"] == "..............+#########################"
    text = invoke("inspect", log)
    assert old["timeline"] in text
    assert ":403: too few cells: 'oops'" in text


def test_the_map_keeps_the_options_and_awkward_names(write):
    rows = "".join(f"03/04/26 13:0{n};{n};1;{name}\n" for n, name in enumerate(["on", "10", "2", "a: b #c", "true"]))
    log = write('time;"a: b" [#];true;Mode\n' + rows)
    sensor_map = parse_map(invoke("init", "--from", log, "--label", "Mode", "--date-order", "dmy"))
    assert sensor_map.task.classes == ("2", "10", "a: b #c", "on", "true")
    assert sensor_map.sensors["sensor"].channel_names == ("a_b", "true")
    assert (sensor_map.log.label, sensor_map.log.date_order) == ("Mode", "dmy")


@pytest.mark.parametrize(
    ("steps", "every", "window", "timeout"),
    [
        ([30, 31, 31] * 50 + [86400], 30, None, 90),  # an outage is no reason for a long timeout
        ([0.01] * 1000, 1, 1, 2),
        (([0.01] * 200 + [300]) * 25, 1, 1, 600),  # bursts
        ([10, 10, 20, 60, 600, 1500] * 5, 20, None, 2700),  # on change
        ([0.15, 0.15, 59.7] * 6, 60, None, 180),  # a radio that repeats itself
        ([0.002, 0.998] * 6, 1, None, 3),  # a line for each value
    ],
)
def test_periods_and_timeouts_fit_the_rates(write, steps, every, window, timeout):
    times = [T0]
    for step in steps:
        times.append(times[-1] + step)
    sensor_map = parse_map(invoke("init", "--from", write("time,s.x\n" + "".join(f"{t:.3f},1\n" for t in times))))
    assert (sensor_map.task.every, sensor_map.task.window, sensor_map.sensors["s"].timeout) == (every, window, timeout)


def test_an_earlier_map_is_kept(write, tmp_path):
    invoke("init", "--from", SAMPLES / "wide.csv", "--out", write("mine", "map.yaml"))
    assert (tmp_path / "map.yaml.1.bak").read_text() == "mine"
    assert list(load_map(tmp_path / "map.yaml").sensors) == ["env"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["init"], "give one of"),
        (["inspect", "nowhere.csv"], "No such file"),
        (["inspect", SAMPLES / "wide.csv", "--timezone", "Mars"], "--timezone: unknown time zone"),
        (["inspect", SAMPLES / "wide.csv", "--format", "xml"], "--format: "),
    ],
)
def test_mistakes_exit_with_2(arguments, message):
    assert message in run_command(*arguments, status=2).stderr


def test_every_key_of_the_log_section_has_a_flag():
    assert set(LogOptions.model_fields) - set(FLAGS) == {"columns"}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("1.5,2,3", {"sensor.c1": 1.5, "sensor.c2": 2, "sensor.c3": 3}),
        ("Temp: 21.5 C  RH: 40 %", {"sensor.Temp": 21.5, "sensor.RH": 40}),
        ("Air temp: 21.5 C  Soil temp: 9 C", {"sensor.Air_temp": 21.5, "sensor.Soil_temp": 9}),
        ('{"bme":{"t":1,"p":2}}', {"bme.t": 1, "bme.p": 2}),
    ],
)
def test_init_listens_to_a_port(device, line, expected):
    with talking(lambda: device.write(f"{line}\r\nready\r\n".encode())):
        sensor_map = parse_map(invoke("init", "--serial", device.path, "--seconds", 1))
    assert sensor_map.sources["usb"].port == str(device.path)
    assert heard(sensor_map, line) == expected


def test_a_silent_port_says_what_to_try(device):
    result = run_command("init", "--serial", device.path, "--seconds", 0.1, status=2)
    assert "more --seconds" in result.stderr
    assert "--baud" in result.stderr


def test_init_listens_to_a_broker(broker):
    messages = {
        "zigbee2mqtt/door": ('{"contact":true,"battery":90}', {"door.contact": 1, "door.battery": 90}),
        "tele/plug/SENSOR": ('{"Time":"2026-03-14T13:00:00","ENERGY":{"Power":7}}', {"plug.ENERGY_Power": 7}),
        "esp/sensor/temp/state": ("21.5", {"esp.temp": 21.5}),
        "esp/sensor/rh/state": ("40", {"esp.rh": 40}),
        "zigbee2mqtt/bridge/health": ('{"load":3}', {}),
        "plant/label": ("ok", None),
    }
    with talking(lambda: [broker.publish(topic, payload) for topic, (payload, _) in messages.items()]):
        text = invoke("init", "--mqtt", f"mqtt://me:secret@127.0.0.1:{broker.port}", "--seconds", 2)
    sensor_map = parse_map(text)
    assert "secret" not in text
    assert (sensor_map.sources["broker"].port, sensor_map.labels.topic) == (broker.port, "plant/label")
    for topic, (payload, expected) in list(messages.items())[:-1]:
        assert heard(sensor_map, payload, topic) == expected


def test_the_services_own_recordings(tmp_path):
    recorder = Recorder(tmp_path / "recordings", 10**6)
    for n in range(3):
        recorder.add(Reading(T0 + 10 * n, "probe", {"x": n}))
    recorder.flush(sync=True)
    recorder.close()
    assert ranges(json.loads(invoke("inspect", tmp_path, "--json"))) == [(3, 0, 2)]
    assert parse_map(invoke("init", "--from", tmp_path)).sensors["probe"].timeout == 30


def test_init_tells_a_counter_from_a_temperature_that_rose(write):
    rows = (f"{T0 + t},{21e6 + t / 20},{t % 80 * 3},{20 + t / 10},{20 + t / 10},{5e6 + t}\n" for t in range(200))
    done = run_command("init", "--from", write("time,s.energy_wh,s.pulses,s.temp,s.a,s.b\n" + "".join(rows)))
    channels = parse_map(done.stdout).sensors["s"].channels
    assert [name for name, each in channels.items() if each.counter] == ["energy_wh", "pulses", "b"]
    assert "# a only rose" in done.stdout
    assert "s.energy_wh is taken for a counter" in done.stderr


@pytest.mark.parametrize(("period", "window", "rate"), [(0.25, 1, 512), (1, 1, 128), (10, 10, 12.8)])
def test_init_gives_blocks_a_window_and_says_which_rate_it_assumed(write, period, window, rate):
    lines = (json.dumps({"time": T0 + period * n, "x": [0.5, -0.5] * 64}) + "\n" for n in range(40))
    done = run_command("init", "--from", write("".join(lines), "log.jsonl"))
    sensor_map = parse_map(done.stdout)
    [sensor] = sensor_map.sensors.values()
    assert (sensor_map.task.window, sensor.features, sensor.sample_rate) == (window, "auto", rate)
    assert f"{rate} a second is assumed" in done.stderr


def test_init_asks_for_a_spectrum_of_fast_sensors_only(write):
    rows = (f"{T0 + n / 50},{n % 3},{'' if n % 50 else 1}\n" for n in range(500))
    sensors = parse_map(invoke("init", "--from", write("time,fast.x,slow.x\n" + "".join(rows)))).sensors
    assert {name: each.features for name, each in sensors.items()} == {"fast": "auto", "slow": None}


def test_init_points_to_classes_that_are_spelled_alike(write):
    done = run_command("init", "--from", write(f"time,x,label\n{T0},1,ok\n{T0 + 1},1,OK\n{T0 + 2},1,ok.\n"))
    assert parse_map(done.stdout).task.classes == ("ok", "ok.")
    assert "'ok' and 'OK' are taken for one class" in done.stdout
    assert "'ok' and 'ok.' are taken for different classes" in done.stderr
