"""The replay loop, with a learner that needs no torch."""

import threading
from contextlib import closing

import numpy as np
import pytest

from edge_runtime.recording import Mark
from edge_runtime.recording.recorder import Recorder
from edge_runtime.records import Event, Prediction
from edge_runtime.replay import Observer, PredictionFile, open_input, replay
from edge_runtime.replay.pacing import Pace
from edge_runtime.sensor_map import parse_map
from edge_runtime.store.state import StateDir
from edge_runtime.store.state.shelf import Shelf
from sensor_adapters.errors import InputError
from sensor_adapters.readings import Label, Reading
from sensor_adapters.rejects import Rejects
from tests.pipeline.parts import Bench, ClassMeans, make_map, reports
from tests.replay.logs import END, MAP, START, rows, write_log
from trainer.interface import LatentPoints


class Listener(Observer):
    report_every = 100

    def __init__(self):
        self.records, self.outcomes, self.reports, self.latents, self.shares = [], [], [], [], []
        self.record, self.outcome, self.progress = self.records.append, self.outcomes.append, self.shares.append

    def report(self, time, report):
        self.reports.append((time - START, report))

    def latent(self, time, generation, points):
        self.latents.append((time - START, generation))


def play(path, learner=None, sensor_map=None, observers=(), **options):
    listener = Listener()
    with open_input([path], sensor_map or parse_map(MAP, "map"), Rejects()) as (log, sensor_map):
        listener.status = replay(log, sensor_map, [listener, *observers], learner=learner or ClassMeans(), **options)
    return listener


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return write_log(tmp_path_factory.mktemp("log") / "log.csv", rows())


@pytest.fixture(scope="module")
def unbroken(log):
    return play(log)


def test_observers_hear_of_labels_reports_latent_points_and_progress(log):
    learner = ClassMeans()
    learner.report = lambda: {"kept_frames": len(learner.frames)}
    learner.latent_points = lambda: LatentPoints(np.zeros((1, 2)), np.zeros((1, 2)), ["low"])
    heard = play(log, learner)
    predicted = {record.time: record.prediction for record in heard.records if isinstance(record, Prediction)}
    assert [each.prediction for each in heard.outcomes] == [predicted.get(START + time) for time in range(1, 121)]
    assert heard.reports == [(time, {"kept_frames": time - 1}) for time in (100, 200, 300)]
    assert heard.latents == [(246, 1)]
    assert heard.shares == sorted(heard.shares)
    assert heard.shares[-1] == 1


def test_an_observer_hears_the_evidence_in_an_overlap_and_then_of_its_end(log):
    learner, observer, heard = ClassMeans(), Observer(), []
    learner.handover = lambda: {"newcomers": [], "ready": False, "frames": 1, "agreement": 0.5, "classes": {}}
    observer.overlap = lambda time, evidence: heard.append((time - START, evidence and evidence["agreement"]))
    phases = [each for each in play(log, learner, observers=[observer]).records if isinstance(each, Prediction)]
    times = [each.time - START for each in phases if each.phase == "overlap"]
    assert times
    assert heard == [*((time, 0.5) for time in times), (times[-1] + 1, None)]


def test_a_label_after_the_last_reading_makes_no_frame(tmp_path):
    status = play(write_log(tmp_path / "log.csv", [*rows(), f"{START + END + 2},,,,low\n"])).status
    assert status["frames"] == END


@pytest.mark.parametrize("cut", [1, 101, 200, 361, 487])
def test_a_log_cut_in_two_predicts_as_the_whole(cut, tmp_path, unbroken):
    learner, state_dir = ClassMeans(), StateDir(tmp_path / "state")
    parts = [write_log(tmp_path / f"{n}.csv", lines) for n, lines in enumerate((rows()[:cut], rows()[cut:]))]
    first, second = (play(part, learner, state_dir=state_dir) for part in parts)
    assert first.records + second.records == unbroken.records
    assert second.status == unbroken.status
    assert list(Shelf(state_dir).versions()) == [116, 117, 118, 119, 120]


def test_a_stopped_replay_goes_on_with_the_same_log_and_then_has_nothing_to_do(log, tmp_path, unbroken, caplog):
    learner, state_dir, stop = ClassMeans(), StateDir(tmp_path / "state"), threading.Event()
    stopper = Observer()
    stopper.record = lambda record: stop.set()
    first = play(log, learner, observers=[stopper], state_dir=state_dir, stop=stop)
    out = tmp_path / "out.csv"
    second = play(log, learner, observers=[PredictionFile(out)], state_dir=state_dir)
    assert 0 < first.status["frames"] < END
    assert first.records + second.records == unbroken.records
    written = out.read_text()
    third = play(log, learner, observers=[PredictionFile(out)], state_dir=state_dir)
    assert (third.records, third.status, out.read_text()) == ([], unbroken.status, written)
    assert "nothing to replay" in caplog.text


