"""Reads the logs of a job that is still writing them, and adds what was seen from outside."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path

from ..model import Timeline
from ..readers.discovery import timeline_from
from ..readers.sacred_run import MARKERS
from . import notes

#: How long to try for a file that is caught half rewritten.
_RETRY_SECONDS = 10.0
#: With fewer updates than this, a log is taken only if no other has more.
_ENOUGH_UPDATES = 20
_LATE_SAMPLES = 50


def joined(seen: Timeline, choices: Sequence[Sequence[Path]]) -> Timeline:
    """`choices` are sets of logs, the surest first. All is put on the clock of the one taken."""
    paths: Sequence[Path] = ()
    past = Timeline("attach", ())
    for choice in choices:
        if _updates(past) < _ENOUGH_UPDATES:
            found = _read_whole(choice)
            if found and _updates(found) > _updates(past):
                paths, past = choice, found
    remarks = [*seen.notes, notes.history(paths, past.source), *past.notes]
    if not past.samples:
        return dataclasses.replace(seen, notes=remarks)

    # The log was read after the watch, so the watch ended no sooner than the log does.
    shift = max(0.0, past.samples[-1].end - sum(window.seconds for window in seen.observed))
    if past.started and seen.started:
        shift = max(shift, seen.started - past.started)
    late = past.samples[-_LATE_SAMPLES:]
    rate = sum(sample.updates for sample in late) / sum(sample.seconds for sample in late)

    def updates_at(moment: float) -> float:
        return _updates(past) + rate * (moment - past.samples[-1].end)

    return dataclasses.replace(
        past,
        observed=[dataclasses.replace(each, end=each.end + shift) for each in seen.observed],
        readings=[
            dataclasses.replace(each, at=each.at + shift, updates=updates_at(each.at + shift))
            for each in seen.readings
        ],
        machine_wide=False,
        sources=seen.sources,
        notes=remarks,
        finished=True,  # Nothing will be added to this record, whatever the job goes on to do.
    )


def _read_whole(paths: Sequence[Path]) -> Timeline | None:
    """Sacred empties metrics.json at each beat, and a slow run spends much of its time there."""
    deadline = time.monotonic() + _RETRY_SECONDS
    is_rewritten = any(path.name in MARKERS or (path / "run.json").exists() for path in paths)
    while True:
        timeline = timeline_from(paths)
        is_cut = not timeline or any(note.kind == "truncated" for note in timeline.notes)
        if not (is_cut and is_rewritten) or time.monotonic() > deadline:
            return timeline
        time.sleep(0.05)


def _updates(timeline: Timeline) -> float:
    return sum(sample.updates for sample in timeline.samples)
