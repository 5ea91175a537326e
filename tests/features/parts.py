"""The features of one window, by name."""

import numpy as np

from edge_runtime.features import Windows, extractor_for
from edge_runtime.features.extractor import Basis
from sensor_adapters.sensors import SensorSettings


def tone(hertz, times):
    return np.sin(2 * np.pi * hertz * times + 1)


def features_of(features, times, values, channels=("x",), first_rate=4000, window=1, **settings):
    """Those of the channel x are named without it."""
    sensor = SensorSettings.model_validate({"channels": channels, "features": features, **settings})
    extractor, series = extractor_for(sensor, window), np.atleast_2d(np.array(values, np.float64))
    micros, basis = np.rint(times * 1e6).astype(np.int64), Basis(first_rate, window)
    (found,) = extractor.extract_all(Windows(micros, series, np.array([0]), np.array([len(times)]), 0, basis))
    names = (name.removeprefix("x.") for name in extractor.names(sensor.channel_names))
    return dict(zip(names, found.tolist(), strict=True))
