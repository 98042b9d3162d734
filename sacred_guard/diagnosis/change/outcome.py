"""The outcome of a comparison, with all that explains it."""

from __future__ import annotations

import math

from ...model.changes import Breakdown, Change, ChangeOutcome, SpeedChange
from ...model.results import RunResult
from .. import policy
from .breakdown import breakdown
from .differences import differences
from .speed import speed_change
from .steps import compared_runs, count_alike, is_degrading, steps_until


def judge_change(
    before: RunResult, after: RunResult, tolerance: float, memory_tolerance: float | None
) -> Change:
    speed, parts = None, Breakdown()
    if runs := compared_runs(before, after):
        speed, steps = speed_change(*runs, tolerance)
        parts = breakdown(*runs, steps, math.log(speed.most / speed.least) / 2)
    ratio = after.peak_bytes / before.peak_bytes if before.peak_bytes and after.peak_bytes else None
    is_larger = memory_tolerance is not None and (ratio or 0) > 1 + memory_tolerance
    onset = _unreached_onset(before, after)
    outcome: ChangeOutcome = "cannot tell"
    if after.verdict != "too_short" and onset is None:
        outcome = _outcome(before, after, speed, tolerance, is_larger=is_larger)
    old, new = before.pace, after.pace
    is_shorter = bool(old and new and new.updates < policy.MIN_RERUN_SHARE * old.updates)
    timelines = before.timeline and after.timeline and (before.timeline, after.timeline)
    return Change(
        before,
        after,
        outcome,
        tolerance,
        speed,
        parts,
        tuple(differences(*timelines)) if timelines else (),
        ratio,
        onset,
        may_be_hidden=outcome == "fixed" and is_shorter,
    )


def _outcome(
    before: RunResult,
    after: RunResult,
    speed: SpeedChange | None,
    tolerance: float,
    *,
    is_larger: bool,
) -> ChangeOutcome:
    """Apply the table of docs/reports.md. A busy or slow machine is not held against a run."""
    old, new = before.own_findings, after.own_findings
    sick: ChangeOutcome = "not healthy" if before.verdict == "too_short" else "worse"
    sick = "not fixed" if old else sick
    if any(map(is_degrading, new)):
        return sick
    if speed and speed.exceeds(tolerance) and speed.speed_up < 1:
        return "slower"
    if is_larger:
        return "larger"
    if (old and not new) or (before.findings and not after.findings):
        return "fixed"
    if speed and speed.exceeds(tolerance):
        return "faster"
    return sick if new else "healthy"


def _unreached_onset(before: RunResult, after: RunResult) -> float | None:
    """When a problem of the first run began, if the second run ended before that point.

    A problem may come with the time or with the steps, so the second run must have passed both.
    One that made all the steps of the first has gone far enough, however quickly it did so.
    """
    onset = max((each.evidence.get("onset_s") or 0 for each in before.own_findings), default=0)
    old, new = before.pace, after.pace
    if not (onset and old and new):
        return None
    has_passed = new.series[-1].end - new.origin >= onset
    if count_alike(old, new):
        steps = steps_until(new, math.inf)
        has_passed = has_passed and steps >= steps_until(old, old.origin + onset)
        has_passed = has_passed or steps >= (1 - policy.LIKE_STEPS_SHARE) * steps_until(
            old, math.inf
        )
    return None if has_passed else onset
