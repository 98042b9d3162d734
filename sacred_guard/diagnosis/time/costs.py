"""Judges the costs that are measured directly: logging, collection, threads and contention."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np

from ...model import OWN_THREADS, OWN_WORKERS, Cause, Symptom, Timeline, Window
from ...model.conclusions.time import (
    LOGGING,
    OWN_WORK,
    Conclusion,
    Kind,
    PaceRise,
    Part,
    StolenTime,
    Stretch,
    TimeFault,
    only,
)
from ...model.tables import top
from .. import policy
from .accounting import fills_its_cores, heaviest, sampling_error
from .rises import Course
from .series import Series, cycles_ending_with


def judge_costs(
    timeline: Timeline, windows: Sequence[Window], fine: Series
) -> Iterator[Conclusion]:
    # A block says little about the cost of heartbeats unless it holds whole intervals.
    cycles = cycles_ending_with(windows, lambda window: window.beats > 0)
    by_beat = Series(cycles) if len(cycles) >= policy.MIN_CYCLES else fine
    whole = fine.whole
    has_costly_beats = whole.seconds_in(("heartbeat",)) > policy.MAJORITY * whole.seconds_in(
        LOGGING
    )
    logging = _cost(timeline, by_beat if has_costly_beats else fine, whole, LOGGING, "logging")
    collection = _cost(timeline, fine, whole, ("collection",))
    thread = _cost(timeline, fine, whole, ("thread",))
    yield from filter(None, (logging, collection))
    # Steady work on another thread may be the program's purpose, and a thread that works while
    # training waits anyway takes nothing from it.
    if thread and thread.rise and thread.rise.comparison.ratio >= policy.MIN_SLOWDOWN:
        yield thread
    if waiting := _cost(timeline, fine, whole, ("core_wait",)):
        yield from contention(waiting, logging_is_costly=logging is not None)
    if whole.window.gpu_rivals:
        share = min(1.0, sum(whole.window.gpu_rivals.values()) / whole.window.seconds)
        if share >= policy.COSTLY_SHARE:
            rival = Part("gpu_rival", top(whole.window.gpu_rivals))
            yield TimeFault("overhead", "other", rival, timeline, whole, share)


def _cost(
    timeline: Timeline,
    series: Series,
    whole: Stretch,
    kinds: tuple[Kind, ...],
    cause: Cause = "other",
) -> TimeFault | None:
    """The fault that one kind of cost is, if it rose or is large."""
    cost = series.seconds_in(kinds)
    if not cost.sum() > policy.MIN_FITTED_SHARE * series.length:
        return None
    # The factor by which it slows the rest does not depend on the machine's speed.
    slowing = -np.log(np.maximum(1 - cost / series.seconds, policy.MIN_OWN_SHARE))
    rise = Course(series, slowing, may_settle=False).rise(series.seconds)
    if rise is None and kinds == ("thread",):
        rise = _rise_with_the_rest(series, kinds)
    if rise:
        pair = rise.comparison
        gain, share = pair.gain_in(kinds), pair.late.share_in(kinds)
        if gain > policy.MIN_COST_GAIN * pair.early.window.step_seconds:
            culprit = main_part(only(pair.gains(), *kinds))
            explained = pair.share_of_rise(gain)
            return TimeFault("slowdown", cause, culprit, timeline, whole, share, rise, explained)
    if fault := steady_cost(timeline, whole, kinds, cause):
        return fault
    middle = int(np.argmax(series.elapsed > series.length / 2))
    return steady_cost(timeline, series.stretch(range(middle, len(series))), kinds, cause)


def _rise_with_the_rest(series: Series, kinds: tuple[Kind, ...]) -> PaceRise | None:
    """A rise in a cost and the program's own time together, in which the cost's share rose.

    A thread can take nearly all of a loop that waits. What it leaves is then too rough to set it
    against.
    """
    seconds = series.seconds_in((*OWN_WORK, *kinds))
    if not seconds.all():
        return None
    course = Course(series, np.log(seconds / series.steps), may_settle=False)
    if rise := course.rise(seconds, is_of_one_part=False):
        early, late = (each.share_in(kinds) for each in rise.comparison.stretches)
        if late > policy.BUSY_SHARE and late - early > policy.COSTLY_SHARE:
            return rise
    return None


def steady_cost(
    timeline: Timeline, stretch: Stretch, kinds: tuple[Kind, ...], cause: Cause
) -> TimeFault | None:
    window, parts = stretch.window, only(stretch.parts, *kinds)
    share = sum(parts.values()) / window.seconds
    sampled = sum(t for part, t in parts.items() if part.site in window.sites) / window.seconds
    if not is_costly(share, sampled, window):
        return None
    comes_in_stalls = window.stall_seconds > policy.MAJORITY * share * window.seconds
    symptom: Symptom = "stalls" if comes_in_stalls else "overhead"
    return TimeFault(symptom, cause, main_part(parts), timeline, stretch, share)


def is_costly(share: float, sampled_share: float, window: Window) -> bool:
    """Whether a share counts, given the error of the part that only stack samples measured."""
    surely = share - policy.SURE_DEVIATIONS * sampling_error(sampled_share, window)
    return share >= policy.COSTLY_SHARE and surely >= policy.SURELY_COSTLY_SHARE


def main_part(parts: Mapping[Part, float]) -> Part:
    """The part to name. One line that logs many tags is named without a tag."""
    calls, beats = only(parts, "log_call"), only(parts, "heartbeat")
    if sum(beats.values()) > policy.MAJORITY * sum(parts.values()):
        return top(beats)
    if sum(calls.values()) > policy.MIN_CALL_SHARE * sum(parts.values()):
        parts = calls  # A logger's threads only write what the calls hand to them.
    part, total = heaviest(parts, _call_of)
    has_one_tag = parts.get(part, 0) > policy.MAJORITY * total
    return part if has_one_tag else part._replace(name=_method_of(part))


def _call_of(part: Part) -> Hashable:
    if part.kind != "log_call":
        return part
    return _method_of(part), part.site and (part.site.file, part.site.line)


def _method_of(part: Part) -> str:
    """The name of a timed call, without the tag that it has in brackets."""
    return re.sub(r"\(.*\)", "", part.name)


def contention(fault: TimeFault, *, logging_is_costly: bool) -> Iterator[Conclusion]:
    """Name whoever had the cores for which training waited."""
    stretch = fault.rise.comparison.late if fault.rise else fault.whole
    window, waited = stretch.window, stretch.seconds_in(("core_wait",))
    rivals = dict(window.rivals or fault.whole.window.rivals)
    if not rivals and fills_its_cores(window):
        rivals = {OWN_THREADS: waited}
    if (window.job_cpu or math.inf) - (window.cpu or 0) < policy.MAJORITY * waited:
        rivals.pop(OWN_THREADS, None)  # They ran too little, so the scans missed the true rival.
    outsiders = {name: t for name, t in rivals.items() if name not in (OWN_THREADS, OWN_WORKERS)}
    is_heavy = fault.share >= policy.HEAVY_WAIT_SHARE
    if (window.cpu_wait or 0) < policy.MAJORITY * waited:  # The rest was stolen.
        if not is_heavy and window.seconds < policy.SHORT_RUN_SECONDS:
            yield StolenTime(fault.share)
            return
        culprit = Part("steal")
    elif (window.throttled or 0) > policy.MAJORITY * waited:
        culprit = Part("quota")
    elif sum(outsiders.values()) >= policy.MAJORITY * sum(rivals.values()):
        # The true rival may be out of sight, in another container or in many brief processes.
        least = policy.MIN_RIVAL_SHARE * min(waited, window.cpu or waited)
        culprit = Part("rival", top(outsiders) if max([0, *outsiders.values()]) > least else "")
    elif logging_is_costly:
        return  # A busy logger wakes threads, and the wait for them is no second fault.
    elif top(rivals) == OWN_THREADS and fault.rise and window.user_threads:
        culprit = Part("thread", top(window.user_threads))
    elif is_heavy:
        culprit = Part("own_threads" if top(rivals) == OWN_THREADS else "own_workers")
    else:
        return
    yield dataclasses.replace(fault, culprit=culprit)
