"""Writes a saved predictor as one ONNX file."""

from __future__ import annotations

import json
import logging
from pathlib import Path

import onnx

from edge_runtime.extraction import KEY, extraction, features_made
from edge_runtime.store.state import StateDir
from edge_runtime.store.state.runtime import RUNTIME, served_predictor
from edge_runtime.store.state.shelf import Shelf
from sensor_adapters.errors import InputError
from trainer.interface import State

log = logging.getLogger(__name__)


def export_predictor(folder: StateDir, out: Path, version: int | None = None) -> int:
    """The one that is served, unless a version is given. Returns its version."""
    predictor = served_predictor(folder) if version is None else Shelf(folder).require(version)
    if predictor is None:
        raise InputError(
            f"{folder.path} holds no predictor. `run` or `replay` makes one from labels, if its method exports ONNX."
        )
    model = _described(predictor.arrays["exported/model"].tobytes(), folder.load(RUNTIME, repair=False))
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_bytes(model)
    except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from error
    return int(predictor.meta["version"])


def _described(model: bytes, runtime: State | None) -> bytes:
    """The trainer knows features by name alone, so how they are made is added here."""
    if runtime is None:
        log.warning("The saved map is lost, so the file does not say how its features are made.")
        return model
    parsed, made = onnx.load_model_from_string(model), extraction(runtime)
    metadata = {entry.key: entry.value for entry in parsed.metadata_props}
    if gone := sorted(set(json.loads(metadata["features"])) - features_made(made)):
        log.warning("The map no longer makes %d of its features, such as %s.", len(gone), gone[0])
    onnx.helper.set_model_props(parsed, metadata | {KEY: json.dumps(made)})
    return bytes(parsed.SerializeToString())
