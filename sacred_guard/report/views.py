"""What the terminal and the page both show."""

from __future__ import annotations

import re

from ..diagnosis.series import blocks_of
from ..model import Pace, RunReport, Sample
from ..model.trends import Track

MEANINGS = {
    "healthy": "nothing worth acting on",
    "logging": "logging is the main cause",
    "other": "the main cause is not logging",
    "unexplained": "there is a problem, and this data cannot tell its cause",
    "too_short": "too little data to judge",
}
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Names come from the run, and must not steer a terminal or reorder a line."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def update_times(pace: Pace, points: int) -> list[tuple[Sample, float]]:
    """Blocks of the run, each with the milliseconds that a late update's steps took in it."""
    blocks = blocks_of(pace.series, points)
    late = blocks[-max(1, len(blocks) // 4) :]
    steps = sum(block.steps for block in late) / sum(block.updates for block in late)
    return [(block, 1000 * block.step_seconds * steps) for block in blocks]


def parts(pace: Pace) -> list[tuple[str, float, float]]:
    """Where the time went, early and late, largest first. Empty if nothing was measured."""
    rows = [
        (name, pace.early_parts.get(name, 0), pace.late_parts.get(name, 0))
        for name in {*pace.early_parts, *pace.late_parts}
    ]
    rows = [row for row in rows if max(row[1:]) >= 0.005 * max(pace.early_ms, pace.late_ms)]
    measured = any(name != "not measured" for name, _, _ in rows)
    return sorted(rows, key=lambda row: (-row[2], row[0])) if measured else []


def shortened(text: object, length: int) -> str:
    whole = str(text)
    return whole if len(whole) <= length else f"{whole[: length - 3]}..."


def job_memory(run: RunReport) -> Track | None:
    return next((each for each in run.tracks if (each.kind, each.unit) == ("job", "bytes")), None)
