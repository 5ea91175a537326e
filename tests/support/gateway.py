"""`edge-runtime run` as a process of the test's own, and a machine for it to watch."""

import json
import math
import os
import random
import select
import signal
import subprocess
import sys
import threading
from pathlib import Path

from edge_runtime.service.control import ask
from edge_runtime.service.trainer_process.worker import REPORT_EVERY
from edge_runtime.store.state import StateDir
from sensor_adapters.decoders.values import to_time
from tests.support.command import COMMAND
from tests.support.waiting import wait_until

STANDIN = Path(__file__).with_name("standin")
IMPORT_PATH = os.pathsep.join(filter(None, [str(STANDIN), os.environ.get("PYTHONPATH")]))
LEVELS = {"ok": -1.0, "worn": 1.0}


def pump_map(device, broker=None, **sections):
    """A serial sensor `old`, and with a broker a sensor `new`, labels and an output. Sections are merged in."""
    sensor_map = {
        "task": {"name": "pump", "classes": list(LEVELS), "every": "50ms", "settle": "200ms"},
        "sources": {"usb": {"type": "serial", "port": str(device.path)}},
        "sensors": {"old": {"source": "usb", "format": "csv", "channels": ["x", "y"], "timeout": "30s"}},
        "outputs": [{"type": "jsonl", "path": "records.jsonl", "records": ["prediction", "event"]}],
        "dashboard": {"enabled": False},
        "service": {"sync_every": "200ms"},
    }
    if broker:
        sensor_map["sources"]["plant"] = {"type": "mqtt", "host": broker.host, "port": broker.port}
        sensor_map["sensors"]["new"] = {"source": "plant", "topic": "new", "channels": ["a", "b"], "timeout": "30s"}
        sensor_map["labels"] = {"source": "plant", "topic": "pump/label"}
        sensor_map["outputs"].append({"type": "mqtt", "source": "plant", "topic": "pump"})
    return _merged(sensor_map, sections)


def _merged(base, changes):
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return {**base, **{key: _merged(base.get(key), value) for key, value in changes.items()}}


def megabytes(pid, kind):
    """`kind` is a line of the process's status: VmHWM for the most that was resident, RssAnon for what is its own."""
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return round(int(fields[kind].split()[0]) * 1024 / 1e6, 1)


