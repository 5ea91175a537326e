"""The error that a user can mend."""


class InputError(Exception):
    """A bad map, log or argument. The message names the cause and is shown as it is."""
