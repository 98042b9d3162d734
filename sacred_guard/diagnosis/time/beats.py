"""Whether the heartbeat of an unguarded Sacred run slowed it, judged from update times alone."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from statistics import median

from ...model import BeatHistory, Timeline
from ...model.conclusions.time import Part, TimeFault
from ...model.tables import top
from .. import policy
from .rises import Course
from .series import MIN_CYCLES

#: How far the estimate of a beat's cost may be off, on a machine that is not known.
_SIZE_TOLERANCE = 4
_ON_TIME_SHARE = 2 / 3  # Of the stalls, which must follow the one before by one interval.
_STALL_FACTOR = 1.8  # Over the fastest tenth of the updates.


def heartbeat_fault(timeline: Timeline, history: BeatHistory, course: Course) -> TimeFault | None:
    """Stalls must come one interval apart, last as long as rewriting the files, and grow."""
    updates = history.late_updates
    if len(updates) < MIN_CYCLES * policy.MIN_WINDOWS:
        return None
    fast = sorted(seconds / steps for _, seconds, steps in updates)[len(updates) // 10]
    span = updates[-1][0] - updates[0][0] + updates[0][1]
    estimate, interval = sum(history.rewritten.values()), history.interval
    usual = fast * median(steps for _, _, steps in updates)
    stalls = _stalls(updates, fast, estimate / _SIZE_TOLERANCE / 2, interval)
    if len(stalls) < MIN_CYCLES or usual > interval:
        return None

    # Sacred waits one interval from the end of a beat to the start of the next.
    slack = 0.15 * interval + usual + estimate / 4
    rests = [later[0] - first[1] for first, later in zip(stalls, stalls[1:])]
    on_time = sum(-usual - slack <= rest - interval <= slack for rest in rests) / len(rests)
    lost = sum(excess for _, _, excess in stalls)
    if usual > interval / 4:
        # Updates hardly fit between beats, so stalls run together. Their total must fit instead.
        size = interval * lost / max(span - lost, 1e-9)
        pattern_fits = (
            on_time >= _ON_TIME_SHARE and fast < policy.LARGE_SLOWDOWN * history.early_pace
        )
    else:
        size = median(excess for _, _, excess in stalls)
        pattern_fits = on_time >= _ON_TIME_SHARE
    share, rise = lost / span, course.as_drift(course.series.seconds)
    pair = rise.comparison
    if not (
        pattern_fits
        and share >= policy.COSTLY_SHARE
        and 1 / _SIZE_TOLERANCE <= size / estimate <= _SIZE_TOLERANCE
        and pair.ratio > 1 + share / 3
    ):
        return None
    added = pair.late.window.step_seconds - pair.early.window.step_seconds
    explained = min(1.0, max(0.0, 1 - (fast - history.early_pace) / added))
    return TimeFault(
        "slowdown",
        "logging",
        Part("heartbeat", top(history.rewritten)),
        timeline,
        course.series.whole,
        share,
        dataclasses.replace(rise, ratio=1 / (1 - min(share, 0.99))),
        explained,
        "beat_pattern",
        {"stall_ms": 1000 * size, "estimated_beat_ms": 1000 * estimate},
    )


def _stalls(
    updates: Sequence[tuple[float, float, float]], fast: float, least: float, interval: float
) -> list[tuple[float, float, float]]:
    """Runs of slow updates, as their start, their end and the time that they lost."""
    stalls: list[tuple[float, float, float]] = []
    for end, seconds, steps in updates:
        if seconds > _STALL_FACTOR * fast * steps:
            start, excess = end - seconds, seconds - fast * steps
            # Where updates hardly fit between beats, one fast update already parts two stalls.
            usual = fast * steps
            within = min(interval / 10, 2 * usual) if usual < interval / 4 else 0
            if stalls and start - stalls[-1][1] <= within + 1e-9:
                start, _, earlier = stalls.pop()
                excess += earlier
            stalls.append((start, end, excess))
    return [stall for stall in stalls if stall[2] >= least]
