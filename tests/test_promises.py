"""Three promises, held over seeded random runs of labels, undos, map edits, kills, clock steps, and sensors that
die, freeze or are added. The number and the names of the classes go with the seed.

1. The learner's labels are the ledger's, and those are what people have said and not undone.
2. The healthy class is published only on current, moving readings of channels that tell it from every fault.
3. A handover is called safe only while the sensors that it relies on are alive and served.

`SEEDS=100 pytest tests/test_promises.py` runs more of them.
"""

import os
import random
from collections import Counter

import pytest
import yaml

from edge_runtime.common.micros import micros, seconds
from edge_runtime.records import Prediction
from edge_runtime.sensor_map import parse_map
from sensor_adapters.errors import InputError
from tests.support.rig import Rig

TIMEOUT = 3
FREEZE_NOTICED = 8  # seconds, with a window
STEPS = 60
MORE_SEEDS = range(3, 2 + int(os.environ.get("SEEDS", "3")))
#: The healthy class, the faults, and whether the map has to list those.
CLASSES = [("ok", ["worn"], False), ("pass", ["worn", "hot", "dry", "ok_ish"], True), ("Good", ["b", "a"], False)]
#: Each channel's healthy level, and those in the first few faults. `vib.hum` and `air` tell nothing.
LEVELS = {
    "vib": {"rms": (1, 3, 1, -1, 3), "hum": (5,) * 5},
    "thermo": {"temp": (40, 40, 43, 40, 43)},
    "mic": {"loud": (60, 52, 60, 68, 52)},
    "air": {"damp": (70,) * 5},
}
TELLING = {("vib", "rms"), ("mic", "loud")}  # the first fault


