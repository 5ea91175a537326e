"""Captures in which one topic or port carries several devices, or several formats."""

import json

import pytest

from edge_runtime.map_drafting.drafting import infer_map
from sensor_adapters.logs import open_logs
from sensor_adapters.logs.options import LogOptions
from tests.logs.reading import T0, Read

ROUNDS = 12
#: Payloads that take turns. Each `@` stands for a value that no other place has.
DEVICES = {
    "an id in JSON": ['{"temp": @}', '{"id": "A7", "temp": @}'],
    "an id among pairs": ["temp=@", "id=A7 temp=@"],
    "one more name": ['{"model": "M", "temp": @}', '{"model": "M", "channel": 2, "temp": @}'],
    "a tag": ["@,@,@", "ACC,@,@"],
    "one more tag": ["ACC,@,@,@", "ACC,left,@,@"],
    "words in front": ["X: @, Y: @", "Accel X: @, Y: @", "Gyro X: @, Y: @"],
}
FORMATS = ['{"temp": @}', '{"air": {"temp": @}, "rh": @}', 'sent: {"temp": @}', "temp=@ rh=@", "@,@", "[@, @]", "@"]
MIXED = {
    f"{one} and {other}": [one, other]
    for one in FORMATS
    for other in FORMATS
    if one != other and not (one[0] in "@[" and other[0] in "@[" and "@" in (one, other))  # rows of another width
}


def capture(templates, topic):
    lines, values = [], []
    for second, payload in enumerate(templates * ROUNDS):
        while "@" in payload:
            values.append(len(values) * 37 % 1000 + 0.25)
            payload = payload.replace("@", str(values[-1]), 1)
        time = T0 + second
        lines.append(json.dumps({"time": time, "topic": topic, "payload": payload}) if topic else f"[{time}] {payload}")
    return "\n".join(lines) + "\n", sorted(values)


@pytest.mark.parametrize("topic", ["plant/pump", None])
@pytest.mark.parametrize("kind", [*DEVICES, *MIXED])
def test_each_value_is_read_once_with_and_without_the_drafted_map(write, kind, topic):
    text, values = capture((DEVICES | MIXED)[kind], topic)
    path, options = write(text), {"format": "json" if topic else "serial"}
    without = Read(path, **options)
    assert sorted(value for series in without.series.values() for _, value in series) == values
    with open_logs([path], LogOptions(**options)) as log:
        sensors = infer_map(log)[0].sensors
    mapped = Read(path, sensors=sensors, **options)
    assert (mapped.series, mapped.rejects.counts()) == (without.series, {})


def test_sensors_that_do_not_defer_share_a_payload(read):
    sensors = {
        "probe": {"topic": "plant/pump", "match": {"id": "A7"}, "channels": ["temp"]},
        "radio": {"topic": "plant/pump", "channels": ["rssi"]},
    }
    result = read(f'{T0} plant/pump {{"id": "A7", "temp": 21.5, "rssi": -60}}\n', sensors=sensors)
    assert result.series == {"probe.temp": [(0, 21.5)], "radio.rssi": [(0, -60)]}
