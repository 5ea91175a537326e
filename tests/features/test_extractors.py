"""Each extractor against SciPy or a closed form, and the key that chooses them."""

import numpy as np
import pytest
from scipy import signal, stats

from edge_runtime.readings.intake import describe
from edge_runtime.sensor_map.advice import advise
from sensor_adapters.errors import InputError
from tests.features.parts import features_of, tone
from tests.pipeline.parts import make_map
from trainer.channels import Conversion, by_feature, channels_of
from trainer.layout import kind_of

TIMES = np.arange(4000) / 4000
NOISE = np.random.default_rng(0).gamma(2, size=4000) + 3 * TIMES


def test_moments():
    names = ["mean", "spread", "min", "max", "peak_to_peak", "slope", "skewness", "kurtosis", "crest"]
    expected = [NOISE.mean(), NOISE.std(), NOISE.min(), NOISE.max(), np.ptp(NOISE), stats.linregress(TIMES, NOISE)[0]]
    expected += [stats.skew(NOISE), stats.kurtosis(NOISE, fisher=False), np.abs(stats.zscore(NOISE)).max()]
    assert features_of(names, TIMES, NOISE) == pytest.approx(dict(zip(names, expected, strict=True)), rel=1e-5)


def test_bands_and_spectrum_hold_the_power_of_a_periodogram():
    power = signal.periodogram(NOISE, 4000, window=("tukey", 0.5))[1]  # a bin for each hertz
    bands = features_of([{"bands": [9.5, 100.5, 1500.5]}], TIMES, NOISE)
    assert list(bands) == ["band_9_5-100_5Hz", "band_100_5-1500_5Hz"]
    assert list(bands.values()) == pytest.approx(np.sqrt([power[10:101].sum(), power[101:1501].sum()]), rel=1e-5)
    levels = features_of([{"spectrum": {"bands": 2, "range": [13.5, 1093.5]}}], TIMES, NOISE)
    assert list(levels.values()) == pytest.approx(10 * np.log10([power[14:122].sum(), power[122:1094].sum()]), abs=0.01)
    whole = np.array(list(features_of(["spectrum"], TIMES, NOISE).values()))
    assert np.sum(10 ** (whole / 10)) == pytest.approx(power.sum(), rel=1e-3)


@pytest.mark.parametrize("hertz", [33.0, 49.3, 1234.5])
def test_the_strongest_frequency_is_found_between_bins(hertz):
    values = tone(hertz, TIMES) + tone(700, TIMES) / 2
    assert features_of(["frequency"], TIMES, values)["frequency"] == pytest.approx(hertz, abs=0.05)


def test_the_envelope_shows_how_a_carrier_is_modulated():
    values = (1 + 0.5 * tone(90, TIMES)) * tone(1200, TIMES) + 5 * tone(30, TIMES)
    chosen = [{"envelope": {"bands": 5, "range": [0, 100], "carrier": [1000, 1400]}}]
    *others, last = features_of(chosen, TIMES, values).values()
    assert last == pytest.approx(10 * np.log10(0.5**2 / 2), abs=0.05)
    assert max(others) < last - 25


@pytest.mark.parametrize(("unit", "in_mm_s"), [("g", 9806.65 / (2 * np.pi * 80)), ("in/s", 25.4)])
def test_velocity_counts_only_its_band(unit, in_mm_s):
    values, channels = 1 + tone(80, TIMES) + tone(1500, TIMES), {"x": {"unit": unit}}
    assert features_of(["velocity"], TIMES, values, channels)["velocity"] == pytest.approx(in_mm_s / 2**0.5, rel=1e-3)
    assert np.isnan(features_of(["velocity"], TIMES[::4], values[::4], channels)["velocity"])


def test_the_magnitude_of_a_turning_vector_is_constant():
    values = [3 * np.sin(9 * TIMES), 3 * np.cos(9 * TIMES), np.full(4000, 4)]
    found = features_of(["magnitude"], TIMES, values, ["x", "y", "z"])
    assert list(found.values()) == pytest.approx([5, 0, 5, 5], abs=1e-6)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("count", [0, 1, 2, 7, 8, 30, 4000])
