"""The error that users see."""


class InputError(Exception):
    """A path, address or setting that cannot be used. The message names the cause."""
