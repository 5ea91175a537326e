"""The error that a user can mend."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """A bad map, log or argument. The message names the cause and is shown as it is."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word: the likeliest spelling, or else what there is to choose from."""
    known = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(word.lower(), known, n=1):
        return f"did you mean {known[close[0]]!r}?"
    return f"choose from {', '.join(known.values())}" if known else "there are none"


class BadPayload(ValueError):
    """A payload or a field that cannot be read. The message is counted as the cause, so it never quotes the input."""