@pytest.mark.parametrize("values", [NOISE, np.full(4000, 0.1), NOISE * 1e37], ids=["noise", "constant", "huge"])
def test_any_window_gives_numbers_or_nothing(count, values):
    times = np.arange(count) / max(count, 1)
    found = features_of(["kurtosis", "auto", "envelope", "crest"], times, values[:count])
    assert not np.isinf(list(found.values())).any()
    assert np.isnan(found["kurtosis"]) == (count == 0)
    assert np.isnan(found["spectrum_1of96_dB"]) == (count < 8)


def test_a_channel_s_gaps_do_not_touch_the_others():
    holed = np.where(np.arange(4000) % 2, np.nan, tone(100, TIMES))
    found = features_of(["frequency", "spread"], TIMES, [holed, NOISE, np.full(4000, np.nan)], ["x", "y", "z"])
    assert [found["frequency"], found["y.spread"]] == pytest.approx([100, NOISE.std()], rel=1e-4)
    assert np.isnan(found["z.spread"])


def sensor_with(features, channels=("x",), **task):
    sensor_map = make_map({"a": {"features": features, "channels": list(channels)}}, **{"window": 1} | task)
    return describe("a", sensor_map.sensors["a"], sensor_map.task.window)


@pytest.mark.parametrize("channels", range(1, 10))
def test_auto_leaves_a_sensor_its_bins(channels):
    assert kind_of(sensor_with("auto", "abcdefghi"[:channels])) == "binned"


def test_a_feature_that_is_asked_for_twice_is_there_once():
    assert sorted(sensor_with(["kurtosis", "auto"]).features) == sorted(sensor_with("auto").features)


@pytest.mark.torch
def test_the_trainer_knows_how_each_feature_follows_a_change_of_units():
    from trainer.jumps.conversions import is_known

    chosen = ["auto", "crest", "envelope", {"bands": [5, 50]}]
    gain, offset = by_feature(channels_of(sensor_with(chosen)), {"x": Conversion(1.8, 32)})
    before, after = (list(features_of(chosen, TIMES, values).values()) for values in (NOISE, 1.8 * NOISE + 32))
    assert before * gain + offset == pytest.approx(after, rel=1e-4, abs=1e-4)
    assert all(is_known(*pair) for pair in zip(gain, offset, strict=True) if pair != (1, 0))


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ("atuo", "did you mean 'auto'"),
        (["mean", "kurtosys"], r"features\[1\]: unknown extractor 'kurtosys'; did you mean 'kurtosis'"),
        ([{"spectrum": {"band": 3}}], "did you mean 'bands'"),
        ([{"spectrum": {"bands": 0}}], "spectrum bands: "),
        ([{"bands": [100, 10]}], "from low to high"),
        (["bands"], r"as in bands: \[10"),
        ([{"crest": 3}], "takes no parameters"),
        (["velocity"], "needs a channel whose unit"),
        (["magnitude"], "name the three axes"),
        ([{"magnitude": ["x", "x", "xx"]}], "no channel 'xx'"),
        ([], "write auto, or a list"),
        (True, "write auto, or a list"),
    ],
)
def test_mistakes(features, message):
    with pytest.raises(InputError, match=message):
        sensor_with(features)


def test_features_need_a_window():
    with pytest.raises(InputError, match=r"set task\.window"):
        sensor_with(["mean"], window=None)
    assert sensor_with("auto", window=None).features == ("a.x",)
    assert "no task.window" in "".join(advise(make_map({"a": {"features": "auto"}})))


PLUGIN = """
import numpy as np

class Quantile:
    def __init__(self, sensor, window, share):
        self.share = float(share)

    def names(self, channels):
        return [f"{channel}.quantile" for channel in channels]

    def extract(self, samples):
        return np.quantile(samples.series, self.share, axis=1)
"""


def test_an_extractor_from_another_package(tmp_path, monkeypatch):
    (tmp_path / "quantiles.py").write_text(PLUGIN)
    (info := tmp_path / "quantiles-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: quantiles\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[edge_runtime.extractors]\nquantile = quantiles:Quantile\n")
    monkeypatch.syspath_prepend(tmp_path)
    found = features_of(["max", {"quantile": 0.5}], TIMES, NOISE)
    assert found == pytest.approx({"max": NOISE.max(), "quantile": np.median(NOISE)})
    with pytest.raises(InputError, match="did you mean 'quantile'"):
        sensor_with(["quantil"])
    with pytest.raises(InputError, match="the extractor quantile: could not convert"):
        sensor_with([{"quantile": "half"}])
