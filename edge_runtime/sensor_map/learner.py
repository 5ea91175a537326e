"""The `learner` section: the method, and the hardware that it trains and predicts on."""

from __future__ import annotations

from typing import Literal

from sensor_adapters.settings import Settings


class LearnerSettings(Settings):
    """The method, and the hardware that it trains and predicts on."""

    method: str = "old3s-l"
    """The learning method."""
    seed: int = 0
    """Fixes the result of a replay."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where torch trains."""
    provider: Literal["auto", "cpu", "cuda", "tensorrt"] = "auto"
    """Where ONNX Runtime predicts."""
