"""`compare`: whether a change cured what was wrong."""

from __future__ import annotations

from ..model.results import Change, RunResult

#: A second run with less than this share of the first one's updates may end before its fault shows.
_MIN_UPDATES_SHARE = 0.5


def compare_runs(before: RunResult, after: RunResult) -> Change:
    outcome, old, new = _outcome(before, after), before.pace, after.pace
    if not old or not new:
        return Change(before, after, outcome, speed_up=None, may_be_hidden=False)
    may_be_hidden = outcome == "fixed" and new.updates < _MIN_UPDATES_SHARE * old.updates
    speed_up = old.late_step_seconds / new.late_step_seconds
    return Change(before, after, outcome, speed_up, may_be_hidden)


def _outcome(before: RunResult, after: RunResult) -> str:
    if after.verdict == "too_short":
        return "cannot tell"
    if after.verdict == "healthy":
        return "fixed" if before.findings else "healthy"
    if before.findings:
        return "not fixed"
    return "worse" if before.verdict == "healthy" else "not healthy"
