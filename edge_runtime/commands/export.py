"""`edge-runtime export`"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_runtime.commands.options.state import StateDirOption, TaskOption, open_state_dir
from sensor_adapters.errors import InputError

if TYPE_CHECKING:
    from trainer.interface import State


def export(
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="Where to write it.")],
    state_dir: StateDirOption = None,
    version: Annotated[int | None, typer.Option(metavar="N", help="One from `models list` instead.")] = None,
    task: TaskOption = None,
) -> None:
    """Write the predictor that is served as one ONNX file."""
    from edge_runtime.service.query import save_if_running
    from edge_runtime.store.state.runtime import RUNTIME, served_predictor
    from edge_runtime.store.state.shelf import Shelf

    folder = open_state_dir(state_dir, task)
    save_if_running(folder)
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
    print(f"Wrote predictor {predictor.meta['version']} to {out}.", file=sys.stderr)


def _described(model: bytes, runtime: State | None) -> bytes:
    """The trainer knows features by name alone, so how they are made is added here."""
    import onnx

    from edge_runtime.extraction import KEY, extraction, features_made

    if runtime is None:
        print("The saved map is lost, so the file does not say how its features are made.", file=sys.stderr)
        return model
    parsed, made = onnx.load_model_from_string(model), extraction(runtime)
    metadata = {entry.key: entry.value for entry in parsed.metadata_props}
    if gone := sorted(set(json.loads(metadata["features"])) - features_made(made)):
        print(f"The map no longer makes {len(gone)} of its features, such as {gone[0]}.", file=sys.stderr)
    onnx.helper.set_model_props(parsed, metadata | {KEY: json.dumps(made)})
    return bytes(parsed.SerializeToString())


def register(app: typer.Typer) -> None:
    app.command()(export)