class Plant:
    """A pump that is mostly healthy, its gateway, and a record of what has really happened."""

    def __init__(self, folder, seed):
        self.random, self.seen = random.Random(seed), Counter()
        self.healthy, self.faults, self.listed = CLASSES[seed % len(CLASSES)]
        self.classes, self.frozen = [self.healthy, *self.faults], {}
        self.condition, self.fitted, self.dropped, self.slips = self.healthy, {"vib", "thermo"}, set(), set()
        self.installed = {"vib", "thermo", "mic"}
        self.moved = {}  # when each channel last did
        self.heard = {}  # when each sensor and channel last reported
        self.said = {}  # by id: the class and the frames
        self.started = 0.0
        self.rig = Rig(folder, self.sensor_map())

    def sensor_map(self):
        sensors = {name: {"channels": list(channels), "timeout": TIMEOUT} for name, channels in LEVELS.items()}
        sensors["mic"]["replaces"] = "vib"
        for sensor, channel in self.slips & TELLING:
            sensors[sensor]["channels"] = [name[::-1] if name == channel else name for name in LEVELS[sensor]]
        task = {"classes": self.classes, "settle": 20, **({"faults": self.faults} if self.listed else {})}
        task |= {key: 2 for key in ("window", "hold") if key in self.slips}
        return parse_map(yaml.safe_dump({"task": task, "learner": {"effort": 0.3}, "sensors": sensors}))

    def readings(self):
        found = {}
        for sensor in sorted(self.fitted):
            for channel, levels in LEVELS[sensor].items():
                if (sensor, channel) not in self.dropped:
                    value = self.random.gauss(levels[self.classes.index(self.condition)], 0.3)
                    found.setdefault(sensor, {})[channel] = self.frozen.get((sensor, channel), value)
                    if (sensor, channel) not in self.frozen:
                        self.moved[sensor, channel] = self.rig.uptime
                    elif self.rig.uptime - self.heard.get((sensor, channel), 0) > 1:
                        self.moved[sensor, channel] = self.rig.uptime  # After a gap it has to be seen to stay anew.
                    if (sensor, channel) not in self.slips:
                        self.heard[sensor] = self.heard[sensor, channel] = self.rig.uptime
        return found

    def is_current(self, what):
        return self.rig.uptime - self.heard.get(what, -1e9) <= TIMEOUT + 1

    def run(self, count):
        for _ in range(count):
            self.rig.records.clear()
            self.rig.run(1, self.readings)
            self.check_ok()
            self.check_safe()

    def check_labels(self):
        wanted = {}
        for name, stamps in self.said.values():
            wanted |= dict.fromkeys(stamps, name)
        assert self.rig.ledger_labels() == {stamp: name for stamp, name in wanted.items() if name}
        assert self.rig.learner_labels() == self.rig.ledger_labels()

    def check_ok(self):
        published = [each.prediction for each in self.rig.records if isinstance(each, Prediction)]
        self.seen.update(published)
        if self.healthy in published:
            assert any(self.is_live(each) for each in TELLING)
            assert self.is_live(("thermo", "temp")) or (len(self.faults) == 1 and self.is_retired("thermo"))

    def is_live(self, channel):
        moving = self.rig.uptime - max(self.moved.get(channel, 0), self.started) <= FREEZE_NOTICED
        return self.is_current(channel) and moving and channel not in self.slips

    def is_retired(self, sensor):
        return self.rig.engine.status()["sensors"][sensor]["role"] == "retired"

    def check_safe(self):
        verdict = self.rig.engine.status()["handover"]
        if verdict and verdict["ready"]:
            self.seen["safe"] += 1
            for sensor in {*verdict["keep"], *verdict["newcomers"]}:
                assert self.is_current(sensor) or self.rig.uptime - self.started <= TIMEOUT + 1
                assert self.rig.engine.pipeline.predictors.uses(sensor)
            assert verdict["unplug"] == ["vib"] or "air" in verdict["newcomers"]

    def commission(self):
        healthy, faults = self.healthy, [(name, 25) for name in self.faults]
        for self.condition, count in [(healthy, 60), *faults] * 2:
            self.run(count)
            self.label(self.condition, count)
        self.firm = set(self.said)
        self.fitted.add("mic")
        for self.condition, count in [(healthy, 50), *faults] * 3:
            self.run(count)

    def label(self, name, count):
        rig = self.rig
        count = min(count, rig.uptime - self.started)
        now, wall = rig.engine.clock.now(), rig.engine.clock.wall()
        stamps = [seconds(time) for time in rig.ledger.kept.times(micros(now - count), micros(now))]
        if stamps:
            number = rig.labels.give(name, wall - count, wall)["id"]
            self.said.setdefault(number, (name, stamps))

    def label_truly(self):
        self.run(count := self.random.randint(1, 15))
        self.label(self.condition, count)

    def label_wrongly(self):
        self.label(self.random.choice([*self.classes, None]), self.random.randint(1, 4))

    def undo(self):
        if chosen := sorted(self.said.keys() - self.firm):
            self.rig.labels.undo(number := self.random.choice(chosen))
            del self.said[number]
            with pytest.raises(InputError):
                self.rig.labels.undo(number)

    def change_condition(self):
        self.condition = self.random.choice([self.healthy, self.healthy, self.random.choice(self.faults)])

    def edit_map(self):
        self.slips = set() if self.slips else {self.random.choice([*sorted(TELLING), "window", "hold"])}
        self.rig.reload(self.sensor_map())

    def unplug_or_mend(self):
        unplugged = set(self.random.sample(sorted(self.installed), k=2)[:: self.random.randint(1, 2)])
        self.fitted = self.installed - (set() if self.installed - self.fitted else unplugged)

    def add_sensor(self):
        self.installed, self.fitted = self.installed | {"air"}, self.fitted | {"air"}

    def freeze_or_mend(self):
        """At a healthy reading."""
        channels = self.random.choice([[("thermo", "temp")], sorted(TELLING)])
        levels = {(sensor, name): self.random.gauss(LEVELS[sensor][name][0], 0.2) for sensor, name in channels}
        self.frozen = {} if self.frozen else levels
        self.run(FREEZE_NOTICED + 4)

    def lose_channel_or_mend(self):
        self.dropped = set() if self.dropped else {("vib", "rms")}

    def save_learner(self):
        self.rig.save_learner()

    def kill(self):
        self.rig.kill(away=self.random.choice([0, 500, -3600])).start()
        self.started = self.rig.uptime

    def step_clock(self):
        self.rig.step_clock(self.random.choice([-7200, 86400]))


ACTS = [
    *[Plant.label_truly, Plant.label_wrongly, Plant.undo, Plant.change_condition, Plant.edit_map] * 2,
    *[Plant.unplug_or_mend, Plant.unplug_or_mend, Plant.lose_channel_or_mend, Plant.save_learner],
    *[Plant.kill, Plant.step_clock, Plant.freeze_or_mend, Plant.freeze_or_mend, Plant.add_sensor],
]


@pytest.mark.torch
@pytest.mark.parametrize("seed", [2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in MORE_SEEDS)])
def test_the_promises_hold(tmp_path, seed):
    plant = Plant(tmp_path, seed)
    plant.commission()
    assert all(plant.seen[each] for each in (*plant.classes, "safe")), "the promises would hold without being tested"
    for _ in range(STEPS):
        act = plant.random.choice(ACTS)
        act(plant)
        print(act.__name__, plant.rig.uptime, plant.condition, plant.fitted, plant.dropped, plant.slips, plant.frozen)
        plant.check_labels()
        plant.check_safe()
        plant.run(plant.random.randint(1, 8))
    plant.check_labels()
