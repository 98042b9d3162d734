"""Counts the new pages that the guard's large buffers use, which are no growth of the program's."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from . import machine

T = TypeVar("T")

#: The buffers are bounded, so however often their pages are used anew, they explain no more.
_MAX_BYTES = 16e6

_touched_bytes = 0


def counting(work: Callable[[], T]) -> T:
    """Do work that makes large buffers, and count the pages that it is the first to use."""
    global _touched_bytes
    before = machine.touched_bytes()
    result = work()
    touched = machine.touched_bytes() - before
    _touched_bytes += touched
    return result


class OwnBuffers:
    """Tells how much of each rise of the process's memory those buffers account for."""

    def __init__(self) -> None:
        self._touched_bytes, self._left_bytes = _touched_bytes, _MAX_BYTES

    def part_of(self, risen_bytes: float) -> float:
        """Their part of the rise since the last call."""
        before, self._touched_bytes = self._touched_bytes, _touched_bytes
        part = max(0.0, min(risen_bytes, self._touched_bytes - before, self._left_bytes))
        self._left_bytes -= part
        return part
