"""Judges how a run ended, how high its memory went, and whether growth was what ended it."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from ..model import Cause, Holder, MemorySnapshot, Timeline
from ..model.conclusions.ending import Burst, FatalGrowth, JudgedEnding
from ..model.conclusions.growth import Growth, GrowthFault, MemoryUsage
from ..model.conclusions.job import Diagnosis
from ..model.recorded.endings import EndingKind, kind_of_code
from ..model.recorded.memory import Pool
from ..model.recorded.places import Frame
from . import policy

#: Among ranks, the first of these is the likeliest cause of the others' ends. A launcher ends the
#: rest with SIGTERM, and a death whose signal is unknown may be one of those.
_CAUSES_FIRST = ("running", "out_of_memory", "killed", "failed", "interrupted", "", "finished")
_SIGKILL = 9
#: SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE and SIGSEGV.
_CRASHES = (4, 5, 6, 7, 8, 11)


def with_ending(diagnosis: Diagnosis, timelines: Sequence[Timeline]) -> Diagnosis:
    """Add the ending and the peak. Only a death for memory changes the verdict."""
    leads = [each for each in timelines if not each.role] or timelines[:1]
    ending = min(filter(None, map(_ending_of, leads)), key=_cause_first, default=None)
    peak_bytes = _peak_bytes(diagnosis.growth, leads)
    diagnosis = dataclasses.replace(diagnosis, ending=ending, peak_bytes=peak_bytes)
    if ending is None or ending.kind in ("running", "finished"):
        return diagnosis
    diagnosis = _without_forecasts(diagnosis)
    fault = _fatal_growth(ending)
    if fault is None:
        return diagnosis
    if known := _known_fault(fault, diagnosis.growth):
        findings = [known, *(each for each in diagnosis.findings if each is not known)]
        return dataclasses.replace(diagnosis, verdict=known.cause, findings=findings)
    ending = dataclasses.replace(ending, fault=fault)
    growth = diagnosis.growth
    usages = [_with_burst(usage, fault.burst, ending.timeline) for usage in growth.usages]
    growth = dataclasses.replace(growth, usages=usages)
    return dataclasses.replace(diagnosis, verdict=fault.cause, ending=ending, growth=growth)


def kind_of(timeline: Timeline) -> EndingKind | None:
    """How one process ended. Its own word counts for more than what was seen from outside."""
    state, death = timeline.state, timeline.death
    if state and not (state.awaits_code and death and death.code is not None):
        return state.kind
    if death is None or (timeline.finished and state is None):
        return None
    if death.code in (None, -_SIGKILL):
        return "out_of_memory" if death.for_memory else "killed"
    kind = kind_of_code(death.code or 0)
    is_other_signal = kind == "failed" and (death.code or 0) < 0
    return "killed" if is_other_signal and -(death.code or 0) not in _CRASHES else kind


def _ending_of(timeline: Timeline) -> JudgedEnding | None:
    if (kind := kind_of(timeline)) is None:
        return None
    state = timeline.state
    death = timeline.death if state is None or state.awaits_code else None
    steps = [each.step for each in _readings(timeline) if each.step is not None]
    step = state.step if state and state.step is not None else steps[-1] if steps else None
    place = state.place if state else _last_seen_in(timeline)
    return JudgedEnding(kind, timeline, state, death, step, place, is_place_exact=bool(state))


def _cause_first(ending: JudgedEnding) -> tuple[int, float]:
    is_vague = ending.kind == "killed" and not (ending.death and ending.death.code)
    timeline = ending.timeline
    last_update = (timeline.started or 0) + (timeline.windows[-1].end if timeline.windows else 0)
    ended = ending.state.ended if ending.state and ending.state.ended else last_update
    return _CAUSES_FIRST.index("" if is_vague else ending.kind), ended


def _last_seen_in(timeline: Timeline) -> Frame | None:
    window = timeline.windows[-1] if timeline.windows else None
    if timeline.peaks and (window is None or timeline.peaks[-1].at >= window.end):
        return timeline.peaks[-1].place
    if window and window.sites:
        site = max(window.sites, key=window.sites.__getitem__)
        return site.frame
    return None


def _readings(timeline: Timeline) -> list[MemorySnapshot]:
    """The snapshots and peaks of the timeline's own trial, in order, and one for each moment."""
    by_time = {each.at: each for each in (*timeline.snapshots, *timeline.peaks) if each.at >= 0}
    return [by_time[at] for at in sorted(by_time)]


def _size(snapshot: MemorySnapshot, pool: Pool = "memory") -> float:
    if pool == "cuda":
        return snapshot.cuda_bytes or 0
    children = (group.rss_bytes - (group.inherited_bytes or 0) for group in snapshot.children)
    return snapshot.rss_bytes + sum(children)


def _peak_bytes(growth: Growth, leads: Sequence[Timeline]) -> float | None:
    """The top of the job's curve, and what each process took beyond its own snapshots."""
    if leads[0].machine_wide:
        return None
    peak = max((size for usage in growth.usages[:1] for _, size in usage.points), default=0)
    for timeline in leads:
        marks = [each.peak_bytes for each in (*timeline.peaks, timeline.state) if each]
        highest = max([*map(_size, _readings(timeline)), *filter(None, marks)], default=0)
        charted = max((_size(each) for each in timeline.snapshots if each.at >= 0), default=0)
        peak = max(peak + max(0, highest - charted), highest)
    return peak or None


