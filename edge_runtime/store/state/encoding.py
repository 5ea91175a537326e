"""The format of a state file: a line with the format's version and a checksum, then safetensors."""

from __future__ import annotations

import hashlib
import json
import re
from typing import Any

import numpy as np
import safetensors.numpy

from sensor_adapters.errors import InputError
from trainer.interface import State

FORMAT = 3  # `store.migrations` converts the earlier ones
_HEADER = re.compile(rb"edge-runtime state (\d{1,6}) ([^\n]*)\n")
_META = "meta.json"  # kept as a tensor, since safetensors gives no metadata back from bytes


class Damaged(Exception):
    """The bytes are not what was written."""


def encode(state: State) -> bytes:
    arrays = {f"arrays/{name}": np.asarray(array, order="C") for name, array in state.arrays.items()}
    arrays[_META] = np.frombuffer(json.dumps(state.meta).encode(), np.uint8)
    body: bytes = safetensors.numpy.save(arrays)
    return f"edge-runtime state {FORMAT} sha256:{hashlib.sha256(body).hexdigest()}\n".encode() + body


def format_of(data: bytes) -> int:
    """Of the file that starts with `data`. 0 if it has no header."""
    header = _HEADER.match(data)
    return int(header[1]) if header else 0


def refuse_newer(data: bytes, name: str) -> None:
    """Raise InputError if `data`, the start of a file, is of a later format."""
    if format_of(data) > FORMAT:
        raise InputError(
            f"{name} has state format {format_of(data)}, and this edge-runtime reads formats up to {FORMAT}. "
            "Upgrade edge-runtime, or use another state directory."
        )


def decode(data: bytes, name: str) -> State:
    refuse_newer(data, name)
    header = _HEADER.match(data)
    if not header:
        raise Damaged("it has no header")
    body = data[header.end() :]
    if header[2] != f"sha256:{hashlib.sha256(body).hexdigest()}".encode():
        raise Damaged("its checksum is wrong")
    try:
        arrays = safetensors.numpy.load(body)
        meta: dict[str, Any] = json.loads(arrays.pop(_META).tobytes())
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise Damaged(f"it cannot be decoded: {error}") from error
    return State({key.removeprefix("arrays/"): arrays[key].copy() for key in sorted(arrays)}, meta)
