"""Tells growth that goes on from steps, from cycles and from growth that has stopped.

Memory is not noise around a line. Temporaries only ever add to it, so its floor is what counts.
And it moves in steps, which a piecewise fit would take for a series of levels. So growth counts
as sustained where the floor rises in every quarter of a stretch that reaches to the last snapshot.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from ...model.conclusions.growth import SizeRise
from .. import policy
from ..fit import Array, Numbers, fit

#: A stretch is cut into this many blocks, so that each of its parts is a piece that can be fitted.
_BLOCKS = policy.MIN_PIECE_POINTS * policy.GROWTH_PARTS + 1


class Curve:
    """One quantity over the snapshots that have it."""

    def __init__(self, times: Numbers, values: Numbers) -> None:
        self.times, first = np.unique(np.asarray(times, dtype=float), return_index=True)
        self.values: Array = np.asarray(values, dtype=float)[first]

    def __len__(self) -> int:
        return len(self.times)

    @property
    def points(self) -> list[tuple[float, float]]:
        return list(zip(self.times.tolist(), self.values.tolist()))

    @property
    def deepest_drop(self) -> float:
        return _deepest_drop(self.values)

    def gain_since(self, onset: float) -> float:
        return self._change_since(onset)[0]

    def rate_since(self, onset: float) -> float:
        gain, seconds = self._change_since(onset)
        return gain / seconds if seconds > 0 else 0.0

    def _change_since(self, onset: float) -> tuple[float, float]:
        """The floor's gain, and its duration. The last snapshot may have caught a temporary."""
        if len(self) < 2:
            return 0.0, 0.0
        end = len(self) - 1 - (len(self) > policy.MIN_SNAPSHOTS)
        floor = _floor(self.values)
        gain = floor[end] - np.interp(onset, self.times, floor)
        return max(0.0, float(gain)), float(self.times[end] - max(onset, self.times[0]))

    def usual_rate(self) -> float:
        """The median rate of the later half, which a few jumps do not move."""
        rates = (np.diff(self.values) / np.diff(self.times))[len(self) // 2 - 1 :]
        return float(np.median(rates))

    def rise(self, noise: float, min_points: int = policy.MIN_SNAPSHOTS) -> SizeRise | None:
        """The sustained growth that gained most, if any gained more than `noise`."""
        rises = [self._rise_from(start, noise) for start in self._starts(min_points)]
        best = max(filter(None, rises), key=lambda rise: rise.rate * rise.seconds, default=None)
        return best and best._replace(onset=self._onset(best))

    def room(self, max_share: float, clock: Curve | None = None) -> float:
        """How much more it will gain if it is levelling off, as a cache does, or else infinity.

        It is cut into parts of equal time, or in which the `clock` advances equally.
        """
        if len(self) < policy.MIN_SNAPSHOTS:
            return math.inf
        scale = np.interp(self.times, clock.times, clock.values) if clock else self.times
        marks = np.linspace(scale[0], scale[-1], policy.GROWTH_PARTS + 1)
        gains = np.diff(np.interp(marks, scale, _floor(self.values)))
        chance = policy.SURE_DEVIATIONS * math.sqrt(gains[0] + gains[-1])
        if gains[0] - gains[-1] <= chance or not gains[:-1].all():
            return math.inf
        shares = gains[1:] / gains[:-1]
        # Growth with no end, such as a square root, dwindles too, but by ever less.
        share = shares.max() + max(0, shares[-1] - shares[0]) / (len(shares) - 1)
        return float(gains[-1] * share / (1 - share)) if share <= max_share else math.inf

    def fastest_possible(self) -> float | None:
        """The highest recent rate that the snapshots leave open."""
        if len(self) < policy.MIN_SNAPSHOTS:
            return None
        start = min(len(self) // 2, len(self) - policy.MIN_SNAPSHOTS)
        times, floors = _floors(self.times[start:], self.values[start:], 2 * _BLOCKS)
        line = fit(times, floors, resolution=policy.MIN_MEMORY_NOISE * floors[-1])
        return max(0.0, line.slope(line.pieces[-1]).high)

    def _starts(self, min_points: int) -> Iterator[int]:
        """The whole run, and ever shorter stretches of its end."""
        if len(self) < min_points:
            return
        yield 0
        seconds, last = self.times[-1] - self.times[0], 0
        while (seconds := seconds / math.sqrt(2)) >= policy.MIN_SECONDS:
            start = int(np.searchsorted(self.times, self.times[-1] - seconds))
            if len(self) - start < policy.MIN_SNAPSHOTS:
                return
            if start > last:
                yield (last := start)

    def _rise_from(self, start: int, noise: float) -> SizeRise | None:
        times, floors = _floors(self.times[start:], self.values[start:], _BLOCKS)
        if len(times) < policy.MIN_PIECE_POINTS:
            return None
        steps = np.diff(floors)
        # A few jumps are new phases, or the allocator's doing. Only more of them are a staircase.
        jumps = len(steps) // policy.GROWTH_PARTS
        ordered = np.sort(steps)
        gain = ordered[: len(steps) - jumps].sum()
        if gain <= policy.MIN_GAIN_OVER_SETBACK * _deepest_drop(floors):
            return None
        is_jump = steps > policy.JUMP_FACTOR * ordered[-1 - jumps]
        level = np.cumsum([0, *np.where(is_jump, np.median(steps[len(steps) // 2 :]), steps)])
        parts = min(policy.GROWTH_PARTS, len(steps))
        marks = np.linspace(0, len(steps), parts + 1).round().astype(int)
        rates = np.diff(level[marks]) / np.diff(times[marks])
        if rates.min() <= max(rates.max() / policy.MAX_UNEVENNESS, noise / (times[-1] - times[0])):
            return None
        if self._has_stopped(start) or level[-1] < policy.REFILL_FACTOR * self._earlier_drop(start):
            return None
        recent = marks[max(0, len(marks) - policy.GROWTH_PARTS)]
        line = fit(times[recent:], level[recent:], straight=True)
        slope = line.slope(line.pieces[0])
        if noise and slope.low * (times[-1] - times[0]) <= policy.MAJORITY * noise:
            return None
        rate = max(slope.value, float(rates.min()))
        return SizeRise(
            rate,
            low=min(float(rates.min()), rate) * (1 - policy.MIN_RATE_ERROR),
            high=max(float(rates.max()), rate) * (1 + policy.MIN_RATE_ERROR),
            onset=float(self.times[start]),
            end=float(self.times[-1]),
            measured_from=float(times[recent]),
        )

    def _earlier_drop(self, start: int) -> float:
        """How far it emptied before this stretch got under way, if it has not done so since."""
        first_part_end = start + (len(self) - start) // policy.GROWTH_PARTS
        drop = _deepest_drop(_lasting(self.values[: first_part_end + 2]))
        own = _lasting(self.values[(start + len(self)) // 2 :])
        # Where it goes on emptying, its floors already compare one cycle with another.
        return 0 if _deepest_drop(own) > policy.MAJORITY * drop else drop

    def _has_stopped(self, start: int) -> bool:
        """Whether the last bit of the gain is taking far longer than any before it did."""
        times, floor = self.times[start:], _floor(self.values[start:])
        levels = np.linspace(floor[0], floor[-2], policy.STOPPED_LEVELS, endpoint=False)
        waits = np.diff([*times[np.searchsorted(floor, levels)], times[-1]])
        return bool(waits[-1] > policy.STOPPED_FACTOR * max(*waits[:-1], times[-1] - times[-2]))

    def _onset(self, rise: SizeRise) -> float:
        """Where the floor last turned from nearly level to rising."""
        floor = _floor(self.values)
        before = self.times <= rise.onset + rise.seconds / 2
        turn = int(np.argmin((floor - policy.MAJORITY * rise.low * self.times)[before]))
        # The growth began somewhere between that snapshot and the next.
        began = self.times[turn + 1] - (floor[turn + 1] - floor[turn]) / rise.rate
        return float(max(self.times[turn], began) if turn else self.times[0])


def _floor(values: Array) -> Array:
    """At each snapshot, the level that it never fell below again."""
    return np.minimum.accumulate(values[::-1])[::-1]


def _floors(times: Array, values: Array, count: int) -> tuple[Array, Array]:
    """The lowest snapshot in each of so many equal spans of time, with its own time."""
    if len(times) <= count:
        return times, values
    edges = np.searchsorted(times, np.linspace(times[0], times[-1], count + 1)[1:-1])
    blocks = np.split(np.arange(len(values)), edges)
    lowest = [block[np.argmin(values[block])] for block in blocks if len(block)]
    return times[lowest], values[lowest]


def _lasting(values: Array) -> Array:
    """The values, without the peaks that lasted for one snapshot only."""
    return np.minimum(values[:-1], values[1:])


def _deepest_drop(values: Array) -> float:
    return float((np.maximum.accumulate(values) - values).max(initial=0))
