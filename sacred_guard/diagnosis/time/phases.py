"""Judges the program's own pace, one phase at a time, and names the line that holds a rise."""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from ...model import Timeline, Window
from ...model.conclusions.time import (
    LOGGING,
    OWN_WORK,
    Comparison,
    Conclusion,
    PaceRise,
    Part,
    RecurringWork,
    Shift,
    TimeFault,
    only,
)
from ...model.recorded.places import Frame
from .. import policy
from .accounting import gainer, heaviest, sampling_error
from .net_pace import NetPace
from .new_work import begins_new_work
from .rises import Course
from .series import Series, cycles_ending_with, cycles_of_pace, fine_series, is_enough


def judge_phases(
    timeline: Timeline, windows: Sequence[Window], fine: Series
) -> tuple[list[Course], list[Conclusion]]:
    """Judge each phase by itself, and give the courses of the last one, the finest first."""
    pace = NetPace(fine, spread_stalls=True)
    if (found_step := _new_work(pace.course)) is None:
        return _judge_phase(timeline, windows, pace)
    shift, mixed = found_step
    ended = shift.comparison.early.end
    before = [window for window in windows if window.end <= fine.blocks[mixed[0] - 1].end]
    after = [window for window in windows if window.end > fine.blocks[mixed[-1]].end]
    courses: list[Course] = [pace.course]
    conclusions: list[Conclusion] = [shift]
    for phase in filter(is_enough, (before, after)):
        courses, found = judge_phases(timeline, phase, fine_series(timeline, phase))
        conclusions += _left_behind(found, ended, fine) if phase is before else found
    return courses, conclusions


def _new_work(course: Course) -> tuple[Shift, range] | None:
    """The first step up at which new work begins.

    Also gives the blocks at the step, which may hold some of each phase.
    """
    for before, after in course.steps_up():
        if begins_new_work(course.series, before, after):
            pair = course.series.compare(before, after)
            return Shift("new_work", pair, gainer(pair)[0].site), range(before[-1], after.start + 1)
    return None


def _left_behind(
    conclusions: Sequence[Conclusion], ended: float, run: Series
) -> Iterator[TimeFault]:
    """Keep the rises of a phase that is over, if as spells they would count for the whole run."""
    for fault in conclusions:
        if (
            not isinstance(fault, TimeFault)
            or fault.rise is None
            or ended <= policy.SETTLING_SECONDS
        ):
            continue
        if counts_as_a_spell(fault, run.length):
            rise = dataclasses.replace(fault.rise, ended=fault.rise.ended or ended)
            yield dataclasses.replace(fault, rise=rise, whole=run.whole)


def counts_as_a_spell(fault: TimeFault, run_seconds: float) -> bool:
    """Whether a fault in one part of a run is a rise that is large, and costly for the whole."""
    is_large = fault.rise is not None and fault.rise.ratio >= policy.LARGE_SLOWDOWN
    return is_large and fault.lost_s >= policy.MIN_LOSS * run_seconds


def _judge_phase(
    timeline: Timeline, windows: Sequence[Window], fine: NetPace
) -> tuple[list[Course], list[Conclusion]]:
    """Judge one phase. Work that recurs is compared cycle with cycle."""
    paces, whole = [fine], fine.series.whole.window
    conclusions: list[Conclusion] = []
    cycles = cycles_of_pace(windows)
    # A pace that rises until each restart is no cycle of work.
    if len(cycles) >= max(policy.MIN_CYCLES, 2 * len(timeline.pauses) + 1):
        paces = [NetPace(Series(cycles, timeline.resolution))]
        conclusions.append(RecurringWork(whole, cycles=len(cycles)))
    elif whole.stall_seconds > policy.MIN_LOSS * whole.seconds:
        cycles = cycles_ending_with(windows, lambda window: window.stalls > 0)
        if len(cycles) >= policy.MIN_CYCLES:
            paces.append(NetPace(Series(cycles, timeline.resolution)))
    rises = [(rise, pace.series) for pace in paces if (rise := pace.rise())]
    if not rises:
        conclusions += _remarks(timeline, paces[0])
    else:
        # The fine blocks place an onset better, but a rise in the stalls is hidden from them.
        rise, series = rises[0]
        if rise.lost_s < policy.MAJORITY * rises[-1][0].lost_s:
            rise, series = rises[-1]
        conclusions += _explained(timeline, series, rise)
    return [pace.course for pace in paces], conclusions


def _explained(timeline: Timeline, series: Series, rise: PaceRise) -> list[Conclusion]:
    pair = rise.comparison
    early, late = pair.early.window, pair.late.window
    if _has_same_pace_on_finer_axis(series):
        return [Shift("longer_updates", pair)]
    if pair.lengthening * rise.ratio < 1 / policy.WANDER:
        return [Shift("shorter_episodes", pair)]
    part, gain = gainer(pair)
    own_gain = pair.gain_in(OWN_WORK)
    early_share = part.total_in(pair.early.parts) / early.seconds
    is_blamed = part.site is not None and _holds_the_rise(gain, early_share, pair)
    is_repeated = is_blamed and early_share > policy.MAJORITY and _rest_grew_with(part, pair)
    if not is_blamed and (larger := _gainer_with_its_call(pair)):
        (part, gain), is_blamed = larger, True
    measured_gain = pair.gain_in((*LOGGING, "collection", "thread"))
    if own_gain < measured_gain * (policy.BLAMED_SHARE if is_blamed else 1):
        return []  # A measured cost rose more, and drags the rest along through the caches.
    is_in_stalls = pair.gain(early.stall_seconds, late.stall_seconds) > policy.MAJORITY * own_gain
    always_stalled = early.stall_seconds >= policy.MAJORITY * early.seconds
    fault = TimeFault(
        "stalls" if is_in_stalls and not always_stalled else "slowdown",
        "other" if is_blamed and not is_repeated else "unexplained",
        part,
        timeline,
        series.whole,
        share=part.total_in(pair.late.parts) / late.seconds,
        rise=rise,
        explained=pair.share_of_rise(gain),
        reason="in_proportion" if is_repeated else "",
    )
    return [fault]


