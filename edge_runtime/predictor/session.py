"""An ONNX model that takes frames."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from trainer.interface import Features, Floats, Sensor
from trainer.novelty.rules import Rules

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider", "tensorrt": "TensorrtExecutionProvider"}
_OPTIONS = {"cuda": {"use_tf32": "0"}}  # TF32 is too coarse to pass the check against torch
_FALLS_TO = {"tensorrt": ["cuda", "cpu"], "cuda": ["cpu"], "cpu": []}

AT_ONCE = 256  # frames. The arrays of more no longer fit a processor's cache.
ABSENT = "absent features"  # stands among a frame's outputs, and flags the inputs that the model did not get

Outputs = dict[str, NDArray[Any]]  # by their names in the model
_Index = slice | NDArray[np.intp]


@functools.cache
def _load_cuda_libraries() -> None:
    """Those from pip are not on the linker's path, and only a process that imports torch has them already."""
    os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")  # TensorRT's provider has no option to turn TF32 off
    if hasattr(onnxruntime, "preload_dlls"):  # since 1.21
        with contextlib.redirect_stdout(sys.stderr):  # It prints its complaints, and predictions may go there.
            onnxruntime.preload_dlls()


class Session:
    """Raises whatever ONNX Runtime does, whose errors share no base but Exception."""

    def __init__(self, model: bytes, provider: str, outputs: Sequence[str]) -> None:
        if PROVIDERS[provider] not in onnxruntime.get_available_providers():
            raise RuntimeError("this build of onnxruntime does not have it")
        if provider != "cpu":
            _load_cuda_libraries()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.inter_op.allow_spinning", "0")
        options.enable_cpu_mem_arena = False  # it would keep the memory of the check's large batch
        if provider == "cpu":  # optimising these small graphs doubles the time of a swap, and makes none faster
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4  # failures are raised, and logged once by the caller
        providers = [(PROVIDERS[name], _OPTIONS.get(name, {})) for name in [provider, *_FALLS_TO[provider]]]
        self._session = onnxruntime.InferenceSession(model, options, providers=providers, enable_fallback=False)
        if self._session.get_providers()[0] != PROVIDERS[provider]:
            raise RuntimeError("its libraries or its GPU could not be loaded")
        self._outputs = list(outputs)
        self._metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self._rules: dict[str, Rules] = {}
        self.provider = provider
        self._positions = {feature: position for position, feature in enumerate(self.metadata("features"))}
        self._sensors: Mapping[str, Sensor] = {}
        self._wiring: dict[tuple[str, str], tuple[_Index, _Index] | None] = {}

    def metadata(self, key: str) -> list[Any]:
        return list(json.loads(self._metadata[key]))

    def listed(self, key: str) -> list[Any]:
        """Empty where the model does not say, as with other methods."""
        return self.metadata(key) if key in self._metadata else []

    def rules(self, kind: str) -> Rules:
        """Those of one of its references."""
        if kind not in self._rules:
            self._rules[kind] = Rules.from_json(self.metadata(f"{kind}rules"))
        return self._rules[kind]

    def run(self, rows: Floats) -> Outputs:
        return dict(zip(self._outputs, self._session.run(self._outputs, {"features": rows}), strict=True))

    def bind(self, sensors: Mapping[str, Sensor]) -> None:
        """Say what the features in a frame are."""
        if sensors is not self._sensors:
            self._sensors, self._wiring = sensors, {}

    def uses(self, sensor: str) -> bool:
        return self._wire(sensor, sensor) is not None

    def run_frames(self, features: Features) -> Outputs | None:
        """The sensors' arrays have a row for each frame. None if no frame has a value that the model can use."""
        rows = self._inputs(features, {name: name for name in features})
        absent = np.isnan(rows)
        if np.count_nonzero(absent) and (is_empty := absent.all(axis=1)).any():
            # With no survivors, a newcomer stands in for the sensor that it replaces.
            roles = {name: replaced for name in features if (replaced := self._sensors[name].replaces)}
            rows[is_empty] = self._inputs(features, roles)[is_empty]
            if (absent := np.isnan(rows)).all():
                return None
        if len(rows) <= AT_ONCE:
            return self.run(rows) | {ABSENT: absent}
        parts = [self.run(rows[start : start + AT_ONCE]) for start in range(0, len(rows), AT_ONCE)]
        return {name: np.concatenate([each[name] for each in parts]) for name in parts[0]} | {ABSENT: absent}

    def _inputs(self, features: Features, roles: Mapping[str, str]) -> Floats:
        """The model's input, in which each of these sensors plays the one that `roles` names."""
        rows = np.full((len(next(iter(features.values()))), len(self._positions)), np.nan, np.float32)
        for name, role in roles.items():
            if wiring := self._wire(name, role):
                rows[:, wiring[0]] = features[name][:, wiring[1]]
        return rows

    def _wire(self, sensor: str, role: str) -> tuple[_Index, _Index] | None:
        """Where the sensor's features go if it plays the sensor `role`, and which of them."""
        key = (sensor, role)
        if key not in self._wiring:
            names = [role + feature.removeprefix(sensor) for feature in self._sensors[sensor].features]
            known = [index for index, name in enumerate(names) if name in self._positions]
            places = [self._positions[names[index]] for index in known]
            usable = known and (sensor == role or len(known) == len(names))
            self._wiring[key] = (_as_index(places), _as_index(known)) if usable else None
        return self._wiring[key]


def _as_index(positions: list[int]) -> _Index:
    run = range(positions[0], positions[-1] + 1)
    return slice(run.start, run.stop) if positions == list(run) else np.array(positions)
