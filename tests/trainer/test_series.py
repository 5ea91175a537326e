"""Whether a replacement's first readings are like the history of the old sensor."""

import numpy as np
import pytest

from trainer.series import Series, Tolerance, reads_like

APART = Tolerance(0.5, 0.1, 3.0, is_side_by_side=False)
NOISE = np.random.default_rng(0).normal(size=2000)
HISTORIES = {
    "a coarse thermometer": np.round(42 + 4 * np.sin(np.arange(2000) / 90)) / 2,
    "a pump that is calm at night": 21 + NOISE * np.where(np.arange(2000) % 500 < 200, 0.1, 1.5),
}


def single(readings):
    return Series(readings, readings * np.nan)


@pytest.mark.parametrize("name", HISTORIES)
def test_a_short_stretch_of_a_sensor_reads_like_its_whole_history(name):
    history = HISTORIES[name]
    for start in range(0, 1900, 50):
        assert reads_like(single(history[start : start + 24]), single(history), single(np.array([21.0])), APART)


@pytest.mark.parametrize(("gain", "alike"), [(1, True), (0.6, True), (0.15, False)])
def test_a_much_weaker_sensor_does_not(gain, alike):
    assert reads_like(single(21 + gain * NOISE[:24]), single(21 + NOISE), single(np.array([21.0, 30])), APART) == alike
