"""A service with a folder of maps, and an RS-485 bus for it to poll."""

import json
import os
import random
import select
import struct
import threading

from edge_runtime.service.control import ask
from sensor_adapters.decoders.checksums import crc16_modbus
from tests.support.gateway import LEVELS, Gateway


class Bus:
    """Modbus RTU devices on a pseudo-terminal. `devices` gives each id a function that returns its registers."""

    def __init__(self, device):
        self.devices, self.asked = {}, []
        self._end, self._stopped = device._ends[0], threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self):
        requests = b""
        while not self._stopped.is_set():
            if len(requests) < 8:
                requests += os.read(self._end, 256) if select.select([self._end], [], [], 0.05)[0] else b""
                continue
            (number, function, start, count), requests = struct.unpack(">BBHH", requests[:6]), requests[8:]
            self.asked.append(number)
            if registers := self.devices.get(number):
                body = struct.pack(f">BBB{count}h", number, function, 2 * count, *registers()[start : start + count])
                os.write(self._end, body + crc16_modbus(body))

    def stop(self):
        self._stopped.set()
        self._thread.join()


class Pump:
    """Is `ok` or `worn`. Its two sensors differ in sign, level and scale."""

    def __init__(self, seed):
        self.condition, self._random = "ok", random.Random(seed)

    def old(self):
        level = LEVELS[self.condition]
        return [round(self._random.gauss(1000 * each, 100)) for each in (level, -level)]

    def new(self):
        return [round(self._random.gauss(-2500 * LEVELS[self.condition], 250)), round(self._random.gauss(300, 50))]


def bus_map(device, broker):
    """A base for maps that say only their sensors' `device_id`."""
    channel = {"type": "int16", "scale": 0.001}
    return {
        "task": {"classes": list(LEVELS), "every": "100ms", "settle": "300ms"},
        "sources": {
            "bus": {"type": "modbus-rtu", "port": str(device.path), "baud": 115200}
            | {"poll_every": "50ms", "reply_timeout": "200ms"},
            "plant": {"type": "mqtt", "host": broker.host, "port": broker.port},
        },
        "sensors": {"old": {"source": "bus", "channels": {"x": channel, "y": channel}, "timeout": "5s"}},
        "labels": {"source": "plant", "topic": "plant/${task}/label"},
        "outputs": [
            {"type": "mqtt", "source": "plant", "topic": "plant/${task}"},
            {"type": "jsonl", "path": "../${task}/records.jsonl", "records": ["prediction", "event"]},
        ],
        "dashboard": {"port": 0},
        "service": {"sync_every": "200ms"},
    }


class SiteGateway(Gateway):
    """`base` is the map that the machines' own extend."""

    def __init__(self, folder, base, **options):
        self.maps = folder / "maps"
        self.maps.mkdir()
        super().__init__(folder, base, **options)
        self.map_path.rename(self.maps / "_base.yaml")
        self.map_path = self.maps

    def add(self, name, own=None):
        text = own if isinstance(own, str) else json.dumps({"extends": "_base.yaml", **(own or {})})
        (self.maps / f"{name}.yaml").write_text(text)
        return _Task(self, name)


class _Task(Gateway):
    """One task of a site, with the questions of a gateway that has only that one."""

    def __init__(self, site, name):
        self._site, self.name = site, name
        self.folder, self.state_dir = site.folder / name, site.state_dir / name

    process = property(lambda self: self._site.process)
    log = property(lambda self: self._site.log)

    def ask(self, command, **arguments):
        return ask(self.state_dir, {"command": command, **arguments})
