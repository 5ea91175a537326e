"""Tasks share a port, a bus and the trainer's time."""

from collections import Counter

import pytest
import yaml

from edge_runtime.sensor_map import parse_map
from edge_runtime.service.trainer_process.fair_share import FairShare
from sensor_adapters.rejects import Rejects
from sensor_adapters.sources.manager import Sources
from sensor_adapters.sources.pool import Pool
from tests.support import wait_until


@pytest.fixture
def join():
    pool, made = Pool(), []

    def join(task, source, emit, **sensor):
        sections = {"sources": {task: source}, "sensors": {"s": {"source": task, "channels": ["x"], **sensor}}}
        parsed, rejects = parse_map(yaml.safe_dump({"task": {"classes": ["a", "b"]}, **sections})), Rejects()
        made.append(Sources(parsed.sources, parsed.sensors, None, emit, rejects, pool=pool, task=task))
        made[-1].start()
        wait_until(lambda: made[-1].status()[task]["connected"])
        return made[-1], rejects

    yield join
    for sources in made:
        sources.stop()


def test_each_line_of_a_shared_port_goes_to_its_own_task(join, device):
    port, heard = {"type": "serial", "port": str(device.path), "max_payload": 100}, {"a": [], "b": []}
    _, broken = join("c", port, lambda item: 1 / 0, prefix="A")
    first, _ = join("a", port, heard["a"].append, prefix="A")
    second, rejects = join("b", port, heard["b"].append, format="json")
    device.write('A 1\n{"x": 2}\n' + "9" * 200 + "\nA 3\n")
    wait_until(lambda: len(heard["a"]) == 2)
    assert [[each.values["x"] for each in items] for items in heard.values()] == [[1, 3], [2]]
    assert (rejects.counts(), broken.counts()) == ({}, {"readings": {"internal error": 2}})
    assert list(second.rejected()) == ["b"]
    first.stop()
    device.write('A 4\n{"x": 5}\n')
    wait_until(lambda: len(heard["b"]) == 2)
    assert (len(heard["a"]), second.status()["b"]["connects"]) == (2, 1)


def test_many_silent_devices_leave_the_bus_to_the_one_that_answers(join, device, bus):
    line = {"type": "modbus-rtu", "port": str(device.path), "baud": 115200}
    line |= {"poll_every": "10ms", "reply_timeout": "50ms"}
    bus.devices = dict.fromkeys(range(1, 10), lambda: [1])
    heard = []
    tasks = [join(f"m{number}", line, heard.append, device_id=number) for number in bus.devices]
    wait_until(lambda: 9 in bus.asked)
    bus.devices = {9: lambda: [1]}
    wait_until(lambda: tasks[-1][0].lags(), "the last one to be told that it is kept waiting", every=0.002)
    wait_until(lambda: all(rejects.total >= 2 for _, rejects in tasks[:-1]))
    start = len(bus.asked)
    wait_until(lambda: sum(number != 9 for number in bus.asked[start:]) >= 4)
    silent = [number != 9 for number in bus.asked[start:]]
    assert not any(map(min, silent, silent[1:])), "two waits in a row"
    assert tasks[0][1].counts()["s"].keys() == {"no answer"}
    bus.devices = dict.fromkeys(range(1, 10), lambda: [2])
    wait_until(lambda: sum(each.values["x"] == 2 for each in heard) > 20 and len(set(bus.asked[-9:])) == 9)


def turns(share, ready, count, urgent=()):
    given = Counter()
    for _ in range(count):
        given[chosen := share.choose(ready)] += 1
        share.charge(chosen, ready[chosen], chosen in urgent)
    return given


def test_the_trainers_time_is_shared_equally_with_urgent_work_first():
    share = FairShare()
    assert turns(share, {"large": 4.0, "small": 1.0}, 100) == {"large": 20, "small": 80}
    everyone = {"large": 1.0, "small": 1.0, "rested": 1.0}
    assert share.choose(everyone) == "rested"
    assert max(turns(share, everyone, 30).values()) <= 11
    given = turns(share, everyone, 180, urgent={"small"})
    assert given["small"] >= 158
    assert min(given.values()) >= 9
