"""Judges work that does not grow. Most is the program's purpose, but some is plainly avoidable."""

from __future__ import annotations

from collections.abc import Iterator

from ...model import Cause, Timeline
from ...model.conclusions.time import (
    OWN_WORK,
    Conclusion,
    IdleCores,
    Part,
    Reason,
    RecurringWork,
    Stretch,
    TimeFault,
    lines_of,
    only,
)
from ...model.tables import scaled
from .. import policy
from .accounting import fills_its_cores, heaviest, part_at
from .costs import is_costly


def avoidable_work(timeline: Timeline, whole: Stretch) -> Iterator[TimeFault]:
    """Find a process that is started at each step, or work that is done only to log its result."""
    window, lines = whole.window, lines_of(only(whole.parts, "code"))
    in_stalls = scaled(window.stall_sites, window.stall_seconds)
    starts = {part_at(site): t for site, t in lines.items() if site.kind == "subprocess"}
    log_values = {
        part_at(site): seconds - in_stalls.get(site, 0)
        for site, seconds in lines.items()
        if site.for_log and not site.waits and site.kind != "subprocess"
    }
    suspects: dict[Reason, dict[Part, float]] = {"subprocess": starts}
    if not _may_be_training(timeline, whole, sum(log_values.values()) / window.seconds):
        suspects["log_value"] = log_values
    for reason, parts in suspects.items():
        part, seconds = heaviest(parts)
        share = seconds / window.seconds
        if part.site and is_costly(share, share, window):
            cause: Cause = "logging" if part.site.for_log else "other"
            yield TimeFault("overhead", cause, part, timeline, whole, share, reason=reason)


def _may_be_training(timeline: Timeline, whole: Stretch, share: float) -> bool:
    """Whether the lines of log calls may hold the step itself, as `log(train_step())` does."""
    if any(snapshot.cuda_bytes for snapshot in timeline.snapshots):
        return True  # A line that reads a value from an accelerator waits for all the work before.
    learns = {site.for_log for site in lines_of(whole.parts) if site.kind == "learner"}
    if False in learns:
        return False
    logs_one_value = len({part.name for part in only(whole.parts, "log_call")}) <= 1
    is_most = share > (policy.MAJORITY if logs_one_value else policy.WHOLE_STEP_SHARE)
    return bool(learns) or is_most


def recurring_stalls(timeline: Timeline, whole: Stretch) -> Iterator[Conclusion]:
    """Judge long updates: they are work, such as evaluation, unless they alone wait."""
    window = whole.window
    lost = window.seconds - window.steps * window.calm_pace
    share = lost / window.seconds
    is_told_of = policy.MIN_STALL_SHARE < share < policy.MAX_STALL_SHARE
    if window.stalls < policy.MIN_CYCLES or not is_told_of:
        return
    if window.seconds - whole.seconds_in(OWN_WORK) > policy.MAJORITY * lost:
        return  # A measured cost accounts for them.
    part, _ = heaviest({part_at(site): seconds for site, seconds in window.stall_sites.items()})
    site = part.site
    waits_as_long = min(lost, window.blocked) > policy.MAJORITY * max(lost, window.blocked)
    only_stalls_wait = waits_as_long and share < policy.MAJORITY
    if (
        site
        and share >= policy.COSTLY_SHARE
        and (site.kind in ("io", "data") or (site.kind == "code" and only_stalls_wait))
    ):
        yield TimeFault("stalls", "other", part, timeline, whole, share)
    else:
        yield RecurringWork(window, site)


def idle_cores(whole: Stretch) -> Iterator[IdleCores]:
    """Remark on idle cores, unless the job only waits for an accelerator and could not use them."""
    window = whole.window
    if window.job_cpu is None or window.cores is None or window.cores < 2:
        return
    lines = lines_of(whole.parts)
    feeding = sum(t for s, t in lines.items() if {s.kind, s.hint} & {"environment", "data"})
    learning = sum(t for site, t in lines.items() if site.kind in ("learner", "device"))
    feeds = feeding >= policy.FEEDING_SHARE * window.seconds
    computes = (window.cpu or 0) - learning > policy.MAJORITY * window.seconds
    if not fills_its_cores(window) and (feeds or computes):
        yield IdleCores(whole)
