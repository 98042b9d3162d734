"""Shows a finished result as text, as JSON or as a page. This module holds what all share."""

from __future__ import annotations

import re

from ...model.results import RunResult
from ...model.trends import Track
from ...model.units import amount, duration
from ..wording.phrases import how_much_faster, problem

MEANINGS = {
    "healthy": "nothing worth acting on",
    "logging": "there is a problem, mainly because of logging",
    "other": "there is a problem, and the main cause is not logging",
    "unexplained": "there is a problem, and this data cannot tell its cause",
    "too_short": "too little data to judge",
}
_ENDS = {"failed": " until it failed", "killed": " until it was killed"}
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"  # Controls, and lone surrogates.
)


def printable(text: object) -> str:
    """Escape control characters, so that a run's names cannot steer a terminal or reorder text."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def shortened(text: object, length: int) -> str:
    whole = str(text)
    return whole if len(whole) <= length else f"{whole[: length - 3]}..."


def meaning(run: RunResult) -> str:
    """What a run's verdict means, naming its worst problem if it has one."""
    steady = f"steady{_ENDS.get(run.ending.kind, '') if run.ending else ''}"
    if run.verdict == "healthy" and run.savings:
        return f"{steady}, but it could be {how_much_faster(run.savings[0].speed_up)}"
    if run.verdict == "healthy" and has_died(run):
        return steady
    text = MEANINGS[run.verdict]
    return text.replace("there is a problem", problem(run.findings[0])) if run.findings else text


def has_died(run: RunResult) -> bool:
    """Whether it failed or was killed, which a healthy verdict must not seem to deny."""
    return run.ending is not None and run.ending.kind in _ENDS


def shown_tracks(run: RunResult) -> list[Track]:
    """The tracks that have something to show. A lone process is the whole job over again."""
    tracks = [each for each in run.tracks if any(size for _, size in each.points)]
    is_alone = sum(track.kind == "processes" for track in tracks) == 1
    return [track for track in tracks if not (is_alone and track.kind == "processes")]


def job_memory(run: RunResult) -> Track | None:
    return next((each for each in run.tracks if (each.kind, each.unit) == ("job", "bytes")), None)


def has_slowed(run: RunResult) -> bool:
    return any(finding.symptom in ("slowdown", "stalls") for finding in run.findings)


def facts(run: RunResult) -> list[str]:
    """A few words on each thing that says what was judged."""
    known = [run.path]
    if pace := run.pace:
        steps = sum(window.steps for window in pace.series)
        seconds = sum(window.seconds for window in pace.series)
        known.append(f"{amount(steps, 'steps')} in {duration(seconds)}")
        if pace.counted:
            known.append(f"counted by {pace.counted}")
    if run.timeline and run.timeline.process and run.timeline.process.watch_only:
        known.append("watched only")
    return known
