"""Judges the program's own time: what is left once the measured costs are taken out."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..model import Sample, Timeline
from . import policy
from .accounting import function_of, heaviest, only, summed
from .conclusions import (
    LOGGING,
    OWN_WORK,
    Comparison,
    Fault,
    Part,
    RecurringWork,
    Remark,
    Rise,
    Shift,
)
from .fit import Array
from .machine_speed import machine_slowness, most_due_to_machine
from .phases import new_work
from .rises import Course
from .series import (
    LEAST_CYCLES,
    Series,
    calm_paces,
    cycles_ending_with,
    cycles_of_pace,
    fine_series,
    is_enough,
)


class OwnWork:
    """The program's own pace over some samples, at the machine's usual speed."""

    def __init__(self, series: Series, *, spread_stalls: bool = False) -> None:
        self.series, seconds = series, series.own_seconds
        stalled = series.seconds - series.steps * calm_paces(series.blocks)
        # Stalls that measured costs may have caused are already out of the program's own time.
        if spread_stalls and stalled.sum() > 2 * (series.length - seconds.sum()):
            evenly = stalled.sum() * series.steps / series.steps.sum()
            seconds = np.maximum(seconds - stalled, 0) + evenly
        self.measured = np.log(seconds / series.steps)
        self.slowness = machine_slowness(series, self.measured)
        self.course = Course(series, self.measured - self.slowness)

    def rise(self) -> Rise | None:
        """A short run has to slow more, unless one function's share of it confirms the rise."""
        least = policy.LARGE_SLOWDOWN if self.course.is_short else policy.WANDER
        rise = self.course.rise(self.series.own_seconds, least)
        if rise and _is_beyond_the_machine(rise.comparison, *_own_seconds(rise.comparison)):
            return self._at_equal_speed(rise)
        return self._rise_in_a_share()

    def _rise_in_a_share(self) -> Rise | None:
        """A machine that changes its speed leaves the shares of the stack samples as they were."""
        series, first = self.series, self.course.settled
        code = [only(parts, "code") for parts in series.accounts]
        sampled = [point for point in range(first, len(series)) if code[point]]
        if len(sampled) < policy.LEAST_SAMPLES:
            return None
        functions = [summed((function_of(p), t) for p, t in parts.items()) for parts in code]

        def shares_of(function: object) -> Array:
            known = [functions[p].get(function, 0) / sum(code[p].values()) for p in sampled]
            return np.asarray(np.interp(range(len(series)), sampled, known))

        third = len(sampled) // 3
        ends = series.compare(range(first, first + third), range(len(series) - third, len(series)))
        as_shares = dataclasses.replace(ends, machine=ends.ratio)
        function = function_of(heaviest(only(as_shares.gains(), "code"))[0])
        shares = shares_of(function)
        # A share that grows by a tenth of what the rest takes slows the run by a tenth.
        rest = max(1 - shares.mean(), policy.COSTLY_SHARE)
        rise = Course(series, shares / rest).rise(series.own_seconds)
        if rise is None:
            return None
        rise = self._at_equal_speed(rise)
        pair = rise.comparison
        early, late = (
            sum(t for part, t in stretch.parts.items() if function_of(part) == function)
            for stretch in (pair.early, pair.late)
        )
        ratio = 1 + pair.gain_in(OWN_WORK) * pair.early.sample.steps / _own_seconds(pair)[0]
        # Time that only moved from one function to another has slowed nothing.
        is_slower = ratio >= max(policy.LEAST_SLOWDOWN, math.sqrt(min(rise.ratio, 2)))
        if is_slower and _is_beyond_the_machine(pair, early, late):
            return dataclasses.replace(rise, ratio=ratio)
        return None

    def _at_equal_speed(self, rise: Rise) -> Rise:
        pair, ends = rise.comparison, self.series.column(lambda block: block.end)
        early, late = (
            self.slowness[(ends > stretch.start) & (ends <= stretch.end)].mean()
            for stretch in (pair.early, pair.late)
        )
        evened = dataclasses.replace(pair, machine=math.exp(late - early))
        return dataclasses.replace(rise, comparison=evened)

    def slower_machine(self) -> Rise | None:
        """A rise in the measured pace, where there is none at the machine's usual speed."""
        if not self.series.whole.sample.probe:
            return None
        rise = Course(self.series, self.measured, may_settle=False).rise(self.series.own_seconds)
        if rise and (1 + most_due_to_machine(rise.comparison)) ** 2 > rise.ratio:
            return rise
        return None


def judge_own_work(
    timeline: Timeline, samples: Sequence[Sample], fine: Series
) -> tuple[OwnWork, list[Fault | Remark]]:
    """Each phase is judged by itself. The pace is that of the last one that is long enough."""
    work = OwnWork(fine, spread_stalls=True)
    shift = new_work(work.course)
    if shift is None:
        return _judge_phase(timeline, samples, work)
    ended = shift.comparison.early.end
    before = [sample for sample in samples if sample.end <= ended]
    results: list[Fault | Remark] = []
    for phase in filter(is_enough, (before, samples[len(before) :])):
        work, found = judge_own_work(timeline, phase, fine_series(timeline, phase))
        results += _left_behind(found, ended, fine) if phase is before else found
    return work, [shift, *results]


def _left_behind(results: Sequence[Fault | Remark], ended: float, run: Series) -> Iterator[Fault]:
    """A rise in a phase that is over counts as a spell does, by what it cost the whole run."""
    for fault in results:
        if not isinstance(fault, Fault) or fault.rise is None or ended <= policy.SETTLING_SECONDS:
            continue
        is_costly = fault.lost_s >= policy.LEAST_LOSS * run.length
        if is_costly and fault.rise.ratio >= policy.LARGE_SLOWDOWN:
            rise = dataclasses.replace(fault.rise, ended=fault.rise.ended or ended)
            yield dataclasses.replace(fault, rise=rise, whole=run.whole)


