"""The one way from timelines to a report, for `check`, `attach`, `watch` and live warnings."""

from __future__ import annotations

from collections.abc import Sequence

from ..diagnosis.job import diagnose
from ..model import Timeline
from ..readers.liveness import with_liveness
from ..report.wording.runs import run_result
from .reports import RunReport


def judge(path: str, timelines: Sequence[Timeline], horizon: float | None = None) -> RunReport:
    """Judge one run, which has a timeline for each process and is meant to last `horizon` s."""
    timelines = list(map(with_liveness, timelines))
    return RunReport(**vars(run_result(path, timelines, diagnose(timelines, horizon))))
