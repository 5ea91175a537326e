"""Writes the state directory that the tests keep for the present format: `python -m scripts.make_state_fixture`.

Run it once for each new format, and never again for that format: its point is to stay as that release wrote it.
"""

import shutil
import tempfile
from pathlib import Path

from edge_runtime.replay import open_input, replay
from edge_runtime.sensor_map import parse_map
from edge_runtime.store.state import StateDir
from edge_runtime.store.state.encoding import FORMAT
from sensor_adapters.rejects import Rejects
from tests.replay.logs import MAP, MID_OVERLAP, rows, write_log

FIXTURES = Path(__file__).parent.parent / "tests/state/fixtures"


def make(folder: Path) -> None:
    """The state of a replay that was stopped in the middle of an overlap."""
    with tempfile.TemporaryDirectory() as temporary:
        log = write_log(Path(temporary) / "log.csv", rows()[:MID_OVERLAP])
        with open_input([log], parse_map(MAP, "map"), Rejects()) as (readings, sensor_map):
            replay(readings, sensor_map, state_dir=StateDir(folder))
    for older in sorted((folder / "predictors").iterdir(), key=lambda path: path.stat().st_mtime_ns)[:-1]:
        older.unlink()  # one shows their format


if __name__ == "__main__":
    target = FIXTURES / f"format-{FORMAT}"
    shutil.rmtree(target, ignore_errors=True)
    make(target)
    print(f"{target}: {sum(path.stat().st_size for path in target.rglob('*.*')) // 1000} kB")
