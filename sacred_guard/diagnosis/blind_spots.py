"""Whether what was not measured could hide a fault that the rest of the record hints at."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..model import Timeline
from ..model.conclusions.growth import Growth
from ..model.conclusions.job import JudgedProcess
from ..model.conclusions.time import RecurringWork, Shift
from ..model.recorded.blind_spots import BlindSpot
from . import policy


def judge_blind_spots(
    timelines: Sequence[Timeline], main: JudgedProcess, growth: Growth
) -> dict[BlindSpot, bool]:
    """Each blind spot of a run, and whether it could hide a fault."""
    spots: dict[BlindSpot, bool] = {}
    for timeline in timelines:
        for spot in timeline.blind_spots:
            spots[spot] = spots.get(spot, False) or _could_hide(spot, timeline, main, growth)
    return spots


def _could_hide(spot: BlindSpot, timeline: Timeline, main: JudgedProcess, growth: Growth) -> bool:
    timed = sum(window.seconds for window in timeline.windows)
    last_read = timeline.snapshots[-1].at if timeline.snapshots else 0
    if spot in ("updates", "log_calls"):  # Log calls are what counts most updates.
        return timed < policy.MAJORITY * last_read
    if spot == "memory":
        return growth.ruled_out is None or last_read < policy.MAJORITY * timed
    if spot in ("holders", "heap"):
        return _may_leak(timeline, growth)
    if spot == "stacks":
        return _took_a_rise_for_work(main)
    return False


def _may_leak(timeline: Timeline, growth: Growth) -> bool:
    """Whether memory keeps rising with no known bound, at a rate that would matter in a leak."""
    snapshots = timeline.snapshots
    if len(snapshots) < policy.MIN_SNAPSHOTS:
        return False
    if any(like.source.is_bounded and like.is_notable for like in growth.harmless):
        return False
    parts = np.array_split([each.job_bytes for each in snapshots], policy.GROWTH_PARTS)
    gains = np.diff([part.min() for part in parts])
    span = snapshots[-1].at - snapshots[0].at
    times_as_long = min(policy.MAX_PROJECTION, policy.USUAL_HORIZON_SECONDS / max(span, 1))
    left = snapshots[-1].free_bytes or policy.USUAL_FREE_BYTES
    projected = gains.min() * policy.GROWTH_PARTS * times_as_long
    return bool(projected > policy.FAULT_SHARE * left)


def _took_a_rise_for_work(main: JudgedProcess) -> bool:
    """Whether an early rise, or stalls, passed for work with no stacks to show what it was."""
    for remark in main.remarks:
        if isinstance(remark, Shift) and remark.kind == "settling":
            fewest = min(each.window.stack_samples for each in remark.comparison.stretches)
            if fewest < policy.MIN_STACK_SAMPLES:
                return True
        elif isinstance(remark, RecurringWork) and not (remark.cycles or remark.site):
            return True
    return False
