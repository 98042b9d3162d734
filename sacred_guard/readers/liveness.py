"""Finds out what became of a run whose journal has no last word."""

from __future__ import annotations

import dataclasses
import time

from ..model import Timeline
from ..model.recorded.endings import Death, RunState
from ..system.liveness import is_alive

#: A run on another machine is presumed dead after a silence of this many seconds, and as many
#: again as a few of its longest waits between two snapshots, which grow with its age.
_MIN_SILENCE_SECONDS, _SILENT_SNAPSHOTS = 180.0, 3
_LATEST_SNAPSHOTS = 5


def with_liveness(timeline: Timeline) -> Timeline:
    """Mark a journal as running or as dead, unless it tells that itself or is too old to."""
    process = timeline.process
    if timeline.finished or timeline.death or not (process and process.pid_space):
        return timeline
    alive = is_alive(process)
    if alive or (alive is None and _was_heard_lately(timeline, process.started)):
        return dataclasses.replace(timeline, state=RunState("running"))
    is_known = alive is not None or timeline.snapshots  # Before its first update it is silent.
    death = Death(is_presumed=alive is None) if is_known else None
    return dataclasses.replace(timeline, death=death)


def _was_heard_lately(timeline: Timeline, process_started: float) -> bool:
    times = [each.at for each in timeline.snapshots[-_LATEST_SNAPSHOTS:]]
    spacing = max((later - earlier for earlier, later in zip(times, times[1:])), default=0)
    last = max([*times, *(window.end for window in timeline.windows[-1:])], default=0)
    silence = time.time() - (timeline.started or process_started) - last
    return silence < _MIN_SILENCE_SECONDS + _SILENT_SNAPSHOTS * spacing
