"""`run` on a wall clock that a test can set: `clocked_run.py MAP STATE_DIR LINK`."""

import sys
import time
from pathlib import Path

from edge_runtime.service.clock import Timebase
from edge_runtime.service.serving import serve
from edge_runtime.store.state import StateDir

map_path, state_dir, link = map(Path, sys.argv[1:])


def wall():
    """The link's target is the number of seconds to add, or `hangs`."""
    while (target := str(link.readlink())) == "hangs":
        time.sleep(0.01)
    return time.time() + float(target)


serve(map_path, StateDir(state_dir), Timebase(wall, time.monotonic))
