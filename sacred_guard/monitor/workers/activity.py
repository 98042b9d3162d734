"""Tells from a worker's CPU clock whether it is worth looking into."""

from __future__ import annotations

import math
from collections.abc import Callable

#: A worker that uses less than this share of a core at most wakes up to poll a queue.
_MIN_WORKING_SHARE = 0.0001
#: Reading the two clocks one after the other leaves an error of up to this many seconds.
_CLOCK_ERROR_SECONDS = 0.00005
_FIRST_PATIENCE_SECONDS, _MAX_PATIENCE_SECONDS = 2.0, 600.0


class WorkerActivity:
    """A worker is active while it works, and for a while afterwards.

    One that works in bursts, or waits long within each task, would be seen only between them.
    So it stays active for twice as long as the longest rest that it has come back from.
    """

    def __init__(self, cpu_clock: Callable[[], float], clock: Callable[[], float]) -> None:
        self._cpu_clock, self._clock = cpu_clock, clock
        self._cpu, self._read_at = cpu_clock(), clock()
        self._worked_at = -math.inf
        self._patience = _FIRST_PATIENCE_SECONDS
        self._was_active = False

    def is_active(self) -> bool:
        cpu, now = self._cpu_clock(), self._clock()
        needed = max(_MIN_WORKING_SHARE * (now - self._read_at), _CLOCK_ERROR_SECONDS)
        if cpu - self._cpu > needed:
            if not self._was_active and self._worked_at > -math.inf:
                self._patience = min(2 * (now - self._worked_at), _MAX_PATIENCE_SECONDS)
            self._worked_at = now
        self._cpu, self._read_at = cpu, now
        self._was_active = now - self._worked_at < self._patience
        return self._was_active
