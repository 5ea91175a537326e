"""The service's own parts in the test's process, on a clock that moves only when told to, so hours take moments."""

from edge_runtime.common.micros import LONG_AGO, NEVER, seconds
from edge_runtime.service.clock import Timebase
from edge_runtime.service.engine import Engine
from edge_runtime.service.labelling import LabelService
from edge_runtime.service.saver import Saver
from edge_runtime.store.learner_sync import SyncedInStep
from edge_runtime.store.recovery import open_ledger
from edge_runtime.store.state import StateDir
from edge_runtime.training import open_learner, save_learner, saved_stamp
from sensor_adapters.readings import Reading
from sensor_adapters.rejects import Rejects

START = 1_800_000_000.0


class Rig:
    """Time moves in whole seconds, and readings and labels come half a second before a frame."""

    def __init__(self, folder, sensor_map):
        self.state_dir, self.sensor_map = StateDir(folder), sensor_map
        self.uptime, self.boot = 0.0, START + 0.5
        self.records = []
        self.start()

    @property
    def now(self):
        return self.boot + self.uptime

    def start(self):
        self.rejects, self.learner_saves = Rejects(), 0
        self.ledger = open_ledger(self.state_dir, self.sensor_map.service.history)
        self.learner = open_learner(self.sensor_map.learner, self.state_dir)
        link, timebase = SyncedInStep(self.learner, self.ledger), Timebase(lambda: self.now, lambda: self.uptime)
        self.engine = Engine(
            self.sensor_map,
            self.state_dir,
            link,
            self.ledger,
            self.rejects,
            timebase=timebase,
            emit=self.records.append,
        )
        link.catch_up(saved_stamp(self.state_dir))
        self.saver = Saver(self.engine, lambda: self.learner_saves, self.state_dir, 3600)
        self.labels = LabelService(self.engine, self.saver.save, self.rejects)
        self.engine.resume()
        return self

    def run(self, count, sensors):
        """For `count` seconds, `sensors()` gives each sensor's values. Returns the wall times of the span."""
        began = self.now
        for _ in range(count):
            for name, values in sensors().items():
                self.engine.feed(Reading(self.engine.clock.wall(), name, values))
            self.uptime += 1
            self.engine.advance()
        self.write()
        return began, self.now - 0.25

    def write(self):
        """As the writer's thread does within a tenth of a second."""
        for part in (self.ledger, self.saver):
            part.flush(sync=False)

    def reload(self, sensor_map):
        self.engine.reload(sensor_map)
        self.sensor_map = sensor_map

    def step_clock(self, step):
        self.boot += step
        self.engine.advance()

    def save_learner(self):
        newest = self.ledger.kept.newest
        save_learner(
            self.learner, self.sensor_map.learner, self.state_dir, None if newest == LONG_AGO else seconds(newest)
        )
        self.learner_saves += 1
        self.saver.save()

    def kill(self, away=0):
        """What was not written is lost. A negative `away` sets the clock back."""
        self.ledger.close()
        self.boot += away
        return self

    def ledger_labels(self):
        """By the frame's stamp."""
        runs = (run for run in self.ledger.runs(LONG_AGO, NEVER) if run.name)
        return {seconds(time): run.name for run in runs for time in self.ledger.kept.times(run.first, run.last)}

    def learner_labels(self):
        """Of the stand-in learner, or of the real one."""
        arrays, meta = self.learner.state()
        if "frames" in meta:
            return {stamp: name for stamp, _, name, _ in meta["frames"] if name}
        found, names = {}, meta["memory"]["classes"]
        for store in ("kept", "spare", "recent"):
            stamps, labels = (arrays[f"memory/{store}/{key}"].tolist() for key in ("stamp", "label"))
            found |= {stamp: names[label] for stamp, label in zip(stamps, labels, strict=True) if label >= 0}
        return found
