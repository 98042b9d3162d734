"""Estimates elapsed time from figures that were printed as whole numbers.

A clock that shows seconds, or a rate that is cut down to a whole number, only bounds the time of
each line. Differences of such times would turn each change of the last digit into a change of pace.
The straightest path through the bounds invents none: it bends only where it is forced to.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..parsing import Array

#: The path is found through this many lines, and the lines between them are placed along it.
MAX_KNOTS = 3_000


def within_bounds(steps: Array, earliest: Array, latest: Array, knots: int = MAX_KNOTS) -> Array:
    """Estimate each line's time within its bounds, which must be finite. Steps must rise."""
    earliest = np.maximum.accumulate(earliest)
    latest = np.maximum(np.minimum.accumulate(latest[::-1])[::-1], earliest)
    some = np.linspace(0, len(steps) - 1, min(len(steps), knots)).astype(int)
    at, low, high = steps[some], earliest[some], latest[some]
    # Where the first line lies within its bounds is only a guess, and a wrong one would bend the
    # early pace. So the path is found again from its far end, by which the guess is forgotten.
    end = _taut_string(at.tolist(), low.tolist(), high.tolist(), (low[0] + high[0]) / 2)[-1]
    mirrored = [(-column[::-1]).tolist() for column in (at, high, low)]
    path = -np.array(_taut_string(mirrored[0], mirrored[1], mirrored[2], -end))[::-1]
    return np.asarray(np.interp(steps, at, path).clip(earliest, latest))


def _taut_string(
    steps: Sequence[float], earliest: Sequence[float], latest: Sequence[float], start: float
) -> list[float]:
    times = [float(start)]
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
    """Return the last line that one straight piece from `start` reaches, and its slope."""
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


def end_to_end(pieces: Sequence[Array]) -> tuple[Array, Array]:
    """Join pieces that each have their own clock and count, such as a bar for each epoch.

    A piece has a row for each line: its step, and the earliest and latest that it was printed. The
    time between two pieces is not known, and is left out.
    """
    lines = sum(map(len, pieces))
    gaps, advances = [np.zeros(1)], [np.zeros(1)]
    for piece in pieces:
        steps, earliest, latest = piece.T
        knots = max(8, MAX_KNOTS * len(piece) // lines)
        gaps.append(np.diff(within_bounds(steps, earliest, latest, knots)))
        advances.append(np.diff(steps))
    return np.concatenate(gaps).cumsum(), np.concatenate(advances).cumsum()
