"""The arithmetic of shapes: a steady rise, a single step, a rise that levels off."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from statistics import median


def steadiness(values: Sequence[float]) -> float:
    """Kendall's tau against time, from -1 for falling to 1 for rising."""
    pairs = list(itertools.combinations(values, 2))
    rises = sum((later > 1.002 * first) - (first > 1.002 * later) for first, later in pairs)
    return rises / len(pairs) if pairs else 0


def rise(values: Sequence[float]) -> float:
    """The last quarter over the first, by medians, so that one bad block decides nothing."""
    quarter = max(2, round(len(values) / 4))
    first = median(values[:quarter])
    return median(values[-quarter:]) / first if first > 0 else 1


def slope(values: Sequence[float]) -> float:
    """The median slope between pairs, which outliers do not move."""
    pairs = itertools.combinations(enumerate(values), 2)
    return median([(b - a) / (j - i) for (i, a), (j, b) in pairs] or [0])


def levels_off(values: Sequence[float]) -> bool:
    """It rose, and then stayed put for the last two fifths."""
    values = _squares(values)
    turn = round(0.6 * len(values))
    before, after = slope(values[:turn]), slope(values[turn - 1 :])
    gain = median(values[turn:]) - values[0]
    return (
        after < 0.2 * before
        and max(values[-2:]) - median(values[turn - 2 : turn + 1]) < 0.15 * gain
    )


def single_step(values: Sequence[float], least_ratio: float) -> int | None:
    """Where the values jump from one level to another, if that fits far better than a ramp."""
    if len(values) < 6 or min(values) <= 0:
        return None
    logs = [math.log(value) for value in values]

    def spread(part: Sequence[float]) -> float:
        level = median(part)
        return sum(abs(value - level) for value in part)

    at = min(range(2, len(logs) - 1), key=lambda at: spread(logs[:at]) + spread(logs[at:]))
    jump = median(logs[at:]) - median(logs[:at])
    near = max(2, len(logs) // 10)
    sudden = median(logs[at : at + near + 1]) - median(logs[max(0, at - near - 1) : at])
    if abs(jump) < math.log(least_ratio) or sudden / jump < 0.7:
        return None
    ramp = min(_misfit_of_line(values), _misfit_of_line(_squares(values)) / 2)
    return at if spread(logs[:at]) + spread(logs[at:]) < 0.7 * ramp else None


def _squares(paces: Sequence[float]) -> list[float]:
    """A cost that grows with each update grows ever more slowly in time. Its square is a line."""
    return [pace**2 for pace in paces]


def _misfit_of_line(values: Sequence[float]) -> float:
    gradient = slope(values)
    start = median(value - gradient * position for position, value in enumerate(values))
    floor = min(values) / 2
    return sum(abs(math.log(v / max(floor, start + gradient * i))) for i, v in enumerate(values))
