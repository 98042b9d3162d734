"""Reads journals, and sorts those of many processes into runs."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
from collections.abc import Sequence
from pathlib import Path

from .. import journal
from ..model import LAUNCHER, Process, Timeline
from ..model.errors import InputError
from ..model.tables import grouped
from ..runtime.settings import OWN_FOLDER
from .parsing.text import require_readable

_PROCESS, _WINDOW = b'{"record":"process"', b'"record":"sample"'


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
            # Until its first window, a process may still learn that it is a rank.
            lines = iter(lambda: file.readline(1 << 16), b"")
            first = next(lines, b"")
            process = journal.decode([first]).process
            own = (line for line in lines if b'"of":' not in line)
            start = itertools.takewhile(lambda line: _WINDOW not in line, own)
            later = [line for line in start if line.startswith(_PROCESS)]
            return journal.decode([first, *later]).process if later else process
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


class _LaunchOnAHost:
    """The journals of processes that ran together on one host."""

    def __init__(self, first: Process) -> None:
        self.first = first
        self.paths: list[Path] = []
        self.ranks: set[int | None] = set()
        self._unread: list[Path] = []
        self._until = -math.inf

    def add(self, path: Path, process: Process) -> None:
        self.paths.append(path)
        if not process.worker:
            self.ranks.add(process.rank)
            self._unread.append(path)

    def takes(self, process: Process) -> bool:
        """Whether this process, which started later, belongs here."""
        if process.host != self.first.host:
            return False
        if process.worker or not self.ranks:
            return process.rank in self.ranks or not self.ranks
        if process.rank is not None and process.rank in self.ranks:
            return False
        while self._unread and self._until < process.started:
            self._until = max(self._until, _end_of(self._unread.pop()))
        # Ranks that never trained have no times to go by.
        return process.started <= self._until or (process.rank is not None and self._until < 0)


def _launches(job: dict[Path, Process]) -> list[list[Path]]:
    """Split a job's journals by launch.

    A job's name is used again by ranks that restart, and by a script's loop over seeds. On one
    host, processes belong together if they train at the same time, no rank occurs twice, and no
    two launchers started them.
    """
    local: list[_LaunchOnAHost] = []
    families = grouped(job.values(), lambda each: (each.host, each.parent))
    # A parent of one rank says nothing: each may have a shell of its own.
    launchers = {each[0].parent for each in families if len({one.rank for one in each}) > 1}
    for path, process in job.items():
        kin = [
            each
            for each in local[::-1]
            if each.first.parent == process.parent
            or not {each.first.parent, process.parent} <= launchers
        ]
        if not (launch := next((each for each in kin if each.takes(process)), None)):
            local.append(launch := _LaunchOnAHost(process))
        launch.add(path, process)
    hosts = sorted(grouped(local, lambda each: each.first.host), key=len, reverse=True)
    launches = [[each] for each in hosts[0]]
    for host in hosts[1:]:
        _join_hosts(launches, host)
    return [[path for part in launch for path in part.paths] for launch in launches]


def _join_hosts(launches: list[list[_LaunchOnAHost]], host: Sequence[_LaunchOnAHost]) -> None:
    """Add another host's parts to the launches that lack their ranks.

    Its n-th part belongs to the n-th such launch, so no two clocks are compared. Only where the
    counts differ is the launch chosen that began nearest in time.
    """

    def lacking(part: _LaunchOnAHost) -> list[list[_LaunchOnAHost]]:
        return [each for each in launches if not any(part.ranks & other.ranks for other in each)]

    for position, part in enumerate(host):
        if not (candidates := lacking(part)):
            launches.append([part])
        elif len(candidates) == len(host) - position:
            candidates[0].append(part)
        else:
            began = part.first.started
            min(candidates, key=lambda each: abs(each[0].first.started - began)).append(part)


def _end_of(path: Path) -> float:
    """The wall clock at the end of a process's last update, if it made any."""
    with contextlib.suppress(OSError, InputError):
        timeline = read(path)
        if timeline.windows and timeline.process:
            return (timeline.started or timeline.process.started) + timeline.windows[-1].end
    return -math.inf
