"""The last release as a peer. It is taken from git, and runs with the packages that are installed now."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[1]
RELEASE = "17b1c1f"


@contextmanager
def last_release() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, check=True, capture_output=True).stdout
        subprocess.run(["tar", "-xC", folder], input=archive, check=True)
        python(Path(folder), "-m", "compileall", "-q", ".")
        yield Path(folder)


def python(checkout: Path, *arguments: object) -> str:
    """What Python prints, with the packages of this checkout."""
    command, environment = [sys.executable, *map(str, arguments)], {**os.environ, "PYTHONPATH": str(checkout)}
    return subprocess.run(command, cwd=checkout, env=environment, check=True, capture_output=True, text=True).stdout
