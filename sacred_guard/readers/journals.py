"""Reads journals, and sorts those of many processes into runs."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Sequence
from pathlib import Path

from .. import journal
from ..model import LAUNCHER, Process, Timeline
from ..model.errors import InputError
from ..runtime.settings import OWN_FOLDER
from .parsing.text import require_readable


def in_folder(folder: Path) -> list[Path]:
    return sorted([*folder.glob(journal.PATTERN), *(folder / OWN_FOLDER).glob(journal.PATTERN)])


def read(path: Path) -> Timeline:
    return timelines([path])[0]


def timelines(paths: Sequence[Path]) -> list[Timeline]:
    """Read one run's journals, with those of their workers. The leading process comes first."""
    found = []
    for path in paths:
        require_readable(path)
        with open(path, "rb") as file:
            found += journal.decode_all(file)
    return found


def _process_of(path: Path) -> Process | None:
    with contextlib.suppress(OSError, InputError):
        require_readable(path)
        with open(path, "rb") as file:
            return journal.decode([file.readline(1 << 16)]).process
    return None


def group(paths: Sequence[Path]) -> list[list[Path]]:
    """Sort journals into runs, adding those that other processes put in the job's folder."""
    headers = {path: _process_of(path) for path in paths}
    unreadable = [[path] for path, process in headers.items() if process is None]
    asked = _without_spares({path: process for path, process in headers.items() if process})
    processes = _peers(asked) | asked

    def order(path: Path) -> tuple[bool, bool, int]:
        return path not in asked, bool(processes[path].worker), processes[path].rank or 0

    runs = [run for job in _by_job(processes) for run in _launches(job)]
    return [sorted(run, key=order) for run in runs if asked.keys() & run] + unreadable


def _without_spares(processes: dict[Path, Process]) -> dict[Path, Process]:
    """Drop copies outside their run's folder, and the journal of a launch that recorded more."""
    used = {Path(each.job_folder).resolve() for each in processes.values() if each.job_folder}
    used |= {path.parent.resolve() for path, each in processes.items() if each.program != LAUNCHER}
    copies = sorted(processes, key=lambda path: path.parent.name == OWN_FOLDER)
    kept = set({path.name: path for path in copies}.values())
    return {
        path: process
        for path, process in processes.items()
        if (path.parent.resolve() not in used if process.program == LAUNCHER else path in kept)
    }


def _peers(asked: dict[Path, Process]) -> dict[Path, Process]:
    names, jobs = {path.name for path in asked}, {process.job for process in asked.values()}
    peers = {}
    for folder in filter(os.path.isdir, {process.job_folder for process in asked.values()}):
        for path in Path(folder).glob(journal.PATTERN):
            if path.name not in names and (peer := _process_of(path)) and peer.job in jobs:
                peers[path] = peer
                names.add(path.name)
    return peers


def _by_job(processes: dict[Path, Process]) -> list[dict[Path, Process]]:
    """Sort processes into jobs, each in the order in which its processes started."""
    jobs: dict[str, dict[Path, Process]] = {}
    for path, process in sorted(processes.items(), key=lambda entry: entry[1].started):
        jobs.setdefault(process.job, {})[path] = process
    return list(jobs.values())


def _launches(job: dict[Path, Process]) -> list[list[Path]]:
    """Split a job's journals by launch.

    A job's name is used again by ranks that restart, and by a script's loop over seeds. Each rank's
    n-th start belongs to the n-th launch, so no two hosts' clocks are compared. Other processes
    share a host, and belong together if they train at the same time.
    """
    launches: dict[int, list[Path]] = {}
    starts: dict[int | None, int] = {}
    has_several = sum(not process.worker for process in job.values()) > 1
    busy_until = -math.inf
    for path, process in job.items():
        if not process.worker:
            is_next = process.rank is not None or process.started > busy_until
            starts[process.rank] = starts.get(process.rank, 0) + is_next
            if process.rank is None and has_several:
                busy_until = max(busy_until, _end_of(path, process))
        launches.setdefault(starts.get(process.rank, 1), []).append(path)
    return list(launches.values())


def _end_of(path: Path, process: Process) -> float:
    with contextlib.suppress(OSError, InputError):
        timeline = read(path)
        if timeline.windows:
            return (timeline.started or process.started) + timeline.windows[-1].end
    return process.started
