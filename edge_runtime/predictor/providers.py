"""Chooses where ONNX Runtime predicts, by trying the real model there."""

from __future__ import annotations

import logging
import re
import time

import numpy as np
import onnxruntime

from edge_runtime.predictor.session import PROVIDERS, Outputs, Session
from trainer.interface import ExportedPredictor, Floats

log = logging.getLogger(__name__)

TOLERANCE = 0.002  # of a probability
#: Of the other outputs, and as a share of a value above 1. A deviation is a small difference of large numbers.
NOVELTY_TOLERANCE = 0.03
TIMED_RUNS = 25
WORTH_A_GPU = 1.5  # times faster; near a tie, the choice must not flip from one run to the next


class _RowByRow(Session):
    """TensorRT builds its engine again for a number of rows that is outside those it has seen, which may take seconds.

    With only ever one row, the engine that the check builds is the one that serves.
    """

    def run(self, rows: Floats) -> Outputs:
        answers = [Session.run(self, row[np.newaxis]) for row in rows]
        return {name: np.concatenate([answer[name] for answer in answers]) for name in self._outputs}


def open_checked(exported: ExportedPredictor, provider: str) -> Session:
    """A session that has given torch's answers to the probe frames. Raises otherwise."""
    expected = {"probabilities": exported.expected, **exported.also_expected}
    session = (_RowByRow if provider == "tensorrt" else Session)(exported.model, provider, list(expected))
    if not len(exported.probe) or exported.expected.shape != (len(exported.probe), len(session.metadata("classes"))):
        raise ValueError(
            f"torch's probabilities have the shape {exported.expected.shape}, which does not fit the model"
        )
    for name, values in session.run(exported.probe).items():
        if values.shape != expected[name].shape:
            raise ValueError(f"it gives {name} of shape {values.shape}, where torch has {expected[name].shape}")
        if not (np.isfinite(values).all() and np.isfinite(expected[name]).all()):
            raise ValueError(f"its {name} are not finite")
        difference = float((np.abs(values - expected[name]) / np.abs(values).clip(min=1)).max())
        if difference > (TOLERANCE if name == "probabilities" else NOVELTY_TOLERANCE):
            raise ValueError(f"its {name} differ from torch's by {difference:.3g}")
    return session


def choose_provider(exported: ExportedPredictor, wanted: str) -> Session:
    """A checked session on the wanted provider or the next best. Raises where the model fails on the CPU too.

    `auto` never takes TensorRT, which would build an engine at every swap.
    """
    on_cpu = open_checked(exported, "cpu")
    has_cuda = PROVIDERS["cuda"] in onnxruntime.get_available_providers()
    candidates = {"tensorrt": ["tensorrt", "cuda"], "cuda": ["cuda"], "auto": ["cuda"] if has_cuda else [], "cpu": []}
    chosen, failures = on_cpu, []
    for provider in candidates[wanted]:
        try:
            chosen = open_checked(exported, provider)
            break
        except Exception as error:
            failures.append(f"{provider} ({first_line(error)})")
    if failures:
        log.warning("cannot predict with %s; using %s", " or ".join(failures), chosen.provider)
    if wanted == "auto" and chosen is not on_cpu:
        cpu, gpu = time_one_frame(on_cpu, exported), time_one_frame(chosen, exported)
        chosen = chosen if gpu * WORTH_A_GPU < cpu else on_cpu
        log.info(
            "a prediction takes %.0f µs on cpu and %.0f µs on cuda; using %s", cpu * 1e6, gpu * 1e6, chosen.provider
        )
    return chosen


def time_one_frame(session: Session, exported: ExportedPredictor) -> float:
    """The median, in seconds."""
    spans = []
    for _ in range(TIMED_RUNS):
        start = time.perf_counter()
        session.run(exported.probe[:1])
        spans.append(time.perf_counter() - start)
    return float(np.median(spans))


def first_line(error: Exception) -> str:
    """Without the place in ONNX Runtime's source that some of its messages begin with."""
    place = r"^(/\S+:\d+ .*?\) (\[with .*?\] )?)+"
    return re.sub(place, "", str(error).strip().partition("\n")[0])[:300] or type(error).__name__
