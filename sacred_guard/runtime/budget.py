"""Keeps a kind of work within a share of the time."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Budget:
    """Starts with `reserve` seconds of CPU time, and earns them back at `share` of the clock."""

    def __init__(self, reserve: float, share: float) -> None:
        self._reserve, self._share = reserve, share
        self._left, self._earned_until = reserve, 0.0

    def allows(self, age: float) -> bool:
        earned = self._share * max(0.0, age - self._earned_until)
        self._left, self._earned_until = min(self._reserve, self._left + earned), age
        return self._left > 0

    def refill(self) -> None:
        self._left = self._reserve

    @contextmanager
    def spending(self) -> Iterator[None]:
        began = time.thread_time()
        yield
        self._left -= time.thread_time() - began
