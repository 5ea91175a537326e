"""The names that the manual shows can be imported, and the example maps of earlier releases load."""

import pkgutil
import re
from pathlib import Path

import pytest

from edge_runtime.sensor_map import load_map

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


def documented_names():
    text = "\n".join(
        path.read_text(encoding="utf-8") for path in [*ROOT.glob("benchmarks/*/README.md"), *ROOT.glob("docs/*.md")]
    )
    module = r"(?:edge_runtime|sensor_adapters|trainer)(?:\.[a-z0-9_]+)+"
    imports = re.findall(rf"from ({module}) import (.+)", text)
    return {f"{where}.{name}" for where, names in imports for name in names.split(", ")} | set(
        re.findall(rf"`({module}\.[A-Z]\w+)", text)
    )


def test_names_in_the_manual_can_be_imported():
    names = documented_names()
    assert "trainer.methods.create" in names
    assert all(pkgutil.resolve_name(name) is not None for name in names)


@pytest.mark.parametrize("path", sorted(HERE.glob("maps-*/*.yaml")), ids=lambda path: path.stem)
def test_released_example_maps_load(path):
    sensor_map = load_map(path)
    assert all(sensor.source in sensor_map.sources for sensor in sensor_map.sensors.values())
