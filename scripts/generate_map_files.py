"""Writes the map's JSON Schema and the reference in docs/map.md: `python -m scripts.generate_map_files`."""

import json
from pathlib import Path

from edge_runtime.sensor_map.reference import map_reference
from edge_runtime.sensor_map.schema import map_schema

ROOT = Path(__file__).parents[1]
MARK = "<!-- The rest is written by `python -m scripts.generate_map_files`, from the docstrings of the settings. -->\n"


def contents() -> dict[Path, str]:
    page = ROOT / "docs/map.md"
    return {
        ROOT / "configs/sensor-map.schema.json": json.dumps(map_schema(), indent=2) + "\n",
        page: f"{page.read_text().partition(MARK)[0]}{MARK}\n{map_reference()}",
    }


if __name__ == "__main__":
    for path, text in contents().items():
        path.write_text(text)
