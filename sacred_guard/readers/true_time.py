"""Recovers elapsed time from figures that were printed as whole numbers.

A cumulative rate gives elapsed time as steps / rate, but the rate is truncated, so each line only
bounds the time. Differences of such times would turn each drop of the last digit into a slowdown.
The straightest path through the bounds invents none: it bends only where the figures force it to.
"""

from __future__ import annotations

import math
from collections.abc import Sequence


def straightest_path(
    steps: Sequence[float], earliest: Sequence[float], latest: Sequence[float]
) -> list[float]:
    """Steps must rise. The path is a string pulled taut between the bounds."""
    times = [(earliest[0] + latest[0]) / 2]
    slope = None
    while len(times) < len(steps):
        end, slope = _next_bend(steps, earliest, latest, len(times) - 1, times[-1], slope)
        origin, at = steps[len(times) - 1], times[-1]
        times += [at + slope * (step - origin) for step in steps[len(times) : end + 1]]
    return times


def _next_bend(
    steps: Sequence[float],
    earliest: Sequence[float],
    latest: Sequence[float],
    start: int,
    at: float,
    slope_so_far: float | None,
) -> tuple[int, float]:
    least, most = (-math.inf, start), (math.inf, start)
    for index in range(start + 1, len(steps)):
        run = steps[index] - steps[start]
        low, high = (earliest[index] - at) / run, (latest[index] - at) / run
        if low > most[0]:
            return most[1], most[0]
        if high < least[0]:
            return least[1], least[0]
        least, most = max(least, (low, index)), min(most, (high, index))
    wanted = (least[0] + most[0]) / 2 if slope_so_far is None else slope_so_far
    return len(steps) - 1, min(max(wanted, least[0]), most[0])
