"""The one way from recordings to a report, for `check`, `attach`, `watch` and live warnings."""

from __future__ import annotations

from collections.abc import Sequence

from ..diagnosis.job import diagnose
from ..model import RunReport, Timeline
from ..report.wording import run_report


def judge(path: str, timelines: Sequence[Timeline], horizon: float | None = None) -> RunReport:
    """Judge one run, which has a timeline for each process and is meant to last `horizon` s."""
    return run_report(path, timelines, diagnose(timelines, horizon))
