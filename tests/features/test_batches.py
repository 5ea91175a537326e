"""A window's features, and what the rate watch finds, are the same alone and in any batch."""

import tracemalloc
from itertools import pairwise

import numpy as np
import pytest

from edge_runtime.features import Windows, extractor_for
from edge_runtime.features.extractor import Basis, OneByOne
from edge_runtime.readings.rate import RECENT, RateWatch
from sensor_adapters.sensors import SensorSettings
from tests.features.streams import KINDS, frames
from trainer.saving import restore, snapshot

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

EVERYTHING = ["auto", "statistics", "crest", "peak_to_peak", "envelope", "velocity", "magnitude", {"bands": [0, 1, 9]}]
BAND = ["a.x.band1"]


def extractor(features, window, channels="xyz"):
    settings = {"channels": {name: {"unit": "g"} for name in channels}, "features": features}
    return extractor_for(SensorSettings.model_validate(settings), window)


def in_batches(own, windows, bounds):
    return np.concatenate([own.extract_all(windows.only(slice(*span))) for span in pairwise(bounds)])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("rate", "window", "count", "every"), [(25, 2, 30, 1), (3, 2, 20, 1), (4500, 1, 5, 0.4)])
def test_features_are_the_same_to_the_last_bit(kind, rate, window, count, every):
    _, windows = frames(kind, rate, window, count, every)
    together = extractor(EVERYTHING, window).extract_all(windows)
    assert together.dtype == np.float32
    assert np.isfinite(together[:, 0]).mean() > 0.5
    for bounds in (range(count + 1), [0, 0, 3, count]):
        assert in_batches(extractor(EVERYTHING, window), windows, bounds).tobytes() == together.tobytes()


@pytest.mark.parametrize("features", [None, "auto"])
@pytest.mark.parametrize("rate", [25, 2000])
def test_neither_the_layout_of_the_readings_nor_other_channels_change_a_bit(features, rate):
    _, windows = frames("regular", rate, 2, 6)
    times, series, starts, ends = windows.times, windows.series, windows.starts, windows.ends
    expected = extractor(features, 2).extract_all(windows)
    transposed = Windows(times, np.asfortranarray(series), starts, ends, windows.first, windows.basis)
    assert extractor(features, 2).extract_all(transposed).tobytes() == expected.tobytes()
    only_x = extractor(features, 2, "x").extract_all(Windows(times, series[:1], starts, ends, 1000, windows.basis))
    assert only_x[:, :8].tobytes() == expected[:, :8].tobytes()


@pytest.mark.parametrize("features", [None, "auto"])
def test_empty_windows_among_others_have_no_features(features):
    windows = Windows(np.arange(4), np.array([[1.0, 3, 5, 9]]), np.array([0, 0, 2, 2, 4]), np.array([0, 2, 2, 4, 4]), 0)
    found = extractor(features, 1, "x").extract_all(windows)
    assert np.isnan(found[::2]).all()
    assert found[1::2, :4].tolist() == [[2, 1, 1, 3], [7, 2, 5, 9]]


def test_long_windows_can_be_asked_for_again():
    """A block of frames may be made ahead and then end early."""
    _, windows = frames("regular", 1000, 3, 10)
    own = extractor(None, 3)
    first = own.extract_all(windows)
    assert own.extract_all(windows.only(slice(4, None))).tobytes() == first[4:].tobytes()


@pytest.mark.parametrize("features", [None, "auto"])
def test_many_long_windows_need_no_more_memory_than_a_few(features):
    times, starts = np.arange(20_100) * 100, np.arange(100)
    windows = Windows(times, np.sin(times)[None], starts, starts + 20_000, 0, Basis(10_000, 2))
    own = extractor(features, 2, "x")
    tracemalloc.start()
    try:
        own.extract_all(windows)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 20 * windows.series.nbytes


def test_an_extractor_of_one_window_is_given_each_in_turn():
    class Ends:
        def extract(self, samples):
            return [samples.first, samples.times[-1], samples.series[0, 0], samples.basis.rate]

    windows = Windows(np.arange(4) * 10, np.array([[5.0, 6, 7, 8]]), np.array([0, 2]), np.array([3, 4]), 100)
    found = OneByOne(Ends(), 4).extract_all(windows.with_basis(Basis(25, 1)))
    assert found.tolist() == [[100, 20, 5, 25], [102, 30, 7, 25]]


@pytest.mark.parametrize("kind", KINDS)
def test_the_rate_watch_finds_the_same_frame_by_frame(kind):
    times, windows = frames(kind, 50, 2, 100)
    together, alone = RateWatch(2), RateWatch(2)
    findings = together.follow(times, windows, 3)
    each = [alone.follow(times[at : at + 1], windows.only(slice(at, at + 1)), int(at < 3)) for at in range(100)]
    assert findings.basis_from == sum(found.basis_from for found in each) == 3
    assert findings.changes == [(at, details) for at, found in enumerate(each) for _, details in found.changes]
    assert together == alone


def doubling_rate():
    """10 readings a second, and 20 after the first 10 seconds, with a frame for each of 300 seconds."""
    readings, seconds = np.r_[np.arange(1, 101) * 100_000, np.arange(201, 6001) * 50_000], np.arange(1, 301) * 10**6
    bounds = readings.searchsorted([seconds - 10**6, seconds], "right")
    return seconds, Windows(readings, np.sin(readings)[None], *bounds, 0)


def test_a_change_explains_jumps_only_in_the_frames_after_it_though_the_watch_has_run_ahead():
    times, windows = doubling_rate()
    watch = RateWatch(1)
    assert watch.follow(times, windows, 0) == (0, [(13, {"from": 10, "to": 20})])
    assert [place for place, time in enumerate(times) if watch.explains(BAND, time)] == list(range(13, 13 + RECENT))


def test_a_saved_change_stays_recent_for_the_frames_that_it_had_left():
    times, windows = doubling_rate()
    first, watch = RateWatch(1), RateWatch(1)
    first.follow(times[: RECENT + 9], windows.only(slice(RECENT + 9)), 0)
    restore(watch, snapshot(first))
    assert watch.follow(times[RECENT + 9 :], windows.only(slice(RECENT + 9, None)), 0) == (0, [])
    assert [watch.explains(BAND, time) for time in times[RECENT + 12 : RECENT + 14]] == [True, False]