def test_labels_from_before_the_saved_state_are_not_left_out_in_silence(tmp_path, caplog):
    learner, state_dir = ClassMeans(), StateDir(tmp_path / "state")
    play(write_log(tmp_path / "first.csv", rows()[:200]), learner, state_dir=state_dir)
    play(write_log(tmp_path / "second.csv", [f"{START + 5},,,,high\n", *rows()[200:]]), learner, state_dir=state_dir)
    assert "were left out (1)" in caplog.text


def test_a_log_cut_within_one_instant_loses_no_reading(tmp_path):
    sensor_map, options = make_map({"a": {}, "b": {}}), {"learner": ClassMeans(), "state_dir": StateDir(tmp_path)}
    replay([Reading(0.5, "a", {"x": 1})], sensor_map, **options)
    rest = [Reading(0.5, "a", {"x": 1}), Reading(0.5, "b", {"x": 2}), Reading(1, "a", {"x": 3})]
    assert replay(rest, sensor_map, **options)["readings"] == 3
    assert options["learner"].frames == [(1, {"a.x": 3, "b.x": 2})]


def test_without_a_map_a_saved_one_is_kept_and_gains_the_new_sensor(tmp_path):
    state_dir, old_only = StateDir(tmp_path / "state"), parse_map(MAP[: MAP.index("  new:")], "map")
    play(write_log(tmp_path / "first.csv", rows()[:100]), sensor_map=old_only, state_dir=state_dir)
    with open_input([write_log(tmp_path / "second.csv", rows()[300:])], None, Rejects(), None, state_dir) as (_, found):
        assert (found.task, list(found.sensors)) == (old_only.task, ["old", "new"])


def test_a_paced_replay_gives_the_same_records(log, unbroken):
    assert play(log, speed=1e6).records == unbroken.records


def test_the_pace_follows_the_log_and_makes_up_for_delays():
    waits, clock = [], iter([100, 100, 101, 150])
    stop = threading.Event()
    stop.wait = waits.append
    pace = Pace(10, stop, clock=lambda: next(clock))
    for moment in (5000, 5030, 5060):
        pace.wait_for(moment)
    assert waits == [0, 2, 0]


def test_a_recording_replays_with_its_restart_and_its_last_deaths(tmp_path):
    live = Bench(learner=ClassMeans())
    with closing(Recorder(tmp_path, 1 << 20)) as recorder:
        for start in (0, 1000):
            live.pipeline.resume(start)
            recorder.add(Mark(start, "start"))
            for item in [*reports("a", start, start + 2), Label(start + 2, "low"), *reports("a", start + 3, start + 5)]:
                recorder.add(live.pipeline.feed(item))
        live.pipeline.advance(1020)
        recorder.add(Mark(1020, "tick"))
    records = play(tmp_path, sensor_map=make_map()).records
    assert records == live.records
    with open_input([tmp_path], None, Rejects()) as (_, inferred):
        assert list(inferred.sensors) == ["a"]
    assert [record[:2] for record in records if isinstance(record, Event)][1:] == [
        (1008, "sensor_dead"),
        (1008, "outage"),
    ]


def test_a_method_without_onnx_predicts_by_itself():
    learner, listener = ClassMeans(), Listener()
    learner.exports, learner.take_updates = False, list
    learner.predict = lambda features: np.array([0.25, 0.75]) if learner.labels else None
    replay([Label(1, "low"), *reports("a", 0, 2)], make_map(), [listener], learner=learner)
    assert listener.records[1:] == [Prediction(2, "high", 0.75, 1, "steady", 0)]


def test_a_log_with_none_of_the_map_s_sensors_is_refused():
    with pytest.raises(InputError, match=r"no reading of any sensor in the map\n.*'other'"):
        replay(reports("other", 0, 2), make_map(), learner=ClassMeans())


def test_class_names_stay_text_in_the_csv(tmp_path):
    with closing(PredictionFile(tmp_path / "out.csv")) as file:
        file.start()
        for name in ("=SUM(A1)", "-1", "<=50K", 'a,"b"'):
            file.record(Prediction(0.5, name, 1 / 3, 1, "steady", 2))
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        "time,prediction,confidence,generation,phase,model_version,novelty,unfamiliar,reason",
        *(
            f"1970-01-01T00:00:00.500000Z,{cell},0.3333,1,steady,2,,false,"
            for cell in ("'=SUM(A1)", "-1", "<=50K", '"a,""b"""')
        ),
    ]
