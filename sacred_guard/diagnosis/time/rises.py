"""Reads a fit: where a run has settled, and whether it then became slower.

Every series here is the logarithm of a time, so that a difference is a ratio.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...model.conclusions.time import Estimate, PaceRise
from .. import policy
from ..fit import Array, Fit, Level
from .new_work import begins_new_work
from .series import Series

_WANDER, _LARGE = math.log(policy.WANDER), math.log(policy.LARGE_SLOWDOWN)


class Course:
    """The course of one series over the run.

    `settled` is the first point of the phase that is judged, and `stable` is the first that is
    past its warm-up.
    """

    def __init__(self, series: Series, logs: Array, *, may_settle: bool = True) -> None:
        self.series, self.logs, self.curve = series, logs, series.fit(logs)
        self._settling = max(policy.SETTLING_SECONDS, policy.SETTLING_SHARE * series.length)
        levels = list(self.curve.levels(_WANDER))
        levels = levels[self._count_unsettled(levels) if may_settle else 0 :]
        self.settled = levels[0].piece[0]
        self._levels = levels[self._count_warming(levels) :]
        stable = self._levels[0].points[0]
        # A run that speeds up for most of its length has no warm-up to leave out.
        spare = len(series) - policy.MIN_PIECE_POINTS - self.settled
        is_brief = stable - self.settled <= policy.MAJORITY * spare
        self.stable = stable if is_brief else self.settled
        self.line = series.fit(logs, self.stable, straight=True)
        self.drift = self.line.rise(self.line.pieces[0], _WANDER)

    def ends(self) -> tuple[range, range]:
        """The stretches that stand for the start and the end of a run that has no rise."""
        return _ends_of(range(self.stable, len(self.series)))

    def steps_up(self) -> Iterator[tuple[range, range]]:
        """The blocks before and after each sudden rise, which is likeliest where a name begins."""
        named = [point for point, block in enumerate(self.series.blocks) if block.new_names]
        return self.curve.steps_up(_WANDER, likely=named)

    def rise(self, seconds: Array, *, is_of_one_part: bool = True) -> PaceRise | None:
        """The worst rise that counts. `seconds` is the time in each block that it slows.

        The machine's wander moves the whole pace but not the share of one part, so more is asked
        of the pace, as far as the job uses the machine's cores at all.
        """
        series, whole = self.series, self.series.whole.window
        is_short, least = series.length < policy.SHORT_RUN_SECONDS, _WANDER
        if is_short and not is_of_one_part:
            busy = 1 if whole.job_cpu is None else min(1, whole.job_cpu / whole.seconds)
            least += busy * (_LARGE - _WANDER)
        base, *later = self._levels
        # The present state comes first, and then the costliest pieces.
        peaks = later[-1:] + sorted(later, key=lambda at: (base.value - at.value) * len(at.piece))
        if rises := [rise for peak in peaks if (rise := self._rise_to(peak, seconds, least))]:
            worst = max(rise.lost_s for rise in rises)
            return next(rise for rise in rises if rise.lost_s >= policy.MAJORITY * worst)

        # A steady drift counts although it is gentler, unless it could be one swing of a wander.
        margin = self.drift.margin
        if self.curve.measured_change(*self.ends()) < _WANDER and not is_of_one_part:
            margin *= 1 + min(1, 2 * series.wander_seconds / series.length) ** 2  # Up, and down.
        least = least if is_short else math.log(policy.MIN_SLOWDOWN)
        return self.as_drift(seconds) if self.drift.value > max(least, margin) else None

    def _count_unsettled(self, levels: Sequence[Level]) -> int:
        """Count the levels before an early and lasting rise, after which the pace is steady."""
        fitted, length = self.curve.fitted, self.series.length
        # A phase that is shorter than a piece seems to end as late as this, in a long series too.
        earliest = policy.MIN_PIECE_POINTS + 1
        is_long = earliest < policy.LEVEL_SHARE * len(fitted)
        for index in range(len(levels) - 1, 0, -1):
            level, start = levels[index], levels[index].points[0]
            at, lowest = self.series.elapsed[start - 1], min(each.value for each in levels[:index])
            is_early = at <= self._settling or (is_long and start <= earliest)
            stays_up = min(level.value, levels[-1].value) - lowest > _WANDER
            if not (level.opens_piece and is_early and stays_up):
                continue
            # After a jump only a sure slope is a drift. A gradual rise must surely have ended.
            jump = self.curve.jump_to(start)
            is_jump = jump.value > max(jump.margin, policy.JUMP_SHARE * (fitted[start] - lowest))
            reached, last = (level.value, levels[-1].value) if is_jump else self._climb_from(level)
            before, after = (np.expm1(value - lowest) for value in (reached, last))
            is_steady = (after - before) / (length - at) < policy.SETTLED_RATE_SHARE * before / at
            if is_steady and not any(self._is_same_work_slowed(e, level) for e in levels[:index]):
                return index
        return 0

    def _climb_from(self, level: Level) -> tuple[float, float]:
        """Give the pace that a gradual rise has reached at a level, and the most that it ends at.

        A slow spell on top of a rise makes it seem to have ended, since the pace later falls. So
        what the pace gains by a jump here, or gives back afterwards, does not count as reached.
        """
        fitted, start = self.curve.fitted, level.points[0]
        without_jump = max(fitted[start - 1], level.value - self.curve.jump_to(start).low)
        further = self.curve.change([start], [len(fitted) - 1], _WANDER).high
        return min(without_jump, fitted[start:].min()), level.value + further

    def _is_same_work_slowed(self, earlier: Level, level: Level) -> bool:
        """Whether the pace held an earlier level before this one, and stacks show no new work.

        A pace that rises from the very start is settling, as it does while a buffer fills.
        """
        series, start, rise = self.series, level.points[0], level.value - earlier.value
        if rise < _WANDER:
            return False
        distances = np.abs(self.curve.values[:start] - earlier.value)
        steady = np.flatnonzero(distances < policy.STEADY_RISE_SHARE * rise)
        needed = max(policy.MIN_SECONDS, policy.MAJORITY * series.elapsed[start - 1])
        if series.seconds[steady].sum() < needed:
            return False
        before, after = range(steady[0], steady[-1] + 1), range(start, len(series))
        has_stacks = series.stretch(before).window.stack_samples >= policy.MIN_STACK_SAMPLES
        return has_stacks and not begins_new_work(series, before, after, is_early=True)

    def _count_warming(self, levels: Sequence[Level]) -> int:
        """Count the levels of a warm-up: a falling pace, or a brief level that is left behind."""
        for index, level in enumerate(levels[:-1]):
            is_brief = len(level.piece) < policy.WARM_UP_SHARE * len(self.series)
            later = next((each for each in levels[index:] if each.piece != level.piece), level)
            is_left_behind = level.value - later.value > _WANDER
            if level.is_flat:
                is_warming = is_brief and is_left_behind
            elif level.opens_piece:
                is_warming = level.value > levels[index + 1].value or (is_brief and is_left_behind)
            else:
                # A line through a warm-up ends below its points, and the next level is truer.
                reached = np.median(self.curve.values[level.piece[-policy.MIN_PIECE_POINTS :]])
                is_warming = is_left_behind or (is_brief and later.value - reached < _WANDER)
            if not is_warming:
                return index
        return len(levels) - 1

    def _rise_to(self, peak: Level, seconds: Array, least: float) -> PaceRise | None:
        base, series = self._levels[0], self.series
        size = self.curve.change(base.points, peak.points, _WANDER)
        if size.low <= 0 or size.value < least:
            return None
        most = policy.MAJORITY * size.value
        span = self._span_around(peak, base.value + min(most, _WANDER))
        goes_on = span.stop == len(series)
        lost = self._lost(seconds, span, self.curve.measured_level(base.points))
        is_large, loss = size.value >= _LARGE, lost / series.length
        if goes_on:
            counts = is_large or loss >= policy.MIN_LOSS
        else:
            counts = loss >= (policy.MIN_LOSS if is_large else policy.MIN_SPELL_LOSS)
            counts &= series.elapsed[span[-1]] > self._settling
        lasting = min(policy.LASTING_SECONDS, policy.LASTING_SHARE * series.length)
        if not counts or series.seconds[span].sum() < lasting:
            return None

        # A flat piece is compared whole. Of a slope, only the end shows how far it has come.
        early, late = _ends_of(range(base.points[0], peak.points[-1] + 1))
        if base.is_flat:
            early = base.piece
        later_half = range(max(late.start, (span.start + late.stop) // 2), late.stop)
        late = peak.piece if peak.is_flat else later_half
        early = range(early.start, min(early.stop, late.start))
        if self.curve.measured_change(early, late) < most:
            return None  # The end of a steep piece overshoots the points.
        return PaceRise(
            series.compare(early, late),
            ratio=math.exp(size.value),
            onset=series.starts[self.settled if span.start <= self.stable else span.start],
            ended=None if goes_on else series.blocks[span[-1]].end,
            is_sudden=self.curve.jump_to(span.start).value > min(most, _LARGE),
            lost_s=max(lost, self._lost_in(late, early, seconds)),
            growth=_growth(self.curve, math.exp(size.value)) if goes_on else None,
        )

    def _lost(self, seconds: Array, span: range, level: float) -> float:
        """How much sooner these blocks would have been done at that level."""
        return max(0.0, float(seconds[span] @ -np.expm1(level - self.curve.values[span])))

    def _lost_in(self, late: range, early: range, seconds: Array) -> float:
        """The least that a rise has cost, even if quick blocks on its way make up for it."""
        return float(seconds[late].sum() * -math.expm1(-self.curve.measured_change(early, late)))

    def _span_around(self, peak: Level, floor: float) -> range:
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
        """The whole stable part of the run as one rise."""
        early, late = self.ends()
        level = self.line.measured_level(range(1))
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


def _ends_of(points: range) -> tuple[range, range]:
    count = math.ceil(len(points) / policy.END_PARTS)
    return points[:count], points[-count:]


def _growth(curve: Fit, ratio: float) -> Estimate | None:
    """What each further second adds to the ratio, if the last piece goes straight on."""
    last = curve.pieces[-1]
    rise, span = curve.rise(last, _WANDER), float(np.ptp(curve.times[last]))
    if rise.low <= 0:
        return None
    slope = ratio * -math.expm1(-rise.value) / span
    return Estimate(slope, slope * rise.margin / rise.value)
