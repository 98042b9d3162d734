"""Finds the files that a running job is writing, and passes over those of other jobs.

A file that the job holds open is its own. But Sacred, torch's writer and many scripts open a file
only for a moment, so the files in its folders are followed as well, while the job is watched.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import socket
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import psutil

from ..readers.timing import sacred_run
from ..system import machine
from ..system.machine import is_interpreter
from ..system.tree import ProcessTree

# A working folder can hold a data set of millions of files, so the search is bounded.
_SEARCH_SECONDS = 3.0
_MAX_FILES_IN_A_FOLDER = 500
_MAX_FOLLOWED = 100
_SKIPPED_FOLDERS = {"__pycache__", "node_modules", "site-packages"}
#: Three of Sacred's default intervals. A run that has not beaten for so long may have been killed.
_LIVE_BEAT_SECONDS = 30


class LogFinder:
    def __init__(self, tree: ProcessTree, trainer: psutil.Process) -> None:
        self._trainer = trainer
        job = tree.processes()
        writers = [*job, *_readers_of_output(trainer)]
        self._proven = {path for process in writers for path in _open_for_writing(process)}
        recent = _changed_since(trainer.create_time(), _folders_of(trainer))
        # The name of an event file, or of a journal, holds its writer's host and pid.
        pids = "|".join(str(process.pid) for process in job)
        signature = re.compile(rf"{re.escape(socket.gethostname())}[.-]({pids})\b")
        self._proven.update(path for path in recent if signature.search(path.name))
        self._is_alone = not _has_neighbour(trainer, {process.pid for process in job})
        self._stats = dict(_stats_of(recent[:_MAX_FOLLOWED]))
        self._changed: set[Path] = set()
        self._written = [_bytes_written(trainer)] * 2  # The totals at the last two polls.
        self._polls = self._polls_with_writes = 0

    def poll(self) -> None:
        """Note which files changed while the job wrote. It is called several times a second."""
        self._proven.update(_open_for_writing(self._trainer))
        before, self._stats = self._stats, dict(_stats_of(self._stats))
        written = _bytes_written(self._trainer)
        for path, (changed_at, size) in list(self._stats.items()):
            if changed_at == before[path][0]:
                continue
            # The span is two polls long, since a write can fall between reading one and the other.
            grown = max(1, size - before[path][1])
            if written is None or written - (self._written[0] or 0) >= grown:
                self._changed.add(path)
            else:  # It grew by more than the job wrote.
                del self._stats[path]
        self._polls += 1
        self._polls_with_writes += written is None or written != self._written[0]
        self._written = [self._written[1], written]

    def proven(self) -> list[Path]:
        """Return the files that the job had open for writing, or that bear its pid."""
        return sorted(self._proven)

    def inferred(self) -> list[Path]:
        """Return the files that changed only while the job was writing.

        That shows nothing of a job that is always writing, unless no other works in its folder.
        """
        writes_seldom = self._polls_with_writes < self._polls / 2
        found = self._changed & self._stats.keys() if writes_seldom or self._is_alone else set()
        if self._is_alone:
            found.update(filter(_is_live_sacred_run, self._stats))
        return sorted(found)


def _open_for_writing(process: psutil.Process) -> list[Path]:
    with contextlib.suppress(psutil.Error, OSError):
        return [Path(f.path) for f in process.open_files() if getattr(f, "mode", "w") != "r"]
    return []


def _readers_of_output(process: psutil.Process) -> Iterator[psutil.Process]:
    """Yield the processes that read its output, as `tee` does in `python train.py | tee log`."""
    outputs = (machine.descriptor_target(process.pid, number) for number in (1, 2))
    pipes = {target for target in outputs if target.startswith("pipe:")}
    for other in psutil.process_iter() if pipes else ():
        if machine.descriptor_target(other.pid, 0) in pipes:
            yield other


def _folders_of(process: psutil.Process) -> list[Path]:
    """Return the folders that its command line names, as `--log-dir` does, and its own."""
    with contextlib.suppress(psutil.Error):
        home = Path(process.cwd())
        named = (home / word.rpartition("=")[2] for word in process.cmdline()[1:])
        return [*(path.resolve() for path in named if os.path.isdir(path)), home]
    return []


def _changed_since(moment: float, roots: Sequence[Path]) -> list[Path]:
    """List the files changed since then, latest first. Changed folders are searched first."""
    found: dict[Path, float] = {}
    waiting, seen, deadline = deque(roots), set(roots), time.monotonic() + _SEARCH_SECONDS
    while waiting and time.monotonic() < deadline:
        with contextlib.suppress(OSError), os.scandir(waiting.popleft()) as entries:
            files = itertools.count()
            for entry in entries:
                if entry.name.startswith(".") or entry.name in _SKIPPED_FOLDERS:
                    continue
                with contextlib.suppress(OSError):
                    changed_at = entry.stat().st_mtime
                    if not entry.is_dir():
                        found[Path(entry.path)] = changed_at
                        if next(files) > _MAX_FILES_IN_A_FOLDER:
                            break
                    elif (folder := Path(entry.path).resolve()) not in seen:
                        seen.add(folder)
                        (waiting.appendleft if changed_at >= moment else waiting.append)(folder)
    return sorted((path for path in found if found[path] >= moment), key=lambda p: -found[p])


def _stats_of(paths: Iterable[Path]) -> Iterator[tuple[Path, tuple[int, int]]]:
    for path in paths:
        with contextlib.suppress(OSError):
            status = path.stat()
            yield path, (status.st_mtime_ns, status.st_size)


def _bytes_written(process: psutil.Process) -> int | None:
    with contextlib.suppress(psutil.Error, AttributeError):  # Only Linux counts these.
        return process.io_counters().write_chars
    return None


def _has_neighbour(trainer: psutil.Process, job: set[int]) -> bool:
    """Say whether another Python program works in the same folder."""
    with contextlib.suppress(psutil.Error):
        known = {*job, os.getpid(), *(parent.pid for parent in trainer.parents())}
        return any(
            other.pid not in known
            and other.info["cwd"] == trainer.cwd()
            and is_interpreter(other.info["exe"] or "")
            for other in psutil.process_iter(["cwd", "exe"])
        )
    return True


def _is_live_sacred_run(path: Path) -> bool:
    """Say whether the file is of a run that beat lately. A short watch may see no beat itself."""
    with contextlib.suppress(OSError):
        return (
            path.name in sacred_run.MARKERS
            and time.time() - path.stat().st_mtime < _LIVE_BEAT_SECONDS
            and b'"status": "RUNNING"' in path.with_name("run.json").read_bytes()
        )
    return False
