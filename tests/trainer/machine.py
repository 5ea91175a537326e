"""A machine that stays in one condition for long spells, watched through the pipeline by the real learner."""

import numpy as np

from edge_runtime.sensor_map.learner import LearnerSettings
from edge_runtime.training import open_learner
from sensor_adapters.readings import Label, Reading
from tests.pipeline.parts import Bench, make_map


class Machine:
    """`levels` has each condition's readings, as `sensor.channel`. One frame a second, of `rate` readings."""

    def __init__(self, levels, sensors, rate=1, learner=None, **task):
        self.levels, self.rate, self.time = levels, rate, 0
        self.random = np.random.default_rng(0)
        self.task, self.settings = task, LearnerSettings(device="cpu", **{"effort": 0.3, **(learner or {})})
        self.learner = open_learner(self.settings)
        self.bench = Bench(self.map(sensors), self.learner)

    def map(self, sensors):
        sensor_map = make_map(sensors, **{"classes": list(self.levels), **self.task})
        return sensor_map.model_copy(update={"learner": self.settings})

    def commission(self, spell=60, **how):
        for condition in [*self.levels] * 3 + ["ok"]:
            self.run(condition, spell, labelled=True, **how)
        return self

    def run(self, condition, seconds, labelled=False, alter=None, without=()):
        """Returns the predictions. `alter` has a function for some channels, and `without` names some."""
        start = len(self.bench.predictions)
        for _ in range(seconds):
            items = [Label(self.time + 1, condition)] * labelled
            for step in range(1, self.rate + 1):
                readings = {}
                for name, level in self.levels[condition].items():
                    sensor, channel = name.split(".")
                    if name not in without and sensor not in without:
                        value = (alter or {}).get(name, float)(level + self.random.normal(0, 0.5))
                        readings.setdefault(sensor, {})[channel] = value
                items += [Reading(self.time + step / self.rate, *each) for each in readings.items()]
            self.time += 1
            self.bench.play(*items, until=self.time)
        return [each.prediction for each in self.bench.predictions[start:]]

    def restart_without_trainer(self, sensors):
        state, self.bench = self.bench.pipeline.state(), Bench(self.map(sensors))
        self.bench.pipeline.restore(state)
