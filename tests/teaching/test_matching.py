"""Healthy frames differ for more reasons than a sensor's gain."""

import numpy as np
import pytest

from edge_runtime.teaching.labelled import Labelled
from edge_runtime.teaching.matching import matched, may_stay
from trainer.interface import Sensor
from trainer.layout import Layout

PLAIN = Layout([Sensor("a", ("a.heat",))])


def noise(seed, frames=600):
    return np.random.default_rng(seed).normal(0, 0.2, (frames, 1)).astype(np.float32)


def test_a_twin_that_has_wandered_for_longer_has_no_other_gain():
    wandered = 60 + noise(0) + 3 * np.sin(np.linspace(0, 4 * np.pi, 600, dtype=np.float32))[:, None]
    assert matched(np.float32([[80]]), PLAIN, wandered, 50 + noise(1)).item() == pytest.approx(70, abs=1)


def test_a_coarse_sensor_that_seldom_steps_shows_no_gain():
    theirs, own = (np.float32(level + (np.arange(600) % every == 0))[:, None] for level, every in ((60, 30), (50, 6)))
    assert matched(np.float32([[80]]), PLAIN, theirs, own).item() == pytest.approx(70, abs=1)
    windowed = Layout([Sensor("a", ("a.heat.mean", "a.heat.spread"))])
    theirs, own = (np.hstack([each, each - each.min()]) for each in (theirs, own))
    assert matched(np.float32([[80, 0]]), windowed, theirs, own)[0, 0] == pytest.approx(70, abs=1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("as_read", "share"), [(9, 0.5), (1, 0), (30, 0.5), (20, 0)])
def test_frames_stay_as_read_unless_they_come_near_another_class(as_read, share):
    def frames(level, name):
        names = np.full(600, name)
        return Labelled([], np.hstack([level + noise(0), np.full((600, 1), np.nan)]), names, *[names] * 3)

    def both(first, second):
        return Labelled([], *(np.concatenate(pair) for pair in zip(first[1:], second[1:], strict=True)))

    lesson, read = (both(frames(level, "worn"), frames(20, "broken")) for level in (10, as_read))
    assert may_stay(read.values, lesson, frames(0, "ok"))[:600].mean() == share
