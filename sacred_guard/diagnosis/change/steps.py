"""Chooses the part of each run that stands for its speed."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...model import Finding, Timeline, Window
from ...model.conclusions.time import Stretch
from ...model.results import Pace, RunResult
from .. import policy
from ..time.accounting import stretch_of


@dataclass(frozen=True)
class ComparedRun:
    """The windows of one run that are compared, and the processes that they are of."""

    windows: Sequence[Window]
    whole: Stretch
    timeline: Timeline
    workers: Sequence[Timeline]

    def windows_of(self, worker: Timeline) -> list[Window]:
        start, end = self.whole.start, self.whole.end
        return [each for each in worker.windows if start <= each.end - each.seconds / 2 <= end]


def is_degrading(finding: Finding) -> bool:
    """Whether a problem gets worse. Stalls that grow have an early pace, and steady ones none."""
    return (
        "early_ms" in finding.evidence
        if finding.symptom == "stalls"
        else finding.symptom != "overhead"
    )


def count_alike(before: Pace, after: Pace) -> bool:
    """Whether a step is the same thing in both runs.

    It is if one name counts them, even with a larger batch. Under two names, it is if an update
    has as many steps, as when a metric was renamed.
    """
    names = [pace.series[-1].axis or pace.counted.partition(",")[0] for pace in (before, after)]
    sizes = [sum(each.steps for each in pace.series) / pace.updates for pace in (before, after)]
    return names[0] == names[1] or math.isclose(*sizes, rel_tol=policy.LIKE_STEPS_SHARE)


def compared_runs(before: RunResult, after: RunResult) -> tuple[ComparedRun, ComparedRun] | None:
    """The settled part of each run, or the late part of one that slowed down.

    If one run ended before the other had settled, the same steps are taken from both.
    """
    if not (before.pace and after.pace and before.timeline and after.timeline):
        return None
    if not count_alike(before.pace, after.pace):
        return None
    old, new = _span(before, before.pace), _span(after, after.pace)
    if not (_has_slowed(before) or _has_slowed(after)) and max(old[0], new[0]) >= min(
        old[1], new[1]
    ):
        old = new = min(old, new)
    return (
        _cut(before.pace, old, before.timeline, before.workers),
        _cut(after.pace, new, after.timeline, after.workers),
    )


def steps_until(pace: Pace, moment: float) -> float:
    """The steps of the windows that are more than half over at a time on their own clock."""
    return sum(each.steps for each in pace.series if each.end - each.seconds / 2 <= moment)


def _has_slowed(run: RunResult) -> bool:
    return any(
        each.symptom in ("slowdown", "stalls") and is_degrading(each) for each in run.own_findings
    )


def _span(run: RunResult, pace: Pace) -> tuple[float, float]:
    start, end = pace.late if _has_slowed(run) else (pace.early[0], math.inf)
    return steps_until(pace, start), steps_until(pace, end)


def _cut(
    pace: Pace, span: tuple[float, float], timeline: Timeline, workers: Sequence[Timeline]
) -> ComparedRun:
    totals = itertools.accumulate(each.steps for each in pace.series)
    windows = [
        window
        for window, total in zip(pace.series, totals)
        if total > span[0] and total - window.steps < span[1]
    ] or list(pace.series)
    return ComparedRun(windows, stretch_of(windows), timeline, workers)
