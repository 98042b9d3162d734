"""Judges work that does not grow. Most is the program's purpose, but some is plainly avoidable."""

from __future__ import annotations

from collections.abc import Iterator

from ..model import Timeline
from . import policy
from .accounting import heaviest, lines_of, only, part_at, scaled
from .conclusions import Fault, IdleCores, RecurringWork, Remark, Stretch
from .costs import is_costly
from .series import LEAST_CYCLES, calm_pace


def avoidable_work(timeline: Timeline, whole: Stretch) -> Iterator[Fault]:
    """A process that is started at each step, or work that is done only to log its result."""
    sample = whole.sample
    # A line that reads a value from an accelerator waits there for all the work before it.
    has_accelerator = any(reading.cuda_bytes for reading in timeline.readings)
    in_stalls = scaled(sample.stall_sites, sample.stall_seconds)
    starts, log_values = {}, {}
    for site, seconds in lines_of(only(whole.parts, "code")).items():
        if site.kind == "subprocess":
            starts[part_at(site)] = seconds
        elif site.for_log and not site.waits and not has_accelerator:
            log_values[part_at(site)] = seconds - in_stalls.get(site, 0)
    for parts in (starts, log_values):
        part, seconds = heaviest(parts)
        share = seconds / sample.seconds
        if part.site is None or not is_costly(share, share, sample):
            continue
        cause = "logging" if part.site.for_log else "other"
        if parts is starts:
            yield Fault("overhead", cause, part, timeline, whole, share, reason="subprocess")
        elif share < 1 - policy.COSTLY_SHARE:  # Beyond that, the value is the training step's own.
            yield Fault("overhead", cause, part, timeline, whole, share, reason="log_value")


def recurring_stalls(timeline: Timeline, whole: Stretch) -> Iterator[Fault | Remark]:
    """Long updates are work, such as evaluation, unless they wait where the others compute."""
    sample = whole.sample
    lost = sample.seconds - sample.steps * calm_pace(sample)
    share = lost / sample.seconds
    # Past the upper bound the long gaps are the updates, and the short ones a burst of log calls.
    if (
        sample.stalls < LEAST_CYCLES
        or not policy.COSTLY_SHARE / 3 < share < 1 - policy.COSTLY_SHARE
    ):
        return
    if sample.seconds - whole.seconds_in(("code", "unseen")) > lost / 2:
        return  # A measured cost accounts for them.
    part, _ = heaviest({part_at(site): seconds for site, seconds in sample.stall_sites.items()})
    site = part.site
    only_stalls_wait = lost / 2 < sample.blocked < 2 * lost and share < policy.BLAMED_SHARE
    if (
        site
        and share >= policy.COSTLY_SHARE
        and (site.kind in ("io", "data") or (site.kind == "code" and only_stalls_wait))
    ):
        yield Fault("stalls", "other", part, timeline, whole, share)
    else:
        yield RecurringWork(sample, site)


def idle_cores(whole: Stretch) -> Iterator[IdleCores]:
    """More cores help only with work on the CPU. A wait for an accelerator leaves them idle too."""
    sample = whole.sample
    if sample.job_cpu is None or sample.cores is None or sample.cores < 2:
        return
    lines = lines_of(whole.parts)
    feeding = sum(t for s, t in lines.items() if {s.kind, s.hint} & {"environment", "data"})
    learning = sum(seconds for site, seconds in lines.items() if site.kind == "learner")
    feeds = feeding >= policy.COSTLY_SHARE * sample.seconds
    computes = (sample.cpu or 0) - learning > sample.seconds / 2
    if sample.job_cpu < 0.6 * sample.cores * sample.seconds and (feeds or computes):
        yield IdleCores(whole, feeding / sample.seconds if feeds else 0)
