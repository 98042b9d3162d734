"""Times a fixed task on the training thread, which shows when the machine itself gets slower."""

from __future__ import annotations

import math
import time


class SpeedProbe:
    """Averages several timings a window, since a shared core changes speed many times a second."""

    def __init__(self) -> None:
        self._logs: list[float] = []

    def run(self) -> None:
        _fixed_task(40)  # Warms the caches.
        began = time.thread_time()
        _fixed_task(250)
        if (seconds := time.thread_time() - began) > 0:  # A coarse clock sees nothing.
            self._logs.append(math.log(seconds))

    def take_mean(self) -> tuple[float | None, int]:
        """Give the mean CPU seconds since the last call, and the count of new timings."""
        logs, self._logs = self._logs, self._logs[-1:]
        return math.exp(sum(logs) / len(logs)) if logs else None, len(logs[1:])


def _fixed_task(count: int) -> None:
    total = 0
    for number in range(count):
        total += number * number % 7
