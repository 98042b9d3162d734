"""Adds to a journal how its process died, which the process could not write itself."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import time
from pathlib import Path

from .. import journal
from ..model import LAUNCHER
from ..model.errors import InputError
from ..model.recorded.endings import Death
from ..system import exit_status
from ..system.cgroups import Cgroup
from ..system.tree import is_running
from . import policy


class _WatchedProcess:
    def __init__(self, pid: int) -> None:
        self.descriptor, self.cgroup = exit_status.open_process(pid), Cgroup(pid)
        self.kills, self.counted_at = self.cgroup.kills_for_memory(), time.monotonic()
        self.journals: set[str] = set()


class DeathWatch:
    """Notices the end of each watched process, and writes its death into its journals."""

    def __init__(self) -> None:
        #: When the reporter itself last got SIGTERM, which a scheduler sends to a whole job.
        self.terminated_at = -float("inf")
        self._watched: dict[int, _WatchedProcess] = {}
        self._dead: dict[int, Death] = {}

    @property
    def descriptors(self) -> list[int]:
        """A descriptor for each watched process, which becomes readable when that ends."""
        return [each.descriptor for each in self._watched.values() if each.descriptor is not None]

    @property
    def must_poll(self) -> bool:
        return len(self.descriptors) < len(self._watched)

    def death_of(self, pid: int) -> Death:
        return self._dead.get(pid, Death())

    def watch(self, pid: int, *journals: str) -> None:
        """Watch a process, and its journals. Call it again at each sign of its life."""
        watched = self._watched[pid] = self._watched.get(pid) or _WatchedProcess(pid)
        watched.journals.update(filter(None, journals))
        now = time.monotonic()
        if now > watched.counted_at + policy.RECOUNT_KILLS_SECONDS:
            kills = watched.cgroup.kills_for_memory()
            if is_running(pid):  # So the kills until now were those of other processes.
                watched.kills, watched.counted_at = kills, now

    def record_the_dead(self) -> None:
        for pid in [pid for pid in self._watched if not is_running(pid)]:
            watched = self._watched.pop(pid)
            death = self._dead[pid] = self._examine(pid, watched)
            for path in set(map(os.path.realpath, watched.journals)):
                with contextlib.suppress(OSError, InputError):  # Its folder has been removed.
                    _append(Path(path), death)

    def await_end(self, pid: int) -> None:
        """Give a process that is exiting a moment to do so, since only then does its code show."""
        watched = self._watched.get(pid)
        if watched and watched.descriptor is not None:
            select.select([watched.descriptor], [], [], policy.EXIT_WAIT_SECONDS)
        self.record_the_dead()

    def _examine(self, pid: int, watched: _WatchedProcess) -> Death:
        code = exit_status.exit_code(pid, watched.descriptor)
        if watched.descriptor is not None:
            os.close(watched.descriptor)
        has_killed = watched.cgroup.kills_for_memory() > watched.kills
        for_memory = has_killed and code in (None, -signal.SIGKILL)
        was_told = time.monotonic() < self.terminated_at + policy.SAME_SIGNAL_SECONDS
        if code is None and was_told and not for_memory:
            code = -signal.SIGTERM.value
        return Death(code, for_memory)


def _append(path: Path, death: Death) -> None:
    """Add the death to a journal, unless that tells all about its end already."""
    with open(path, "r+b") as file:
        content = file.read()
        if journal.END in content and b'"awaits_code"' not in content:
            return
        process = journal.decode(content.splitlines()[:1]).process
        # The journal of a launch has no end of its own, so its silence means nothing.
        if death != Death() or (process and process.program != LAUNCHER):
            file.truncate(file.seek(content.rfind(b"\n") + 1))  # A kill may have cut a line short.
            file.write(journal.encode(death))
