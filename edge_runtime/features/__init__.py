"""Extractors: how a window of readings becomes a frame's features."""

from __future__ import annotations

from edge_runtime.features.chosen import Chosen
from edge_runtime.features.extractor import BatchExtractor, Extractor, Samples, Windows
from edge_runtime.features.statistics import Statistics
from sensor_adapters.sensors import SensorSettings

__all__ = ["BatchExtractor", "Extractor", "Samples", "Windows", "extractor_for"]


def extractor_for(settings: SensorSettings, window: float | None) -> BatchExtractor | None:
    """None where the features are the newest reading. An array keeps its cells, as their arrangement is the signal."""
    if window is None or settings.shape is not None:
        return None
    return Statistics() if settings.features is None else Chosen(settings, window)
