"""The one allowance of CPU time for all that the guard does to measure a job."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

Spender = Literal["trainer", "workers", "reporter"]

#: A job starts with this many seconds. They pay for finding the cause of a fault in a short run.
RESERVE_SECONDS = 3.0
#: What was spent is earned back at this share of one core.
SHARE = 0.003
#: A routine probe has no evidence to follow, so it may use only this part of the budget.
_ROUTINE_PART = 0.05


class CpuBudget:
    """Counts what the trainer, its workers and the reporter spend, and says when to hold back.

    Counting updates and writing the journal go on whatever is left. All that is costly asks first.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        #: The running totals, from which the journal records each window's part.
        self.spent: dict[Spender, float] = {"trainer": 0, "workers": 0, "reporter": 0}
        #: A worker sets this while its trainer, which keeps the job's account, allows nothing.
        self.is_withheld = False
        self._clock = clock
        self._job = _Allowance(1, clock)
        self._routines: dict[str, _Allowance] = {}

    def charge(self, spender: Spender, seconds: float) -> None:
        self.spent[spender] += seconds
        self._job.spend(seconds)

    def allows(self, routine: str = "") -> bool:
        """Whether costly work may be done now. A routine probe gives its name."""
        if routine in self._routines and self._routines[routine].left <= 0:
            return False
        return self._job.left > 0 and not self.is_withheld

    @contextmanager
    def timing(self, routine: str) -> Iterator[None]:
        """Count the block against a routine probe's part. The thread's owner charges the job."""
        began = time.thread_time()
        yield
        part = self._routines.setdefault(routine, _Allowance(_ROUTINE_PART, self._clock))
        part.spend(time.thread_time() - began)


class _Allowance:
    """A part of the reserve, which fills up again at the same part of the share."""

    def __init__(self, part: float, clock: Callable[[], float]) -> None:
        self._reserve, self._share, self._clock = part * RESERVE_SECONDS, part * SHARE, clock
        self._left_then, self._then = self._reserve, clock()

    @property
    def left(self) -> float:
        earned = self._share * (self._clock() - self._then)
        return min(self._reserve, self._left_then + earned)

    def spend(self, seconds: float) -> None:
        self._left_then, self._then = self.left - seconds, self._clock()
