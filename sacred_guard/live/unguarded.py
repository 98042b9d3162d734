"""Finds the Python processes of a job that never loaded the guard's start-up module."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator

import psutil

from ..system.machine import is_interpreter
from ..system.tree import ProcessTree, name_of

#: An interpreter that stays silent for this long is not going to announce itself.
_START_UP_SECONDS = 2.0


class UnguardedFinder:
    def __init__(self, root: int) -> None:
        self.announced: set[int] = set()
        self._commands: set[tuple[str, ...]] = set()
        self._silent_since: dict[int, float] = {}
        self._began = self._next_search = time.monotonic()
        self._tree: ProcessTree | None = None
        with contextlib.suppress(psutil.Error):  # The job may have ended already.
            self._tree = ProcessTree(root)

    def announce(self, pid: int) -> None:
        self.announced.add(pid)
        with contextlib.suppress(psutil.Error):
            self._commands.add(tuple(psutil.Process(pid).cmdline()))

    def find(self) -> Iterator[str]:
        """Give the names of the silent interpreters. An older job is searched more seldom."""
        now = time.monotonic()
        if self._tree is None or now < self._next_search:
            return
        self._next_search = now + min(60.0, 0.5 + (now - self._began) / 10)
        before, self._silent_since = self._silent_since, {}
        for process in self._tree.processes():
            with contextlib.suppress(psutil.Error):
                if self._is_silent(process):
                    since = self._silent_since[process.pid] = before.get(process.pid, now)
                    if now - since > _START_UP_SECONDS:
                        yield name_of(process)

    def _is_silent(self, process: psutil.Process) -> bool:
        """Whether this is an interpreter that has not announced itself, and should have.

        A fork does not, but has the command line of a process that did. Where the job is a
        container's first process, it has adopted the reporter, which is no part of it.
        """
        if process.pid in self.announced or process.pid == os.getpid():
            return False
        words = tuple(process.cmdline())
        return bool(words) and is_interpreter(words[0]) and words not in self._commands
