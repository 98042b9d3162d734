"""The program's own pace: what is left once measured costs and the machine's speed are out."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Hashable, Mapping

import numpy as np

from ...model.conclusions.time import OWN_WORK, Comparison, PaceRise, Part, only
from .. import policy
from ..fit import Array
from .accounting import heaviest
from .rises import Course
from .series import Series, calm_paces, filled, stalls_due


class NetPace:
    """Finds its rises. With `spread_stalls`, long updates are shared evenly over the run."""

    def __init__(self, series: Series, *, spread_stalls: bool = False) -> None:
        self.series, seconds = series, series.own_seconds
        stalled = series.seconds - series.steps * calm_paces(series.blocks)
        # Stalls that measured costs may have caused are already out of the program's own time.
        if series.length - seconds.sum() < policy.MAJORITY * stalled.sum():
            if spread_stalls:
                evenly = stalled.sum() * series.steps / series.steps.sum()
                seconds = np.maximum(seconds - stalled, 0) + evenly
            elif (due := _stalls_due_over_counted(series)) is not None:
                seconds = np.maximum(seconds - stalled, 0) + stalled * due
        self._measured = np.log(seconds / series.steps)
        self._slowness = _machine_slowness(series, self._measured)
        self._slowness += _late_wakings(series, self._measured - self._slowness)
        self.course = Course(series, self._measured - self._slowness)

    def rise(self) -> PaceRise | None:
        if rise := self.course.rise(self.series.own_seconds, is_of_one_part=False):
            pair = rise.comparison
            if _is_beyond_the_machine(pair, *(s.seconds_in(OWN_WORK) for s in pair.stretches)):
                return self._at_equal_speed(rise)
        return self._rise_in_a_share()

    def slower_machine(self) -> PaceRise | None:
        """A rise in the measured pace that the probe's slowing accounts for."""
        if self.series.whole.window.probe:
            course = Course(self.series, self._measured, may_settle=False)
            rise = course.rise(self.series.own_seconds)
            if rise and 1 + _due_to_machine(rise.comparison) > rise.ratio**policy.MAJORITY:
                return rise
        return None

    def _rise_in_a_share(self) -> PaceRise | None:
        """A rise in one line's share of the stack samples, which no machine's speed moves."""
        series = self.series
        if self.course.settled:  # An earlier phase did other work, and is nothing to compare with.
            series = Series([[block] for block in series.blocks[self.course.settled :]])
        points = range(len(series))
        code = [only(parts, "code") for parts in series.accounts]
        sampled = [point for point in points if code[point]]
        if len(sampled) < policy.MIN_WINDOWS:
            return None
        count, parts = len(points), policy.SHARE_PARTS
        ends = series.compare(points[: count // parts], points[-count // parts :])
        gains = only(dataclasses.replace(ends, machine=ends.ratio).gains(), "code")
        suspect = _line_of(heaviest(gains, _line_of)[0])

        def held(parts: Mapping[Part, float]) -> float:
            return sum(seconds for part, seconds in parts.items() if _line_of(part) == suspect)

        known = [held(code[point]) / sum(code[point].values()) for point in sampled]
        shares = np.interp(range(len(series)), sampled, known)
        # A share that grows by a tenth of what the rest takes slows the run by a tenth.
        rest = max(1 - shares.mean(), policy.MIN_REST_SHARE)
        rise = Course(series, shares / rest).rise(series.own_seconds)
        if rise is None:
            return None
        rise = self._at_equal_speed(rise)
        pair = rise.comparison
        ratio = 1 + pair.gain_in(OWN_WORK) / pair.early.window.step_seconds
        # Time that only moved from one function to another has slowed nothing.
        needed = min(rise.ratio, policy.MAX_SHARE_RATIO) ** policy.MAJORITY
        early, late = (held(stretch.parts) for stretch in pair.stretches)
        if ratio >= max(policy.MIN_SLOWDOWN, needed) and _is_beyond_the_machine(pair, early, late):
            return dataclasses.replace(rise, ratio=ratio)
        return None

    def _at_equal_speed(self, rise: PaceRise) -> PaceRise:
        ends = self.series.column(lambda block: block.end)
        early, late = (
            self._slowness[(ends > stretch.start) & (ends <= stretch.end)].mean()
            for stretch in rise.comparison.stretches
        )
        evened = dataclasses.replace(rise.comparison, machine=math.exp(late - early))
        return dataclasses.replace(rise, comparison=evened)


def _stalls_due_over_counted(series: Series) -> Array | None:
    """Each block's due number of regular stalls over the number that it has, if all have some.

    Where stalls are most of the time, the chance in their count would hide how they lengthen.
    """
    counted, due = series.column(lambda block: block.stalls), stalls_due(series.blocks)
    return due / counted if due is not None and counted.all() else None


def _line_of(part: Part) -> Hashable:
    return part.site and (part.site.file, part.site.line)


def _machine_slowness(series: Series, paces: Array) -> Array:
    """How much of each block's pace is due to the machine. Both are on a log scale.

    A program slows by some power of the probe's slowing: 0 if it only waits, and 1 if it is pure
    Python. The power that fits is the one that leaves its paces smoothest, whatever their shape.
    """
    probes = series.column(lambda block: block.probe or 0)
    if not probes.any():
        return probes
    logs = np.log(filled(probes))
    furthest = math.log(policy.MAX_PROBE_RATIO)
    slowness = np.clip(logs - np.median(logs), -furthest, furthest)
    return _smoothest(paces, slowness, np.arange(11) / 10)


def _late_wakings(series: Series, paces: Array) -> Array:
    """How much of each block's pace is due to a host that steals time, beyond what is accounted.

    Such a host also wakes a waiting thread late, which no counter shows. The delay follows the
    stolen time, by a factor that depends on how often the program waits.
    """
    stolen = series.column(lambda block: (block.steal or 0) * block.blocked / block.seconds**2)
    return _smoothest(paces, stolen - np.median(stolen), np.linspace(0, 1, 11) ** 2)


def _smoothest(paces: Array, cause: Array, factors: Array) -> Array:
    """The multiple of a cause that leaves the paces smoothest once it is taken out."""
    effects = cause[:, None] * factors  # A column for each factor.
    return np.asarray(effects[:, np.argmin(_roughness(paces[:, None] - effects))])


def _roughness(columns: Array) -> Array:
    changes = (columns[lag:] - columns[:-lag] for lag in (1, 2, 4) if lag < len(columns))
    return np.asarray(sum(np.abs(each - np.median(each, axis=0)).sum(axis=0) for each in changes))


def _due_to_machine(pair: Comparison) -> float:
    """What the machine adds if all computing slows like the probe, as a share of the early time."""
    early, late = pair.early.window, pair.late.window
    if not (early.probe and late.probe and early.cpu):
        return 0
    return max(0.0, late.probe / early.probe - 1) * early.cpu / (early.cpu + early.blocked)


def _is_beyond_the_machine(pair: Comparison, early_seconds: float, late_seconds: float) -> bool:
    """Whether a gain is more than the machine could have caused at its worst.

    A machine that slows smoothly leaves no roughness from which to learn the power. And the probe
    fits in the CPU's caches, so the neighbours that slow it can slow a model by as much again. What
    they add beyond the probe is taken to be no more than a wander.
    """
    as_measured = dataclasses.replace(pair, machine=1).gain(early_seconds, late_seconds)
    seen = 1 + _due_to_machine(pair)
    at_worst = (seen * min(seen, policy.WANDER) - 1) * early_seconds / pair.early.window.steps
    return not at_worst or as_measured > at_worst
