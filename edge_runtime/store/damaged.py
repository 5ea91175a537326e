"""Where damaged files go. Nothing there is read or removed again."""

from __future__ import annotations

import itertools
from contextlib import suppress
from pathlib import Path


def set_aside(path: Path, state_dir: Path) -> str:
    """Move a damaged file away, and return the end of a sentence that says where."""
    with suppress(OSError):  # A full disk has no room for a folder, but lets a file have another name.
        (state_dir / "damaged").mkdir(exist_ok=True)
    start = "damaged/" if (state_dir / "damaged").is_dir() else "damaged-"
    names = (state_dir / f"{start}{path.name}.{number}" for number in itertools.count(1))
    target = next(name for name in names if not name.exists())
    try:
        path.replace(target)
    except OSError as error:
        return f" and cannot be set aside ({error.strerror})"
    return f" and was set aside as {target}"


def set_database_aside(path: Path) -> str:
    """The same for an SQLite file, with the files that SQLite keeps beside it."""
    places = [set_aside(each, path.parent) for each in sorted(path.parent.glob(f"{path.name}*"))]
    return "".join(places[:1])
