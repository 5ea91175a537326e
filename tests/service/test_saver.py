"""An SD card wears out, so saves are rationed; but never those that a restart would miss most."""

from types import SimpleNamespace

import pytest

from edge_runtime.sensor_map import parse_map
from edge_runtime.service.engine import Engine
from edge_runtime.service.label_commands import NoTrainer
from edge_runtime.service.labelling import LabelService
from edge_runtime.service.saver import Saver
from edge_runtime.store.ledger import Ledger
from edge_runtime.store.state import StateDir
from sensor_adapters.readings import Label, Reading
from sensor_adapters.rejects import Rejects

MAP = "task: {classes: [a, b], every: message, settle: 0}\nsensors: {old: {channels: [x]}, new: {channels: [x]}}"


class CountingDir(StateDir):
    saves = 0

    def save(self, part, state):
        self.saves += 1
        super().save(part, state)


@pytest.fixture
def rig(tmp_path):
    state_dir, trainer = CountingDir(tmp_path), SimpleNamespace(saves=0)
    engine = Engine(parse_map(MAP), state_dir, NoTrainer({}), Ledger(), Rejects())
    saver = Saver(engine, lambda: trainer.saves, state_dir, save_every=86400)
    for _ in range(200):
        engine.feed(Reading(engine.clock.wall(), "old", {"x": 1.0}))
        LabelService(engine, saver.save, Rejects()).take(Label(engine.clock.wall(), "a"))
        saver.flush(sync=True)
    return SimpleNamespace(state_dir=state_dir, trainer=trainer, engine=engine, saver=saver)


def test_a_stream_of_readings_and_labels_gets_one_burst_of_saves(rig):
    assert rig.state_dir.saves == 31


def test_a_new_overlap_is_saved_at_once_all_the_same(rig):
    rig.engine.feed(Reading(rig.engine.clock.wall(), "new", {"x": 1.0}))
    rig.saver.flush(sync=False)
    assert rig.state_dir.load("runtime").meta["status"]["phase"] == "overlap"


def test_a_label_is_saved_with_the_next_sync(rig):
    rig.saver.pace(86400)
    LabelService(rig.engine, rig.saver.save, Rejects()).take(Label(rig.engine.clock.wall(), "b"))
    saves = [(rig.saver.flush(sync), rig.state_dir.saves)[1] for sync in (False, True)]
    assert saves == [31, 32]


def test_the_state_is_saved_along_with_the_learner_and_not_again_unchanged(rig):
    for _ in range(2):
        rig.trainer.saves += 1
        rig.saver.flush(sync=False)
    assert (rig.state_dir.saves, rig.state_dir.load("runtime").meta["status"]["labels"]) == (32, 200)