def _judge_phase(
    timeline: Timeline, samples: Sequence[Sample], work: OwnWork
) -> tuple[OwnWork, list[Fault | Remark]]:
    """Work that recurs is compared cycle with cycle."""
    results: list[Fault | Remark] = []
    cycles = cycles_of_pace(samples)
    # A pace that rises until each restart is no cycle of work.
    if len(cycles) >= max(LEAST_CYCLES, 2 * len(timeline.pauses) + 1):
        work = OwnWork(Series(cycles, timeline.resolution))
        results.append(RecurringWork(work.series.whole.sample, cycles=len(cycles)))
    rise, series = work.rise(), work.series
    cycles = cycles_ending_with(samples, lambda sample: sample.stalls > 0)
    if len(cycles) >= LEAST_CYCLES and not results:
        # The fine blocks place an onset better, but they spread the stalls evenly over the run.
        with_stalls = OwnWork(Series(cycles, timeline.resolution))
        if (in_stalls := with_stalls.rise()) and in_stalls.lost_s > 2 * (
            rise.lost_s if rise else 0
        ):
            rise, series = in_stalls, with_stalls.series
    return work, [
        *results,
        *(_explained(timeline, series, rise) if rise else _remarks(timeline, work)),
    ]


def _explained(timeline: Timeline, series: Series, rise: Rise) -> Iterator[Fault | Remark]:
    pair = rise.comparison
    early, late = pair.early.sample, pair.late.sample
    shortening = (early.steps / early.updates) / (late.steps / late.updates)
    if _has_same_pace_on_finer_axis(early, late):
        yield Shift("longer_updates", pair)
        return
    if shortening > policy.WANDER * rise.ratio:  # So the updates themselves became shorter.
        yield Shift("shorter_episodes", pair)
        return
    part, gain = _gainer(pair)
    own_gain, function = pair.gain_in(OWN_WORK), function_of(part)
    held = sum(t for each, t in pair.early.parts.items() if function_of(each) == function)
    # The busiest function gains most from any general slowing, so more is asked of it.
    needed = policy.BLAMED_SHARE + held / _own_seconds(pair)[0] / 3
    is_blamed = part.site is not None and gain >= needed * own_gain > 0
    if own_gain < pair.gain_in((*LOGGING, "collection", "thread")) / (2 if is_blamed else 1):
        return  # A measured cost rose more, and drags the rest along through the caches.
    is_in_stalls = pair.gain(early.stall_seconds, late.stall_seconds) > own_gain / 2
    is_between_updates = late.stall_seconds > 0.8 * late.seconds
    yield Fault(
        "stalls" if is_in_stalls and not is_between_updates else "slowdown",
        "other" if is_blamed else "unexplained",
        part,
        timeline,
        series.whole,
        share=sum(t for p, t in pair.late.parts.items() if function_of(p) == function)
        / late.seconds,
        rise=rise,
        explained=pair.share_of_rise(gain),
    )


def _remarks(timeline: Timeline, work: OwnWork) -> Iterator[Fault | Remark]:
    """What may look alarming in a run that has no rise of its own."""
    series, course = work.series, work.course
    ends = series.compare(*course.ends())
    if course.settled:
        pair = series.compare(range(course.settled), course.ends()[0])
        yield Shift("settling", pair, _gainer(pair)[0].site)
    elif course.stable:
        pair = series.compare(range(course.stable), course.ends()[1])
        if pair.ratio < 1 / policy.WANDER:
            yield Shift("warm_up", pair)
    early, late = (s.sample.steps / s.sample.updates for s in (ends.early, ends.late))
    if late > policy.LARGE_SLOWDOWN * early and late / early * ends.ratio > policy.LARGE_SLOWDOWN:
        yield Shift("longer_updates", ends)
    if rise := work.slower_machine():
        is_costly = rise.ratio >= policy.LARGE_SLOWDOWN and rise.lost_s > policy.SETTLING_SECONDS
        if rise.ended or not is_costly:
            yield Shift("slower_machine", rise.comparison)
        else:
            yield Fault("slowdown", "other", Part("machine"), timeline, series.whole, 1, rise, 1)


def _gainer(pair: Comparison) -> tuple[Part, float]:
    return heaviest(only(pair.gains(), "code"))


def _own_seconds(pair: Comparison) -> tuple[float, float]:
    return max(pair.early.seconds_in(OWN_WORK), 1e-9), pair.late.seconds_in(OWN_WORK)


def _is_beyond_the_machine(pair: Comparison, early_seconds: float, late_seconds: float) -> bool:
    as_measured = dataclasses.replace(pair, machine=1).gain(early_seconds, late_seconds)
    due_to_machine = most_due_to_machine(pair) * early_seconds / pair.early.sample.steps
    return not due_to_machine or as_measured > policy.WANDER * due_to_machine


def _has_same_pace_on_finer_axis(early: Sample, late: Sample) -> bool:
    """Where the updates are episodes, a rarely logged count of steps shows that they lengthen."""
    if min(early.fine_steps, late.fine_steps) <= 0:
        return False
    early_rate, late_rate = (sample.fine_steps / sample.seconds for sample in (early, late))
    is_a_clock = any(abs(late_rate / unit - 1) < 0.02 for unit in (1, 1e3, 1e6, 1e9))
    return not is_a_clock and (early_rate / late_rate) ** 2 < late.step_seconds / early.step_seconds
