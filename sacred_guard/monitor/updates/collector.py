"""Times the garbage collector without running any Python code inside it."""

from __future__ import annotations

import gc
import time
from collections import deque
from functools import partial
from itertools import accumulate


class CollectorTimer:
    """Adds up the CPU time of collections, through a callback.

    Python drops what a collector's callback raises, and a signal handler can run in any Python
    code. So the callback is made only of functions that are written in C.

    The collector calls it with "start" or "stop". That reads the attribute of this name, which
    adds the thread's CPU clock to a running sum. The two sums differ by the time collected.
    """

    def __init__(self) -> None:
        self._starts, self._stops = deque([(0, 0)], maxlen=1), deque([(0, 0)], maxlen=1)
        phases = {"start": _clock_adder(self._starts), "stop": _clock_adder(self._stops)}
        self._callback = partial(getattr, type("Phases", (), phases)())
        self._seconds = 0.0
        gc.callbacks.append(self._callback)

    def seconds(self) -> float:
        """CPU time of the collections that have ended."""
        (started, at_starts), (stopped, at_stops) = self._starts[0], self._stops[0]
        if started == stopped:
            self._seconds = (at_stops - at_starts) / 1e9
        return self._seconds

    def close(self) -> None:
        if self._callback in gc.callbacks:
            gc.callbacks.remove(self._callback)


def _clock_adder(latest: deque[tuple[int, int]]) -> property:
    """Each reading of the property leaves in `latest` the count and the sum of all the times."""
    sums = enumerate(accumulate(iter(time.thread_time_ns, None)), 1)
    return property(partial(next, map(latest.append, sums)))
