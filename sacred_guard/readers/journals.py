"""Reads journals, and sorts those of many processes into runs."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from .. import journal
from ..errors import InputError
from ..model import LAUNCHER, Process, Timeline
from . import limits


def in_folder(folder: Path) -> list[Path]:
    return sorted([*folder.glob(journal.PATTERN), *(folder / journal.FOLDER).glob(journal.PATTERN)])


def read(path: Path) -> Timeline:
    limits.require_readable(path)
    with open(path, "rb") as file:
        return journal.decode(file)


def timelines(paths: Sequence[Path]) -> list[Timeline]:
    """Those of one run's journals and of their workers, the leading process first."""
    found = []
    for path in paths:
        limits.require_readable(path)
        with open(path, "rb") as file:
            found += journal.decode_all(file)
    return found


def _process_of(path: Path) -> Process | None:
    with contextlib.suppress(OSError, InputError):
        limits.require_readable(path)
        with open(path, "rb") as file:
            return journal.decode([file.readline(1 << 16)]).process
    return None


def group(paths: Sequence[Path]) -> list[list[Path]]:
    """The journals of each run, with those that its other processes put in the job's folder."""
    found = {path.name: (path, _process_of(path)) for path in reversed(paths)}
    unreadable = [[path] for path, process in found.values() if process is None]
    processes = {path: process for path, process in found.values() if process}
    recorded_in = {
        path.parent for path, process in processes.items() if process.program != LAUNCHER
    }
    processes = {
        path: process
        for path, process in processes.items()
        if process.program != LAUNCHER or path.parent not in recorded_in
    }
    asked = set(processes)
    jobs = {process.job for process in processes.values()}
    for folder in filter(os.path.isdir, {process.job_folder for process in processes.values()}):
        for path in Path(folder).glob(journal.PATTERN):
            if path.name not in found and (peer := _process_of(path)) and peer.job in jobs:
                processes[path], found[path.name] = peer, (path, peer)

    # A launch can be repeated under one name. Each rank's n-th start belongs to the n-th launch,
    # which compares no host's clock with another's.
    runs: dict[tuple[str, int], list[Path]] = {}
    starts: dict[tuple[str, int | None], int] = {}
    for path, process in sorted(processes.items(), key=lambda entry: entry[1].started):
        key = (process.job, process.rank)
        if process.rank is not None and not process.worker:
            starts[key] = starts.get(key, 0) + 1
        runs.setdefault((process.job, starts.get(key, 1)), []).append(path)

    def order(path: Path) -> tuple[bool, bool, int]:
        return path not in asked, bool(processes[path].worker), processes[path].rank or 0

    return [sorted(run, key=order) for run in runs.values() if asked.intersection(run)] + unreadable
