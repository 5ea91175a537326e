import resource
import signal

import numpy as np
import pytest

from edge_runtime.pipeline.persistence import restore_runtime
from edge_runtime.store.state import StateDir
from edge_runtime.store.state.encoding import FORMAT
from edge_runtime.store.state.runtime import save_runtime, saved_map
from sensor_adapters.errors import InputError
from sensor_adapters.readings import Label, Reading
from tests.pipeline.parts import Bench, ClassMeans, frozen, make_map, reports
from tests.support import run_command
from trainer.interface import State


@pytest.fixture
def state_dir(tmp_path):
    folder = StateDir(tmp_path / "state")
    for number in (1, 2):
        folder.save("part", State({"a": np.arange(100)}, {"number": number}))
    return folder


def test_arrays_come_back_as_they_were(state_dir):
    arrays = {"strided": np.arange(12.0).reshape(3, 4).T, "scalar": np.array(3), "none": np.empty((0, 2), np.float32)}
    state_dir.save("part", State(arrays, {"text": "µ"}))
    loaded = state_dir.load("part")
    assert loaded.meta == {"text": "µ"}
    for name, array in arrays.items():
        np.testing.assert_array_equal(loaded.arrays[name], array, strict=True)
        assert loaded.arrays[name].flags.writeable


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: bytes(len(b)), lambda b: b[:-1] + b"?"])
def test_a_damaged_copy_falls_back_and_is_set_aside_for_good(state_dir, damage, caplog):
    path, spoilt = state_dir.path / "part.state", []
    for number in (3, 4):
        spoilt.append(damage(path.read_bytes()))
        path.write_bytes(spoilt[-1])
        assert state_dir.load("part").meta == {"number": 1}
        state_dir.save("part", State({}, {"number": number}))
    assert [file.read_bytes() for file in sorted((state_dir.path / "damaged").iterdir())] == spoilt
    assert "part.state is damaged" in caplog.text


def test_a_reader_moves_nothing(state_dir):
    (state_dir.path / "part.state").write_bytes(b"junk")
    assert state_dir.load("part", repair=False).meta == {"number": 1}
    assert (state_dir.path / "part.state").read_bytes() == b"junk"


def test_a_write_that_fails_leaves_both_copies(state_dir):
    before = {path: path.read_bytes() for path in state_dir.path.iterdir()}
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            state_dir.save("part", State({"a": np.zeros(10_000)}, {}))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert {path: path.read_bytes() for path in state_dir.path.iterdir()} == before


def test_a_newer_format_is_refused_and_left_alone(state_dir):
    newer = f"edge-runtime state {FORMAT + 1} blake3:00\nwho knows".encode()
    (state_dir.path / "runtime.state").write_bytes(newer)
    with pytest.raises(InputError, match=f"has state format {FORMAT + 1}"), state_dir.lock():
        pass
    assert "Upgrade edge-runtime" in run_command("status", "--state-dir", state_dir.path, status=2).stderr
    assert (state_dir.path / "runtime.state").read_bytes() == newer


def test_a_second_process_is_refused(state_dir):
    with state_dir.lock():
        result = run_command("restore", "any.tar.gz", "--state-dir", state_dir.path, status=2)
    assert "another edge-runtime is using" in result.stderr
    with state_dir.lock():
        assert state_dir.load("part").meta == {"number": 2}


@pytest.fixture
def trained(tmp_path):
    run = Bench(make_map({"a": {"channels": ["x", "y"]}, "b": {}}), ClassMeans())
    run.play(*reports("a", 0, 5), *reports("b", 0, 5), Label(1, "high"))
    save_runtime(StateDir(tmp_path), run.pipeline.state())
    return StateDir(tmp_path)


def test_with_every_copy_damaged_the_newest_kept_predictor_serves(trained):
    (trained.path / "runtime.state").write_bytes(b"")
    run = Bench(make_map())
    assert not restore_runtime(run.pipeline, trained)
    assert [each.prediction for each in run.play(*reports("a", 9, 9)).predictions] == ["high"]
    run.updates.append(frozen())
    assert run.play(*reports("a", 10, 10)).pipeline.predictors.version == 2


def test_a_changed_map_keeps_what_applies_and_names_what_does_not(trained, caplog):
    run = Bench(make_map({"a": {"channels": ["z", "x"]}, "c": {}}, classes=["high", "odd"], every=2))
    assert restore_runtime(run.pipeline, trained)
    run.play(Reading(6, "a", {"x": 1}))
    assert [each[:2] + each[3:6] for each in run.predictions] == [(6, "high", 1, "steady", 1)]
    assert [message.split(",")[0] for message in caplog.messages] == [
        "the map no longer has the classes low",
        "a no longer has the channels y",
        "the map no longer has the sensor b",
    ]


def test_another_method_does_not_discard_the_model(trained):
    sensor_map = make_map()
    other = sensor_map.model_copy(update={"learner": sensor_map.learner.model_copy(update={"method": "fobos"})})
    with pytest.raises(InputError, match="learned by old3s-l"):
        restore_runtime(Bench(other).pipeline, trained)


def test_a_model_from_an_old_log_goes_live_today(trained):
    run = Bench(saved_map(trained))
    restore_runtime(run.pipeline, trained)
    run.pipeline.resume(1.8e9)
    run.play(Reading(1.8e9 + 1.5, "a", {"x": 1}), until=1.8e9 + 2)
    assert [each[:2] for each in run.predictions] == [(1.8e9 + 2, "high")]


def test_the_saved_map_describes_the_same_frames(tmp_path):
    sensors = {"room": {"enrol": 4, "topic": "rooms/+", "timeout": "never"}, "eye": {"shape": [2, 3], "stuck": 9}}
    run = Bench(make_map(sensors, every="message", window="250ms", longest_overlap="never"))
    save_runtime(StateDir(tmp_path), run.play(*reports("room:hall", 0, 1)).pipeline.state())
    again = Bench(saved_map(StateDir(tmp_path)))
    restore_runtime(again.pipeline, StateDir(tmp_path))
    assert again.messages[-1] == run.messages[1]
    assert again.pipeline.status() == run.pipeline.status()
