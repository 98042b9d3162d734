"""Shows a finished result as text, as JSON or as a page. This module holds what all share."""

from __future__ import annotations

import re

from ...model.results import RunResult
from ...model.trends import Track
from ...model.units import duration, number

MEANINGS = {
    "healthy": "nothing worth acting on",
    "logging": "logging is the main cause",
    "other": "the main cause is not logging",
    "unexplained": "there is a problem, and this data cannot tell its cause",
    "too_short": "too little data to judge",
}
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"  # Controls, and lone surrogates.
)


def printable(text: object) -> str:
    """Escape control characters, so that a run's names cannot steer a terminal or reorder text."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def shortened(text: object, length: int) -> str:
    whole = str(text)
    return whole if len(whole) <= length else f"{whole[: length - 3]}..."


def job_memory(run: RunResult) -> Track | None:
    return next((each for each in run.tracks if (each.kind, each.unit) == ("job", "bytes")), None)


def has_slowed(run: RunResult) -> bool:
    return any(finding.symptom in ("slowdown", "stalls") for finding in run.findings)


def facts(run: RunResult) -> list[str]:
    """A few words on each thing that says what was judged."""
    known = [run.path]
    if pace := run.pace:
        known.append(f"{number(pace.updates)} updates in {duration(pace.seconds)}")
        if pace.counted:
            known.append(f"counted by {pace.counted}")
    if run.timeline and run.timeline.process and run.timeline.process.watch_only:
        known.append("watched only")
    return known
