"""Stands in for a stock writer's queue, thread and lock."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NoReturn

#: Appends need no lock, and a signal handler that logs would wait for the writer's for ever.
NO_LOCK = nullcontext()


class NoQueue:
    """Writes each event as it is put, so there is never anything to wait for or to stop."""

    #: TensorBoard asks its thread for the error that ended it.
    exception = None

    def __init__(self, write: Callable[[Any], object]) -> None:
        self._write = write

    def put(self, event: object) -> None:
        self._write(event)

    def join(self) -> None:
        pass

    close = stop = join

    def __reduce__(self) -> NoReturn:
        raise RuntimeError("an open writer can only be shared with a process through inheritance")
