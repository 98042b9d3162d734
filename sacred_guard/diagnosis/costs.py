"""Judges the costs that are measured directly: logging, collection, threads and contention."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np

from ..model import OWN_THREADS, OWN_WORKERS, Cause, Sample, Symptom, Timeline
from ..model.conclusions import LOGGING, Fault, Kind, Part, Result, StolenTime, Stretch
from . import policy
from .accounting import fills_its_cores, heaviest, only, top
from .rises import Course
from .series import LEAST_CYCLES, Series, cycles_ending_with


def judge_costs(timeline: Timeline, samples: Sequence[Sample], fine: Series) -> Iterator[Result]:
    # A block says little about the cost of heartbeats unless it holds whole intervals.
    cycles = cycles_ending_with(samples, lambda sample: sample.beats > 0)
    by_beat = Series(cycles) if len(cycles) >= LEAST_CYCLES else fine
    whole = fine.whole
    has_costly_beats = whole.seconds_in(("heartbeat",)) > whole.seconds_in(LOGGING) / 2
    logging = _cost(timeline, by_beat if has_costly_beats else fine, whole, LOGGING, "logging")
    collection = _cost(timeline, fine, whole, ("collection",))
    thread = _cost(timeline, fine, whole, ("thread",))
    yield from filter(None, (logging, collection))
    # Steady work on another thread may be the program's purpose, and a thread that works while
    # training waits anyway takes nothing from it.
    if thread and thread.rise and thread.rise.comparison.ratio >= policy.LEAST_SLOWDOWN:
        yield thread
    if waiting := _cost(timeline, fine, whole, ("core_wait",)):
        yield from contention(waiting, logging_is_costly=logging is not None)
    if whole.sample.gpu_rivals:
        share = min(1.0, sum(whole.sample.gpu_rivals.values()) / whole.sample.seconds)
        if share >= policy.COSTLY_SHARE:
            rival = Part("gpu_rival", top(whole.sample.gpu_rivals))
            yield Fault("overhead", "other", rival, timeline, whole, share)


def _cost(
    timeline: Timeline,
    series: Series,
    whole: Stretch,
    kinds: tuple[Kind, ...],
    cause: Cause = "other",
) -> Fault | None:
    """A cost matters because it rose, or because it is large."""
    cost = series.seconds_in(kinds)
    if not cost.sum() > policy.LEAST_LOSS * series.length / 2:
        return None
    # The factor by which it slows the rest does not depend on the machine's speed.
    slowing = -np.log(np.maximum(1 - cost / series.seconds, 0.02))
    rise = Course(series, slowing, may_settle=False).rise(series.seconds)
    if rise:
        pair = rise.comparison
        gain, share = pair.gain_in(kinds), pair.late.seconds_in(kinds) / pair.late.sample.seconds
        # A share also rises when the rest becomes faster.
        if gain > (policy.LEAST_SLOWDOWN - 1) / 2 * pair.early.sample.step_seconds:
            culprit = main_part(only(pair.gains(), *kinds))
            explained = pair.share_of_rise(gain)
            return Fault("slowdown", cause, culprit, timeline, whole, share, rise, explained)
    later_half = series.stretch(
        range(int(np.argmax(series.elapsed > series.length / 2)), len(series))
    )
    return steady_cost(timeline, whole, kinds, cause) or steady_cost(
        timeline, later_half, kinds, cause
    )


def steady_cost(
    timeline: Timeline, stretch: Stretch, kinds: tuple[Kind, ...], cause: Cause
) -> Fault | None:
    sample, parts = stretch.sample, only(stretch.parts, *kinds)
    share = sum(parts.values()) / sample.seconds
    sampled = sum(t for part, t in parts.items() if part.site in sample.sites) / sample.seconds
    if not is_costly(share, sampled, sample):
        return None
    comes_in_stalls = sample.stall_seconds > policy.BLAMED_SHARE * share * sample.seconds
    symptom: Symptom = "stalls" if comes_in_stalls else "overhead"
    return Fault(symptom, cause, main_part(parts), timeline, stretch, share)


def is_costly(share: float, sampled_share: float, sample: Sample) -> bool:
    """The part that is known only from stack samples must be well above its sampling error."""
    error = math.sqrt(max(0.0, sampled_share * (1 - sampled_share)) / max(1, sample.stack_samples))
    surely = share - policy.SURE_DEVIATIONS * error
    return share >= policy.COSTLY_SHARE and surely >= policy.COSTLY_SHARE * 2 / 3


def main_part(parts: Mapping[Part, float]) -> Part:
    """The part to name. One line that logs many tags is named without a tag."""
    calls, beats = only(parts, "log_call"), only(parts, "heartbeat")
    if sum(beats.values()) > sum(parts.values()) / 2:
        return top(beats)
    if sum(calls.values()) > policy.LEAST_LOSS * sum(parts.values()):
        parts = calls  # A logger's threads only write what the calls hand to them.
    part, total = heaviest(parts, _call_of)
    return part if parts.get(part, 0) > total / 2 else part._replace(name=_method_of(part))


def _call_of(part: Part) -> Hashable:
    if part.kind != "log_call":
        return part
    return _method_of(part), part.site and (part.site.file, part.site.line)


def _method_of(part: Part) -> str:
    """A timed call is recorded under a key that has its tag in brackets."""
    return re.sub(r"\(.*\)", "", part.name)


def contention(fault: Fault, *, logging_is_costly: bool) -> Iterator[Result]:
    """Says who had the cores for which training waited."""
    stretch = fault.rise.comparison.late if fault.rise else fault.whole
    sample, waited = stretch.sample, stretch.seconds_in(("core_wait",))
    rivals = dict(sample.rivals or fault.whole.sample.rivals)
    if not rivals and fills_its_cores(sample):
        rivals = {OWN_THREADS: waited}
    if (sample.job_cpu or math.inf) - (sample.cpu or 0) < waited / 2:
        rivals.pop(OWN_THREADS, None)  # They ran too little, so the scans missed the true rival.
    outsiders = {name: t for name, t in rivals.items() if name not in (OWN_THREADS, OWN_WORKERS)}
    # Some waiting is normal with as many workers as cores, and a shared host steals in spells.
    is_heavy = fault.share >= 2 * policy.COSTLY_SHARE
    if waited > 2 * (sample.cpu_wait or 0):
        if not is_heavy and sample.seconds < policy.SETTLING_SECONDS:
            yield StolenTime(fault.share)
            return
        culprit = Part("steal")
    elif (sample.throttled or 0) > waited / 2:
        culprit = Part("quota")
    elif sum(outsiders.values()) >= sum(rivals.values()) / 2:
        culprit = Part("rival", top(outsiders) if outsiders else "")
    elif logging_is_costly:
        return  # A busy logger wakes threads, and the wait for them is no second fault.
    elif top(rivals) == OWN_THREADS and fault.rise and sample.user_threads:
        culprit = Part("thread", top(sample.user_threads))
    elif is_heavy:
        culprit = Part("own_threads" if top(rivals) == OWN_THREADS else "own_workers")
    else:
        return
    yield dataclasses.replace(fault, culprit=culprit)
