"""What must be saved before the process ends, even through `os._exit`."""

from __future__ import annotations

import atexit
from collections.abc import Callable

from .errors import Boundary

#: They run last first, so that the journal is closed after the loggers that report to it.
actions: list[Callable[[], object]] = []


@atexit.register
def save_everything() -> None:
    for action in actions[::-1]:
        with Boundary("saving before exit"):
            action()
