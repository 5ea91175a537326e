"""Loaded by a gateway under test: puts a small learner in place of `trainer.old3s`, and lets the clock be set."""

import os
import sys
import time
from importlib.util import spec_from_file_location
from pathlib import Path


class _Finder:
    @staticmethod
    def find_spec(name, *_):
        if name == "trainer.old3s":
            return spec_from_file_location(name, Path(__file__).with_name("centroids.py"))
        return None


sys.meta_path.insert(0, _Finder)

_jump, _time = Path(os.environ["STANDIN_FOLDER"], "clock"), time.time


def _set_time():
    """A link is replaced in one step. Its target is the number of seconds to add, or `hangs`."""
    while (target := str(_jump.readlink())) == "hangs":
        time.sleep(0.01)
    return _time() + float(target)


if _jump.is_symlink():
    time.time = _set_time
