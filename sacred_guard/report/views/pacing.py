"""A run's pace, at as many points as a view has room for."""

from __future__ import annotations

from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ...model.results import Pace

_FIGURES = attrgetter("end", "seconds", "steps", "stalls", "beat_seconds")


class Block(NamedTuple):
    """Totals of neighbouring windows. Times are seconds from the first update."""

    start: float
    end: float
    seconds: float
    steps: float
    stalls: float
    beat_seconds: float
    stretch: int  # How many pauses came before it.

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2

    @property
    def step_seconds(self) -> float:
        return self.seconds / self.steps


def blocks(pace: Pace, count: int) -> list[Block]:
    """About `count` blocks of equal time, none of which reaches across a pause."""
    rows = [_FIGURES(window) for window in pace.series if window.steps > 0 and window.seconds > 0]
    if not rows:
        return []
    table = np.array(rows, float)
    ends, seconds = table[:, 0], table[:, 1]
    starts = ends - seconds
    slots = ((starts + ends) / 2 - starts[0]) * count // (ends[-1] - starts[0])
    stretches = np.searchsorted(sorted(began + length / 2 for began, length in pace.pauses), ends)
    firsts = np.flatnonzero(np.diff(slots, prepend=np.nan) != 0)
    firsts = np.union1d(firsts, np.flatnonzero(np.diff(stretches)) + 1)
    columns = (
        starts[firsts] - pace.origin,
        np.maximum.reduceat(ends, firsts) - pace.origin,
        *np.add.reduceat(table[:, 1:], firsts).T,
        stretches[firsts],
    )
    return [Block(*row) for row in zip(*(column.tolist() for column in columns))]


def outline(pace: Pace | None, count: int) -> list[float]:
    """Heights from 0 to 1 for a sparkline of the time that a step takes. Steady is 0.5."""
    times = [block.step_seconds for block in blocks(pace, count)] if pace else []
    highest = max(*times, 2 * min(times)) if times else 1
    return [seconds / highest for seconds in times]