def processor_seconds(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def learned_frames(state_dir):
    """Stamp, whether in an overlap, label and values, of every frame that the stand-in learner had when it saved."""
    return StateDir(state_dir).load("learner", repair=False).meta["learner"]["frames"]


class Gateway:
    """With `standin`, the trainer's process has a small learner that needs no torch and fails on request."""

    def __init__(self, folder, sensor_map, *, standin=True, env=None):
        self.folder, self.state_dir, self.map_path = folder, folder / "state", folder / "map.yaml"
        self._standin, self._clock = standin, folder / "clock"
        self.write_map(sensor_map)
        self.env = {**os.environ, **(env or {})}
        if standin:
            self.env |= {"PYTHONPATH": IMPORT_PATH, "STANDIN_FOLDER": str(folder)}
        self.process = None
        self._lines = []

    def write_map(self, sensor_map):
        if self._standin and isinstance(sensor_map, dict):
            sensor_map = _merged({"learner": {"method": "centroids"}}, sensor_map)
        self.map_path.write_text(sensor_map if isinstance(sensor_map, str) else json.dumps(sensor_map))

    def set_clock(self, target):
        """Seconds to add to the wall clock, or `hangs`. The first call must come before the launch."""
        (self.folder / "next").symlink_to(str(target))
        (self.folder / "next").replace(self._clock)
        return self

    def launch(self, *wrapper):
        command = [*wrapper, COMMAND, "run", "--config", self.map_path, "--state-dir", self.state_dir]
        if self._clock.is_symlink():
            command = [sys.executable, STANDIN.with_name("clocked_run.py"), self.map_path, self.state_dir, self._clock]
        self.process = subprocess.Popen(command, env=self.env, stderr=subprocess.PIPE, text=True)
        self._reader = threading.Thread(target=self._read_log, args=(self.process.stderr,), daemon=True)
        self._reader.start()
        return self

    def start(self):
        self.launch().wait(lambda status: True, "the service to answer")
        return self

    def _read_log(self, stream):
        with stream:
            for line in stream:
                self._lines.append(line)

    @property
    def log(self):
        return "".join(self._lines)

    def ask(self, command, **arguments):
        return ask(self.state_dir, {"command": command, **arguments})

    def status(self):
        assert self.process.poll() is None, f"the service has ended:\n{self.log}"
        return self.ask("status")

    def wait(self, condition, what="the status", timeout=60.0):
        """Return the first status for which `condition` holds."""
        try:
            return wait_until(lambda: (status := self.status()) and condition(status) and status, what, timeout)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.ask('status')}\n{self.log}") from None

    def wait_frames(self, count):
        frames = self.status()["frames"] + count
        return self.wait(lambda status: status["frames"] >= frames, f"{count} more frames")

    def wait_prediction(self, name):
        frames = self.status()["frames"]
        return self.wait(
            lambda status: status["frames"] > frames and (status["prediction"] or {}).get("prediction") == name,
            f"the prediction {name}",
        )

    def wait_trainer(self):
        """Return once the trainer has taken everything that was sent before."""
        self.wait(lambda status: status["trainer"]["state"] in ("resting", "training"), "the trainer", 200)
        wait_until(lambda: self.ask("save")["learner"], "the trainer to save")
        return self.status()

    def wait_trained(self):
        """Return once the trainer has also done the training that was due. Its reports lag a little."""
        uptime = self.wait_trainer()["uptime"] + 2 * REPORT_EVERY
        return self.wait(lambda status: status["uptime"] > uptime and status["trainer"]["state"] == "resting")

    def reload(self, sensor_map):
        self.write_map(sensor_map)
        self.process.send_signal(signal.SIGHUP)

    def records(self, key):
        """The predictions or the events that the JSON Lines output has written."""
        path = self.folder / "records.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [
            record for record in map(json.loads, lines) if key in record and (key == "event" or "event" not in record)
        ]

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        status = self.process.wait(60)
        self._reader.join(10)
        return status

    def kill(self):
        if self.process:
            self.stop(signal.SIGKILL)


class Machine:
    """Is `ok` or `worn`, and reports it fifty times a second through whichever of its sensors are `fitted`."""

    def __init__(self, device, broker=None, seed=0):
        self.condition = "ok"
        self.fitted = {"old"}
        self.whole = True  # or else `old` leaves out its second channel
        self.lock = threading.Lock()  # held around an unplug or a restart of the broker
        self._device, self._broker, self._random = device, broker, random.Random(seed)
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self):
        while not self._stopped.wait(0.02):
            level, noise = LEVELS[self.condition], lambda: self._random.gauss(0, 0.1)
            with self.lock:
                # With nobody reading, the terminal fills up and a write would block.
                if "old" in self.fitted and select.select([], self._device._ends[:1], [], 0)[1]:
                    x, y = level + noise(), noise() - level
                    self._device.write(f"{x:.3f},{y if self.whole else math.nan:.3f}\n")
                if "new" in self.fitted:
                    self._broker.publish("new", {"a": 20 - 5 * (level + noise()), "b": 3 + noise()}, qos=0)

    def teach(self, gateway, frames=6):
        """Label some frames of each class, and return the acknowledgements."""
        answers = []
        for self.condition in LEVELS:
            first = gateway.wait_frames(3)["time"]
            last = gateway.wait_frames(frames)["time"]
            answers.append(gateway.ask("label", label=self.condition, **{"from": to_time(first), "to": to_time(last)}))
        return answers

    def stop(self):
        self._stopped.set()
        self._thread.join()