def _holds_the_rise(gain: float, early_share: float, pair: Comparison) -> bool:
    needed = policy.BLAMED_SHARE + policy.BUSY_FUNCTION_WEIGHT * early_share
    return gain >= needed * pair.gain_in(OWN_WORK) > 0


def _gainer_with_its_call(pair: Comparison) -> tuple[Part, float] | None:
    """The larger gainer of a function and the line that calls it, if together they hold the rise.

    More hooks, say, add time both to the hook and to the library's loop that calls it. Code that
    was most of a step already does not count, since it would hold any rise at all.
    """
    gains = only(pair.gains(), "code")
    at_line: dict[Frame, list[Part]] = defaultdict(list)
    called: dict[tuple[Frame, Hashable], list[Part]] = defaultdict(list)
    for part in gains:
        if site := part.site:
            at_line[site.frame].append(part)
            if site.callers:
                called[site.callers[-1], part.function].append(part)
    for (call, _), parts in called.items():
        both = {part: gains[part] for part in (*parts, *at_line[call])}
        share = sum(pair.early.parts.get(part, 0) for part in both) / pair.early.window.seconds
        if share < policy.MAJORITY and _holds_the_rise(sum(both.values()), share, pair):
            return heaviest(both)
    return None


def _rest_grew_with(part: Part, pair: Comparison) -> bool:
    """Whether the code around the busiest function took longer nearly in proportion with it.

    Then the function may only be called more often, as an environment is in longer episodes.
    """
    growth = pair.ratio / pair.machine
    if growth < policy.LARGE_SLOWDOWN:
        return False  # The machine alone moves the rest by as much.
    needed = math.pow(growth, policy.PROPORTION_POWER) - 1
    early, late = pair.early.window, pair.late.window
    rests, errors = [], []
    for stretch in pair.stretches:
        own = stretch.seconds_in(OWN_WORK)
        rests.append(own - part.total_in(stretch.parts))
        error = sampling_error(rests[-1] / own if own else 0, stretch.window)
        errors.append(error * own / stretch.window.steps)
    # Around a function that waits, the CPU clock measures a rest that computes far better than
    # samples do.
    least_cpu = max(policy.MIN_REST_CPU * late.seconds, policy.MAJORITY * rests[1])
    if pair.is_waiting and early.cpu and (late.cpu or 0) > least_cpu:
        slowed = max(1.0, late.probe / early.probe) if late.probe and early.probe else 1
        on_a_core = dataclasses.replace(pair, machine=slowed).gain(early.cpu, late.cpu or 0)
        return on_a_core > needed * early.cpu / early.steps
    sure = policy.SURE_DEVIATIONS * math.hypot(*errors)
    return pair.gain(*rests) > max(sure, needed * rests[0] / early.steps)


def _remarks(timeline: Timeline, pace: NetPace) -> Iterator[Conclusion]:
    """What may look alarming in a run that has no rise of its own."""
    series, course = pace.series, pace.course
    early, late = course.ends()
    if course.settled:
        pair = series.compare(range(course.settled), early)
        yield Shift("settling", pair, gainer(pair)[0].site)
    elif course.stable:
        pair = series.compare(range(course.stable), late)
        if pair.ratio < 1 / policy.WANDER:
            yield Shift("warm_up", pair)
    pair = series.compare(early, late)
    if pair.lengthening * min(1, pair.ratio) > policy.LARGE_SLOWDOWN:
        yield Shift("longer_updates", pair)
    if rise := pace.slower_machine():
        is_costly = rise.lost_s > policy.MIN_MACHINE_LOSS_SECONDS
        if is_costly and rise.ratio >= policy.LARGE_SLOWDOWN and not rise.ended:
            yield TimeFault(
                "slowdown", "other", Part("machine"), timeline, series.whole, 1, rise, 1
            )
        else:
            yield Shift("slower_machine", rise.comparison)


def _has_same_pace_on_finer_axis(series: Series) -> bool:
    """Whether a rarely logged count of steps kept its rate, as when episodes only lengthen."""
    if np.count_nonzero(series.column(lambda block: block.fine_steps)) < 2 * policy.MIN_WINDOWS:
        return False  # It was logged too rarely to give a rate for each half.
    pair = series.compare(range(len(series) // 2), range(len(series) // 2, len(series)))
    early, late = (each.window.fine_steps / each.window.seconds for each in pair.stretches)
    if any(math.isclose(late, rate, rel_tol=policy.CLOCK_TOLERANCE) for rate in policy.CLOCK_RATES):
        return False
    return bool(0 < early < late * pair.ratio**policy.MAJORITY)
