"""Twin pumps, whose sensors differ in gain and offset. Conditions come in long spells, and faults are rare."""

import shutil
from typing import NamedTuple

import numpy as np
import yaml

from edge_runtime.records import Prediction
from edge_runtime.replay import Observer, replay
from edge_runtime.sensor_map import parse_map
from edge_runtime.service.label_commands import send
from edge_runtime.service.query import read_status
from edge_runtime.store.state import StateDir
from edge_runtime.teaching import open_pupil
from sensor_adapters.readings import Batch, Label

START = 1_767_225_600
CHANNELS = ["shake", "flow", "heat"]
#: In spreads of the noise. Nobody teaches `hot`.
CONDITIONS = {"ok": (0, 0, 0), "bearing": (10, 0, 0), "clog": (0, -10, 0), "hot": (0, 0, 12)}
HISTORY = [("ok", 120), ("bearing", 40), ("ok", 60), ("clog", 40), ("ok", 40)]


def map_text(sensors=("vib",), **task):
    task = {"name": "pump", "classes": ["ok", "bearing", "clog"], "settle": 3, **task}
    sensors = {name: {"channels": CHANNELS, "timeout": 3} for name in sensors}
    return yaml.safe_dump({"task": task, "sensors": sensors, "learner": {"effort": 0.2, "device": "cpu"}})


def readings(spells, gain=1.0, offset=0.0, seed=0):
    """A spell is a condition, its seconds, and perhaps another label for it."""
    levels = np.repeat([CONDITIONS[each[0]] for each in spells], [each[1] for each in spells], axis=0)
    names = [each[2] if len(each) > 2 else each[0] for each in spells for _ in range(each[1])]
    return (offset + gain * (levels + np.random.default_rng(seed).normal(size=levels.shape))).round(3), names


def write_log(path, spells=HISTORY, sensor="vib", start=START, gain=2.0, offset=-20.0, seed=99):
    """By default the twin's, whose bearing fault has the shake of this pump's healthy frames."""
    values, names = readings(spells, gain, offset, seed)
    rows = (f"{start + n + 1},{','.join(map(str, row))},{names[n] or ''}\n" for n, row in enumerate(values))
    path.write_text(f"time,{','.join(f'{sensor}.{each}' for each in CHANNELS)},label\n" + "".join(rows))
    return path


class _Listener(Observer):
    def __init__(self):
        self.predictions = []

    def record(self, record):
        if isinstance(record, Prediction):
            self.predictions.append(record)


class Pump(NamedTuple):
    """A state directory, which replays go on from."""

    state_dir: StateDir
    text: str = map_text()

    def play(self, spells, *, labelled=False, sensors=("vib",), gain=1.0, offset=0.0):
        """Returns the predictions. A second kind of sensor reads the same in other units."""
        saved = self.state_dir.load("runtime")
        done = saved.meta["own"]["frames"] if saved else 0
        values, names = readings(spells, gain, offset, seed=done)
        times = START + done + 1.0 + np.arange(len(names))
        labels = tuple(Label(time, name) for time, name in zip(times.tolist(), names, strict=True) if labelled and name)
        columns = tuple((sensor, channel) for sensor in sensors for channel in CHANNELS)
        values = np.hstack([3 * values + 50 if sensor == "new" else values for sensor in sensors])
        listener = _Listener()
        replay([Batch(times, columns, values, labels)], parse_map(self.text), [listener], state_dir=self.state_dir)
        return listener.predictions

    def says(self, *conditions, **options):
        """For a spell of each: what is predicted for four frames in five, if anything is."""
        said = [each.prediction for each in self.play([(name, 20) for name in conditions], **options)]
        spells = (said[start : start + 20] for start in range(len(said) - 20 * len(conditions), len(said), 20))
        return [next((name for name in spell if spell.count(name) >= 16), spell) for spell in spells]

    def copy(self, folder):
        return self._replace(state_dir=StateDir(shutil.copytree(self.state_dir.path, folder)))

    def teach(self, source, *arguments, **options):
        with open_pupil(self.state_dir) as pupil:
            return pupil.learn_from(source, *arguments, **options)

    def ask(self, command, **arguments):
        return send(self.state_dir, {"command": command, **arguments})

    def lessons(self):
        return [each for each in self.ask("labels")["labels"] if each["origin"] == "taught"]

    def status(self):
        return read_status(self.state_dir)
