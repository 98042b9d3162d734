"""Whether the heartbeat of an unguarded Sacred run slowed it, judged from update times alone."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...model import Timeline
from ...model.conclusions.time import Part, TimeFault
from ...model.tables import top
from .. import policy
from .rises import Course


class _Stall(NamedTuple):
    """Slow updates that met one beat."""

    start: float
    end: float
    lost: float


def heartbeat_fault(timeline: Timeline, course: Course) -> TimeFault | None:
    """Blame the beat if stalls come at its interval, last as long as its rewrites, and grow."""
    history = timeline.beat_history
    if not history or len(history.late_updates) < policy.MIN_CYCLES * policy.MIN_WINDOWS:
        return None
    updates = history.late_updates
    if course.series.blocks[0].end > updates[-1][0]:
        return None  # This stage came after the updates that the history holds.
    paces = sorted(seconds / steps for _, seconds, steps in updates)
    fast = paces[int(policy.FAST_SHARE * len(paces))]
    first_end, first_seconds, _ = updates[0]
    span = updates[-1][0] - first_end + first_seconds
    estimate, interval = sum(history.rewritten.values()), history.interval
    smallest, largest = estimate / policy.BEAT_SIZE_TOLERANCE, estimate * policy.BEAT_SIZE_TOLERANCE
    usual = fast * float(np.median([steps for _, _, steps in updates]))
    stalls = [s for s in _stalls(updates, fast, interval) if s.lost >= policy.MAJORITY * smallest]
    if len(stalls) < policy.MIN_CYCLES or usual > interval:
        return None

    # Sacred waits one interval from the end of a beat to the start of the next.
    slack = policy.INTERVAL_SLACK * interval + usual + policy.BEAT_SLACK * estimate
    rests = [later.start - first.end for first, later in zip(stalls, stalls[1:])]
    on_time = sum(-usual - slack <= rest - interval <= slack for rest in rests) / len(rests)
    losses = [stall.lost for stall in stalls]
    lost, size = sum(losses), float(np.median(losses))
    if usual > policy.CROWDED_SHARE * interval:
        # Stalls run together, so their total must fit, and the other updates must be as they were.
        size = interval * lost / max(span - lost, 1e-9)
        if fast >= policy.LARGE_SLOWDOWN * history.early_pace:
            return None
    share, rise = lost / span, course.as_drift(course.series.seconds)
    pair = rise.comparison
    if not (
        on_time >= policy.ON_TIME_SHARE
        and share >= policy.COSTLY_SHARE
        and smallest <= size <= largest
        and pair.ratio > 1 + policy.BEAT_RISE_SHARE * share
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
    updates: Sequence[tuple[float, float, float]], fast: float, interval: float
) -> list[_Stall]:
    stalls: list[_Stall] = []
    for end, seconds, steps in updates:
        usual = fast * steps
        if seconds <= policy.BEAT_STALL_FACTOR * usual:
            continue
        within = min(policy.SAME_BEAT_SHARE * interval, policy.SAME_BEAT_UPDATES * usual)
        if usual >= policy.CROWDED_SHARE * interval:
            within = 0  # One fast update already parts two stalls.
        start, lost = end - seconds, seconds - usual
        if stalls and start - stalls[-1].end <= within + 1e-9:
            earlier = stalls.pop()
            start, lost = earlier.start, earlier.lost + lost
        stalls.append(_Stall(start, end, lost))
    return stalls
