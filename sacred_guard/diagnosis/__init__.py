"""Pure functions from what was recorded to a verdict."""

from __future__ import annotations

from collections.abc import Sequence

from ..model import RunReport, Timeline
from .job import combine
from .process import diagnose_process


def diagnose(path: str, timelines: Sequence[Timeline]) -> RunReport:
    """Judge one run, which has a timeline for each of its processes."""
    reports = [diagnose_process(path, timeline) for timeline in timelines]
    return reports[0] if len(reports) == 1 else combine(reports)
