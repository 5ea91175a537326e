"""From a file to a checked map."""

from __future__ import annotations

from pathlib import Path

import yaml
from pydantic import ValidationError

from edge_runtime.sensor_map.root import SensorMap
from sensor_adapters.errors import InputError


def load_map(path: Path | str) -> SensorMap:
    try:
        return parse_map(Path(path).read_text(), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def parse_map(text: str, name: str = "map") -> SensorMap:
    try:
        return SensorMap.model_validate(yaml.safe_load(text), context={"folder": Path(name).parent})
    except (yaml.YAMLError, ValidationError) as error:
        raise InputError(f"{name}: {error}") from None
