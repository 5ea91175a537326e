"""Each task of a site has a folder of its name, in a directory that may have been one task's state."""

from __future__ import annotations

from fnmatch import fnmatchcase

OF_A_TASK = ("archive", "damaged", "journal", "predictors", "recordings", "spool", "*.sqlite*", "*.state")
_NO_NAMES = (*OF_A_TASK, "", ".*", "*/*", "control.sock", "site.json")
_LONGEST = 255  # bytes


def names_a_folder(name: str) -> bool:
    return len(name.encode(errors="replace")) <= _LONGEST and not any(fnmatchcase(name, each) for each in _NO_NAMES)
