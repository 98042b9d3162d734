"""Reads a fit: where a run has settled, and whether it then became slower.

Every series here is the logarithm of a time, so that a difference is a ratio.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...model.conclusions.time import Estimate, PaceRise
from .. import policy
from ..fit import SHORTEST_PIECE, Array, Fit
from .series import Series

_WANDER, _LARGE = math.log(policy.WANDER), math.log(policy.LARGE_SLOWDOWN)


class _Level(NamedTuple):
    """A flat piece of the fit, or one end of a piece that surely slopes."""

    value: float
    points: range
    piece: range


class Course:
    """The course of one series over the run.

    `settled` is the first point of the phase that is judged, and `stable` is the first that is
    past its warm-up.
    """

    def __init__(self, series: Series, logs: Array, *, may_settle: bool = True) -> None:
        self.series, self.logs, self.curve = series, logs, series.fit(logs)
        self._settling = max(policy.SETTLING_SECONDS, policy.SETTLING_SHARE * series.length)
        levels = _levels(self.curve)
        levels = levels[self._count_unsettled(levels) if may_settle else 0 :]
        self.settled = levels[0].piece[0]
        self._levels = levels[self._count_warming(levels) :]
        stable = self._levels[0].points[0]
        # A run that speeds up for most of its length has no warm-up to leave out.
        is_brief = stable - self.settled <= (len(series) - 3 - self.settled) / 2
        self.stable = stable if is_brief else self.settled
        self.line = series.fit(logs, self.stable, straight=True)
        self.drift = self.line.rise(self.line.pieces[0], _WANDER)

    def ends(self) -> tuple[range, range]:
        """The stretches that stand for the start and the end of a run that has no rise."""
        return _ends_of(range(self.stable, len(self.series)))

    def steps_up(self) -> Iterator[tuple[range, range]]:
        """The stretches before and after each sudden rise.

        The fit can take a step for a steep slope. So the pieces on either side of a short one are
        compared as well, and so are the points around each block in which a logged name begins.
        """
        pieces, values = self.curve.pieces, self.curve.values
        for index, before in enumerate(pieces):
            for after in pieces[index + 1 : index + 3]:
                is_near = after.start - before.stop <= SHORTEST_PIECE
                if is_near and self.curve.change(before[-1:], after[:1]).value >= _WANDER:
                    yield before, after
        for point in range(SHORTEST_PIECE, len(values) - SHORTEST_PIECE):
            before = range(point - SHORTEST_PIECE, point)
            after = range(point + 1, point + 1 + SHORTEST_PIECE)
            has_new_name = self.series.blocks[point].new_names
            if has_new_name and values[after].min() - values[before].max() >= _WANDER:
                yield before, after

    def rise(self, seconds: Array, *, is_of_one_part: bool = True) -> PaceRise | None:
        """The worst rise that counts. `seconds` is the time in each block that it slows.

        The machine's wander moves the whole pace but not the share of one part, so more is asked
        of the pace, as far as the job uses the machine's cores at all.
        """
        series, whole = self.series, self.series.whole.window
        is_short, least = series.length < policy.SETTLING_SECONDS, _WANDER
        if is_short and not is_of_one_part:
            busy = 1 if whole.job_cpu is None else min(1, whole.job_cpu / whole.seconds)
            least += busy * (_LARGE - _WANDER)
        base, *later = self._levels
        # The present state comes first, and then the costliest pieces.
        peaks = later[-1:] + sorted(later, key=lambda at: (base.value - at.value) * len(at.piece))
        if rises := [rise for peak in peaks if (rise := self._rise_to(peak, seconds, least))]:
            return next(r for r in rises if r.lost_s >= max(each.lost_s for each in rises) / 2)

        # A steady drift counts although it is gentler, unless it could be one swing of a wander.
        is_gentle = self._difference(*self.ends()) < _WANDER and not is_of_one_part
        doubt = 1 + is_gentle * min(1, 2 * series.wander_seconds / series.length) ** 2
        least = least if is_short else math.log(policy.MIN_SLOWDOWN)
        return (
            self.as_drift(seconds)
            if self.drift.value > max(least, doubt * self.drift.margin)
            else None
        )

    def _count_unsettled(self, levels: Sequence[_Level]) -> int:
        """The levels before an early and lasting rise after which the pace is about steady."""
        fitted, length = self.curve.fitted, self.series.length
        for index in range(len(levels) - 1, 0, -1):
            level, start = levels[index], levels[index].points[0]
            at, lowest = self.series.elapsed[start - 1], min(each.value for each in levels[:index])
            # A piece has three points at least, so a shorter phase seems to end later than it did.
            is_early = at <= self._settling or start <= 4 < len(fitted) / 16
            stays_up = min(level.value, levels[-1].value) - lowest > _WANDER
            if start != level.piece.start or not is_early or not stays_up:
                continue
            # After a jump only a sure slope is a drift. A gradual rise must surely have ended.
            jump = self.curve.change([start - 1], [start])
            is_jump = jump.value > max(jump.margin, (fitted[start] - lowest) * 2 / 3)
            further = self.curve.change([start], [len(fitted) - 1], _WANDER).high
            last = levels[-1].value if is_jump else level.value + further
            before, after = (np.expm1(value - lowest) for value in (level.value, last))
            if (after - before) / (length - at) < before / at / 4:
                return index
        return 0

    def _count_warming(self, levels: Sequence[_Level]) -> int:
        """Warm-up is a falling pace, or a short level that the run then leaves far behind."""
        for index, level in enumerate(levels[:-1]):
            is_brief = len(level.piece) < len(self.series) / 4
            later = next((each for each in levels[index:] if each.piece != level.piece), level)
            is_left_behind = level.value - later.value > _WANDER
            if level.points == level.piece:
                is_warming = is_brief and is_left_behind
            elif level.points.start == level.piece.start:
                is_warming = level.value > levels[index + 1].value or (is_brief and is_left_behind)
            else:
                # A line through a warm-up ends below its points, and the next level is truer.
                reached = np.median(self.curve.values[level.piece[-SHORTEST_PIECE:]])
                is_warming = is_left_behind or (is_brief and later.value - reached < _WANDER)
            if not is_warming:
                return index
        return len(levels) - 1

    def _rise_to(self, peak: _Level, seconds: Array, least: float) -> PaceRise | None:
        base, series = self._levels[0], self.series
        size = self.curve.change(base.points, peak.points, _WANDER)
        if size.low <= 0 or size.value < least:
            return None
        span = self._span_around(peak, base.value + min(size.value / 2, _WANDER))
        goes_on = span.stop == len(series)
        lost = self._lost(seconds, span, _measured(self.curve, base.points, base.value))
        is_large, loss = size.value >= _LARGE, lost / series.length
        if goes_on:
            counts = is_large or loss >= policy.MIN_LOSS
        else:
            counts = loss >= (policy.MIN_LOSS if is_large else policy.COSTLY_SHARE)
            counts &= series.elapsed[span[-1]] > self._settling
        if not counts or series.seconds[span].sum() < min(
            policy.LASTING_SECONDS, series.length / 4
        ):
            return None

        # A flat piece is compared whole. Of a slope, only the end shows how far it has come.
        early, late = _ends_of(range(base.points[0], peak.points[-1] + 1))
        if base.points == base.piece:
            early = base.piece
        later_half = range(max(late.start, (span.start + late.stop) // 2), late.stop)
        late = peak.piece if peak.points == peak.piece else later_half
        early = range(early.start, min(early.stop, late.start))
        if self._difference(early, late) < size.value / 2:
            return None  # The end of a steep piece overshoots the points.
        jump = self.curve.change([max(0, span.start - 1)], [span.start])
        return PaceRise(
            series.compare(early, late),
            ratio=math.exp(size.value),
            onset=series.starts[self.settled if span.start <= self.stable else span.start],
            ended=None if goes_on else series.blocks[span[-1]].end,
            is_sudden=jump.value > min(size.value / 2, _LARGE),
            lost_s=max(lost, self._lost_in(late, early, seconds)),
            growth=_growth(self.curve, math.exp(size.value)) if goes_on else None,
        )

    def _difference(self, early: range, late: range) -> float:
        return float(self.curve.values[late].mean() - self.curve.values[early].mean())

    def _lost(self, seconds: Array, span: range, level: float) -> float:
        """How much sooner these blocks would have been done at that level."""
        return max(0.0, float(seconds[span] @ -np.expm1(level - self.curve.values[span])))

    def _lost_in(self, late: range, early: range, seconds: Array) -> float:
        """A rise has cost at least this, even if quick blocks on its way make up for it in sum."""
        return float(seconds[late].sum() * -math.expm1(-self._difference(early, late)))

    def _span_around(self, peak: _Level, floor: float) -> range:
        """The points of the peak's piece, and of its neighbours as far as they are raised too."""
        pieces = list(dict.fromkeys(level.piece for level in self._levels))
        raised = {level.piece for level in self._levels if level.value > floor}
        first = last = pieces.index(peak.piece)
        while first > 0 and (pieces[first - 1] in raised or self._leads_up(pieces[first - 1])):
            first -= 1
        while last + 1 < len(pieces) and pieces[last + 1] in raised:
            last += 1
        start, stop = max(pieces[first].start, self._levels[0].points[0]), pieces[last].stop
        while stop > peak.points[-1] + 1 and self._value_at(stop - 1) <= floor:
            stop -= 1
        return range(start, stop)

    def _leads_up(self, piece: range) -> bool:
        """Whether a piece is the start of a drift that the next one continues."""
        rise = self._value_at(piece[-1]) - self._value_at(piece[0])
        jump = self.curve.fitted[piece.stop] - self.curve.fitted[piece[-1]]
        return bool(rise > max(abs(jump), math.log(policy.MIN_SLOWDOWN)))

    def _value_at(self, point: int) -> float:
        flat = (level.value for level in self._levels if point in level.points)
        return next(flat, float(self.curve.fitted[point]))

    def as_drift(self, seconds: Array) -> PaceRise:
        early, late = self.ends()
        level = _measured(self.line, range(1), self.line.fitted[0])
        lost = self._lost(seconds, range(self.stable, len(seconds)), level)
        return PaceRise(
            self.series.compare(early, late),
            ratio=math.exp(self.drift.value),
            onset=self.series.starts[self.settled],
            ended=None,
            is_sudden=False,
            lost_s=max(lost, self._lost_in(late, early, seconds)),
            growth=_growth(self.line, math.exp(self.drift.value)),
        )


def _levels(curve: Fit) -> list[_Level]:
    levels = []
    for piece in curve.pieces:
        rise = curve.rise(piece, _WANDER)
        for points in (piece[:1], piece[-1:]) if abs(rise.value) > rise.margin else (piece,):
            levels.append(_Level(float(curve.fitted[points].mean()), points, piece))
    return levels


def _measured(curve: Fit, points: range, fitted: float) -> float:
    """A level as the nearest points have it. A straight piece misses the end of a curve."""
    near = slice(points.start, max(points.stop, points.start + len(curve.values) // 16))
    return float(fitted + np.median((curve.values - curve.fitted)[near]))


def _ends_of(points: range) -> tuple[range, range]:
    count = math.ceil(len(points) / 6)
    return points[:count], points[-count:]


def _growth(curve: Fit, ratio: float) -> Estimate | None:
    """A forecast continues the last piece in a straight line, and not its logarithm."""
    last = curve.pieces[-1]
    rise, span = curve.rise(last, _WANDER), float(np.ptp(curve.times[last]))
    if rise.low <= 0:
        return None
    slope = ratio * -math.expm1(-rise.value) / span
    return Estimate(slope, slope * rise.margin / rise.value)
