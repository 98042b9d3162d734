"""A run's pace, at as many points as a view has room for."""

from __future__ import annotations

from bisect import bisect_left
from itertools import groupby
from typing import NamedTuple

from ..model import Pace


class Block(NamedTuple):
    """Totals of neighbouring samples. Times are seconds from the first update."""

    start: float
    end: float
    seconds: float
    steps: float
    stalls: int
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
    samples = [sample for sample in pace.series if sample.steps > 0 and sample.seconds > 0]
    if not samples:
        return []
    start = samples[0].end - samples[0].seconds
    width = (samples[-1].end - start) / count
    pauses = sorted(began + seconds / 2 for began, seconds in pace.pauses)
    found = []
    for (stretch, _), members in groupby(
        samples,
        lambda each: (
            bisect_left(pauses, each.end),
            (each.end - each.seconds / 2 - start) // width,
        ),
    ):
        group = list(members)
        found.append(
            Block(
                start=group[0].end - group[0].seconds - pace.origin,
                end=group[-1].end - pace.origin,
                seconds=sum(sample.seconds for sample in group),
                steps=sum(sample.steps for sample in group),
                stalls=sum(sample.stalls for sample in group),
                beat_seconds=sum(sample.beat_seconds for sample in group),
                stretch=stretch,
            )
        )
    return found


def outline(pace: Pace | None, count: int) -> list[float]:
    """Heights from 0 to 1 for a sparkline of the time that a step takes. Steady is 0.5."""
    times = [block.step_seconds for block in blocks(pace, count)] if pace else []
    highest = max(*times, 2 * min(times)) if times else 1
    return [seconds / highest for seconds in times]
