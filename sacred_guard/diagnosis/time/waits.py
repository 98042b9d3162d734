"""Follows a wait into the thread or the process that is being waited for."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from ...model import Cause, Timeline, Window
from ...model.conclusions.time import LOGGING, OWN_WORK, Part, Stretch, TimeFault, only
from ...model.tables import summed
from .. import policy
from .accounting import account, awaited, heaviest


def only_waits(fault: TimeFault) -> bool:
    """Whether another process may be the cause. A rank also waits inside its backward pass."""
    part = fault.culprit
    if part.kind != "code" or part.site is None:
        return False
    is_blocked = fault.rise is not None and fault.is_waiting
    return part.is_a_wait or (part.site.kind == "learner" and is_blocked)


def followed_into_threads(fault: TimeFault) -> TimeFault:
    """The fault with another thread's line as its culprit, if that line holds the added wait."""
    if fault.rise is None or not (fault.culprit.is_a_wait or fault.culprit.kind == "thread"):
        return fault
    pair = fault.rise.comparison
    early, late = map(awaited, pair.stretches)
    gains = {part: pair.gain(early.get(part, 0), late.get(part, 0)) for part in {**early, **late}}
    part, gain = heaviest(gains)
    _, next_gain = heaviest({p: t for p, t in gains.items() if p.function != part.function})
    holds_the_rise = gain >= policy.BLAMED_SHARE * pair.gain_in((*OWN_WORK, "thread")) > 0
    if not holds_the_rise or gain < policy.AWAITED_LEAD * next_gain:
        return fault
    cause: Cause = "logging" if part.kind in LOGGING else "other"
    return dataclasses.replace(fault, cause=cause, culprit=part, reason="awaited")


def followed_into_workers(fault: TimeFault, workers: Sequence[Timeline]) -> TimeFault:
    """The fault with a worker's line as its culprit, if that line holds the added wait."""
    if fault.rise is None or not fault.culprit.is_a_wait or fault.reason == "in_proportion":
        return fault
    pair = fault.rise.comparison
    gains, computed = [], 0.0
    for worker in workers:
        early, late = (_work_during(stretch, worker) for stretch in pair.stretches)
        gains.append({p: pair.gain(early.get(p, 0), late.get(p, 0)) for p in {**early, **late}})
        computed += pair.gain(*(_cpu_during(stretch, worker) for stretch in pair.stretches))
    part, sampled = heaviest(summed(entry for table in gains for entry in table.items()))
    # CPU time is exact where stack samples are few, but misses a worker that itself waits longer.
    if sampled <= 0 or max(sampled, computed) < policy.BLAMED_SHARE * pair.gain_in(OWN_WORK):
        return fault
    each = [part.total_in(table) for table in gains]
    worst = workers[each.index(max(each))]
    like = [gain for gain, worker in zip(each, workers) if worker.role == worst.role]
    return dataclasses.replace(
        fault,
        cause="logging" if part.kind in LOGGING else "other",
        culprit=part,
        timeline=worst,
        workers=(sum(gain > policy.LIKE_WORKER_SHARE * max(each) for gain in like), len(like)),
    )


def _during(stretch: Stretch, worker: Timeline) -> list[tuple[Window, float]]:
    """A worker's windows, weighted so that they fill a stretch. Its last may not have come yet."""
    overlaps = [
        (window, min(window.end, stretch.end) - max(window.start, stretch.start))
        for window in worker.windows
    ]
    covered = sum(max(0.0, overlap) for _, overlap in overlaps) / stretch.window.seconds
    return [(s, overlap / s.seconds / covered) for s, overlap in overlaps if overlap > 0]


def _cpu_during(stretch: Stretch, worker: Timeline) -> float:
    return sum(share * (window.cpu or 0) for window, share in _during(stretch, worker))


def _work_during(stretch: Stretch, worker: Timeline) -> dict[Part, float]:
    return summed(
        (part, share * seconds)
        for window, share in _during(stretch, worker)
        for part, seconds in only(account(window), "code", "log_call", "collection").items()
        if not (part.site and part.site.waits)
    )


def stragglers(ranks: Sequence[tuple[Timeline, Stretch]]) -> Iterator[TimeFault]:
    """Find each rank that steadily does work which the others do not, while they wait for it."""
    for timeline, whole in ranks if len(ranks) > 1 else ():
        others = [other for _, other in ranks if other is not whole]
        extra = {
            part: seconds / whole.window.seconds
            - max(other.parts.get(part, 0) / other.window.seconds for other in others)
            for part, seconds in only(whole.parts, "code").items()
            if part.site and part.site.kind != "learner" and not part.is_a_wait
        }
        part, share = heaviest(extra)
        figures = {"others_wait": min(each.window.blocked / each.window.seconds for each in others)}
        if min(share, *figures.values()) >= policy.COSTLY_SHARE:
            fault = TimeFault("overhead", "other", part, timeline, whole, share)
            yield dataclasses.replace(fault, reason="straggler", figures=figures)