def _without_forecasts(diagnosis: Diagnosis) -> Diagnosis:
    growth = diagnosis.growth
    faults = {id(each): dataclasses.replace(each, forecast=None) for each in growth.faults}
    usages = [dataclasses.replace(each, forecast=None) for each in growth.usages]
    return dataclasses.replace(
        diagnosis,
        findings=[faults.get(id(each), each) for each in diagnosis.findings],
        growth=dataclasses.replace(growth, faults=list(faults.values()), usages=usages),
        remaining_s=None,
    )


def _with_burst(usage: MemoryUsage, burst: Burst | None, timeline: Timeline) -> MemoryUsage:
    """Carry the job's curve on to its end, which its ordinary snapshots did not reach."""
    if burst is None or usage.timelines or usage.pool != burst.pool or not usage.points:
        return usage
    until, level = usage.points[-1]
    readings = _readings(timeline)
    joint = min(readings, key=lambda each: abs(each.at - until))
    rest_of_job = max(0, level - _size(joint, burst.pool))
    later = [
        (each.at, rest_of_job + _size(each, burst.pool)) for each in readings if each.at > until
    ]
    rate = burst.gained_bytes / (burst.last.at - burst.before.at)
    return dataclasses.replace(usage, points=[*usage.points, *later], rate=rate)


def _fatal_growth(ending: JudgedEnding) -> FatalGrowth | None:
    if ending.kind not in ("out_of_memory", "killed"):
        return None
    pool = ending.state.pool if ending.state else "memory"
    burst = _final_burst(ending.timeline, pool)
    if ending.kind == "killed" and not (burst and _may_have_killed(burst, ending.timeline)):
        return None
    holder = burst.holder if burst else None
    is_placed = holder or (ending.is_place_exact and ending.place) or (burst and ending.place)
    cause: Cause = "other" if is_placed else "unexplained"
    return FatalGrowth("logging" if holder and holder.logger else cause, pool, burst)


def _may_have_killed(burst: Burst, timeline: Timeline) -> bool:
    """Whether growth is a likely reason for a kill of which the kernel gave no account.

    A scheduler that polls a job's size sets no limit that could be read. But a job may also be
    preempted while it merely starts up, so the holder has to be known, and must not be a bounded
    buffer that training fills.
    """
    if burst.last.free_bytes is not None and burst.last.free_bytes < burst.gained_bytes:
        return True
    is_large = burst.gained_bytes >= policy.KILLING_BURST_SHARE * _size(burst.before)
    readings = _readings(timeline)
    is_highest = _size(burst.last) >= max(map(_size, readings))
    if not (is_large and is_highest and burst.holder):
        return False
    return burst.holder.limit is None or readings[-2].updates == burst.last.updates


def _known_fault(fatal: FatalGrowth, growth: Growth) -> GrowthFault | None:
    """The leak that was found anyway, unless a burst of something else came on top of it."""
    faults = [fault for fault in growth.faults if fault.source.pool == fatal.pool]
    if not (burst := fatal.burst):
        return next(iter(faults), None)
    for fault in faults:
        container, seconds = fault.source.container, burst.last.at - burst.before.at
        is_other = burst.holder and not (container and container.holder.name == burst.holder.name)
        if not is_other and fault.rate * seconds >= policy.MAJORITY * burst.gained_bytes:
            return fault
    return None


def _final_burst(timeline: Timeline, pool: Pool) -> Burst | None:
    """Go back from the last reading for as long as memory rose at about its final rate."""
    readings = _readings(timeline)
    if not timeline.peaks or len(readings) < 2:
        return None
    last = readings[-1]
    recent = [each for each in readings[:-1] if each.at >= last.at - policy.MAX_BURST_SECONDS]

    def gained(since: MemorySnapshot) -> float:
        return _size(last, pool) - _size(since, pool)

    def rate(since: MemorySnapshot) -> float:
        return gained(since) / (last.at - since.at)

    # The reading before the burst can be a long time before it, in a run that is days old.
    earlier = readings[-len(recent) - 2 : -1]
    settled = [each for each in earlier if last.at - each.at >= policy.MIN_BURST_SECONDS]
    before = (settled or earlier)[-1]
    if gained(before) < policy.BURST_STEP_SHARE * _size(last, pool):
        return None
    for reading in reversed(earlier[: earlier.index(before)]):
        step = _size(before, pool) - _size(reading, pool)
        is_as_quick = step >= policy.BURST_RATE_SHARE * rate(before) * (before.at - reading.at)
        if not (is_as_quick or step >= policy.BURST_STEP_SHARE * _size(last, pool)):
            break
        before = reading
    if gained(before) < policy.MIN_BURST_BYTES:
        return None
    during = [each for each in readings if each.at >= before.at]
    return Burst(pool, before, last, gained(before), _holder_of(during, pool))


def _holder_of(readings: Sequence[MemorySnapshot], pool: Pool) -> Holder | None:
    """The holder that gained the most during these readings, if that is most of the rise."""
    sightings: dict[str, list[tuple[MemorySnapshot, Holder]]] = {}
    for reading in readings:
        for holder in filter(lambda each: each.pool == pool, reading.holders):
            sightings.setdefault(holder.name, []).append((reading, holder))
    shares: list[tuple[float, bool, Holder]] = []
    for seen in sightings.values():
        (first_reading, first), (reading, holder) = seen[0], seen[-1]
        if len(seen) == 1:  # It was found because it grew, so it may all be new.
            first_reading, first = readings[0], dataclasses.replace(first, length=0)
        rise = _size(reading, pool) - _size(first_reading, pool)
        if rise > 0:
            share = (holder.length - first.length) * holder.item_bytes / rise
            shares.append((round(min(share, 1), 1), bool(holder.added_at), holder))
    share, _, best = max(shares, key=lambda entry: entry[:2], default=(0, False, None))
    return best if share >= policy.MAJORITY else None
