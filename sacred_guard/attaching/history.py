"""Reads the logs of a job that is still writing them, and adds what was seen from outside."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..model import Timeline
from ..model.errors import InputError
from ..readers.discovery.paths import find_runs
from ..readers.discovery.runs import RunFiles
from ..readers.formats import Scope
from ..readers.timing.timelines import fullest, has_enough, update_count
from . import notes, silence

#: How long to try for a file that is caught half rewritten.
_RETRY_SECONDS = 10.0
#: TensorBoard's writers save every two minutes, so a live log can be a little older than that.
_FLUSH_SECONDS = 150.0
_LATEST_IN_A_STORE = 32
_LATE_WINDOWS = 50


def runs_named(log: Path) -> Sequence[RunFiles]:
    try:
        return find_runs(str(log)).runs
    except InputError as error:
        raise InputError(f"{log}: {error}") from None


def runs_in(paths: Sequence[Path]) -> list[RunFiles]:
    """Find the runs in these files, without the files that other jobs left in their folders."""
    runs: dict[tuple[Path, ...], RunFiles] = {}
    for path in paths:
        with contextlib.suppress(InputError, OSError):  # Most files are not logs.
            for run in _if_only_one(find_runs(str(path)).runs):
                if (own := _narrowed(run, set(paths))).paths:
                    runs[tuple(own.paths)] = own
    return list(runs.values())


def _if_only_one(runs: Sequence[RunFiles]) -> Sequence[RunFiles]:
    """Keep a store's run only if no other is live, since a store does not name its writers."""
    if len(runs) > 1:
        runs = [run for run in runs[-_LATEST_IN_A_STORE:] if _is_live(run.read()[0])]
    return runs if len(runs) == 1 else ()


def _is_live(timeline: Timeline) -> bool:
    if timeline.finished or not (timeline.started and timeline.windows):
        return False
    return time.time() - (timeline.started + timeline.windows[-1].end) < _FLUSH_SECONDS


def _narrowed(run: RunFiles, own: set[Path]) -> RunFiles:
    logs = []
    for log in run.logs:
        is_whole = log.format.scope is Scope.TREE  # Such as Sacred's folder, which holds one run.
        if paths := [path for path in log.paths if is_whole or path in own]:
            logs.append(log._replace(paths=paths))
    journals, beside = (
        [path for path in some if path in own] for some in (run.journals, run.beside)
    )
    return dataclasses.replace(run, logs=logs, journals=journals, beside=beside)


def joined(seen: Timeline, choices: Iterable[Sequence[RunFiles]]) -> Timeline:
    """Add to what was seen the first history that has enough updates. The surest come first."""
    histories: list[tuple[str, Timeline]] = []
    for runs in choices:
        if not any(has_enough(timeline) for _, timeline in histories):
            histories += [(run.path, t) for run in _current(runs) if (t := _read_whole(run))]
    if not histories:
        return dataclasses.replace(seen, notes=[*seen.notes, notes.NO_HISTORY])
    past = fullest([timeline for _, timeline in histories])
    path = next(path for path, timeline in histories if timeline is past)
    remarks = [*seen.notes, notes.history(path, past.source), *past.notes]
    return dataclasses.replace(_on_one_clock(past, seen), notes=remarks)


def _current(runs: Sequence[RunFiles]) -> list[RunFiles]:
    """Choose one run of each format, the most detailed first.

    The process may have written earlier trials, and side logs such as that of its validation. So of
    those that it still writes, the largest is taken.
    """
    by_format: dict[object, list[RunFiles]] = {}
    for run in runs:
        formats = (log.format for log in run.logs if log.format.scope is not Scope.FILE)
        by_format.setdefault(next(formats, run), []).append(run)
    chosen = []
    for alike in by_format.values():
        latest = max(alike, key=_last_written)
        since = _last_written(latest) - (0 if latest.owns_tree else _FLUSH_SECONDS)
        still_written = [run for run in alike if _last_written(run) >= since]
        chosen.append(max(still_written, key=_size, default=latest))
    return sorted(chosen, key=lambda run: -run.detail)


def _size(run: RunFiles) -> int:
    with contextlib.suppress(OSError):
        return sum(path.stat().st_size for path in run.paths)
    return 0


def _last_written(run: RunFiles) -> float:
    with contextlib.suppress(OSError):
        return max(path.stat().st_mtime for path in run.paths)
    return 0


def _read_whole(run: RunFiles) -> Timeline | None:
    """Read a run, again if need be: Sacred empties metrics.json while it rewrites it."""
    deadline, timeline = time.monotonic() + _RETRY_SECONDS, None
    while time.monotonic() < deadline:
        timeline = None
        with contextlib.suppress(InputError, OSError):
            timeline = run.read()[0]
        if timeline and not any(note.kind == "truncated" for note in timeline.notes):
            break
        if not run.owns_tree or time.time() - _last_written(run) > _RETRY_SECONDS:
            break  # Nobody is rewriting it, so it will not get better.
        time.sleep(0.1)
    return timeline if timeline and timeline.windows else None


def _on_one_clock(past: Timeline, seen: Timeline) -> Timeline:
    # The log was read after the watch, so the watch ended no sooner than the log does.
    shift = max(0.0, past.windows[-1].end - sum(window.seconds for window in seen.observed))
    if past.started and seen.started:
        shift = max(shift, seen.started - past.started)
    late = past.windows[-_LATE_WINDOWS:]
    rate = sum(window.updates for window in late) / sum(window.seconds for window in late)
    updates_at_start = update_count(past) + rate * (shift - past.windows[-1].end)
    return dataclasses.replace(
        past,
        observed=[dataclasses.replace(each, end=each.end + shift) for each in seen.observed],
        snapshots=[
            dataclasses.replace(each, at=each.at + shift, updates=updates_at_start + rate * each.at)
            for each in seen.snapshots
        ],
        machine_wide=False,
        silence=past.silence
        if past.process
        else seen.silence and silence.joined(seen.silence, shift, past.windows),
        state=seen.state,
        library_use=seen.library_use,
        sources={**past.sources, **seen.sources},
        finished=True,  # Nothing will be added to this record, whatever the job goes on to do.
    )
