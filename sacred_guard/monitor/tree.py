"""A process and all that descend from it, seen from inside the job or from outside."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import psutil

from ..runtime.boundary import Ignoring

T = TypeVar("T")


class Member(NamedTuple):
    """One process at one moment. What the system does not tell is None."""

    pid: int
    parent: int
    started: float  # As from time.time(). With the pid, it tells one process from a later one.
    name: str  # Its executable and its script at most: other arguments can hold a password.
    cpu: float  # Seconds, of all its threads.
    reaped_cpu: float  # Seconds, of the descendants that have ended and were waited for.
    threads: int
    descriptors: int | None
    rss_bytes: int  # Counts a shared page in each process that maps it, so do not add these up.
    reserved_bytes: int  # Stays flat while a preallocated buffer fills.
    #: A shared page is divided among those who map it, so the job's sum counts it once.
    proportional_bytes: int | None = None
    #: Pages that no other process maps. Copy-on-write raises this while `rss_bytes` stays flat.
    private_bytes: int | None = None


class ProcessTree:
    """Follows a job's processes, however and from whichever thread they were started.

    A process that was seen in the tree stays in it when its parent ends. Use an instance from
    one thread at a time.
    """

    def __init__(self, pid: int | None = None) -> None:
        self.root = os.getpid() if pid is None else pid
        #: CPU seconds that the last `look(pages=True)` took, for callers that keep to a budget.
        self.pages_cost = 0.0
        self._members = {self.root: psutil.Process(self.root)}
        self._strangers: set[int] = set()

    def processes(self) -> list[psutil.Process]:
        """Parents come before their children.

        `psutil.Process.children` reads every process of the machine at each call. This reads
        each of them once, so later calls cost little more than one listing of a folder.
        """
        alive = set(psutil.pids())
        members = {pid: process for pid, process in self._members.items() if pid in alive}
        strangers = self._strangers & alive
        newcomers: dict[int, list[psutil.Process]] = {}
        for pid in sorted(alive - strangers - members.keys()):
            with Ignoring(psutil.Error):
                process = psutil.Process(pid)
                newcomers.setdefault(process.ppid(), []).append(process)
        parents = list(members)
        for parent in parents:  # The list grows on the way, which reaches the grandchildren.
            for child in newcomers.pop(parent, ()):
                members[child.pid] = child
                parents.append(child.pid)
        self._members, self._strangers = members, alive - members.keys()
        return list(members.values())

    def look(self, *, pages: bool = False) -> list[Member]:
        """Measure each living process.

        `pages` adds proportional and private memory. The kernel walks the page tables for these,
        which takes some milliseconds for each resident gigabyte, though without the GIL.
        """
        began, found = time.thread_time(), []
        for process in self.processes():
            with Ignoring(psutil.Error), process.oneshot():
                if process.status() != psutil.STATUS_ZOMBIE:
                    found.append(_measure(process, pages))
        if pages:
            self.pages_cost = time.thread_time() - began
        return found


def total_cpu(members: Iterable[Member]) -> float:
    """Includes workers that came and went between two looks."""
    return sum(member.cpu + member.reaped_cpu for member in members)


def is_running(pid: int) -> bool:
    """False as well for a process that has ended and has not been waited for."""
    with Ignoring(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def name_of(process: psutil.Process) -> str:
    scripts = (word for word in _if_allowed(process.cmdline) or () if word.endswith(".py"))
    return f"{process.name()} {os.path.basename(next(scripts, ''))}".strip()


def _measure(process: psutil.Process, pages: bool) -> Member:
    times, memory = process.cpu_times(), process.memory_info()
    walked = _if_allowed(process.memory_full_info) if pages else None
    return Member(
        pid=process.pid,
        parent=process.ppid(),
        started=process.create_time(),
        name=name_of(process),
        cpu=times.user + times.system,
        reaped_cpu=times.children_user + times.children_system,
        threads=process.num_threads(),
        descriptors=_if_allowed(process.num_fds) if hasattr(process, "num_fds") else None,
        rss_bytes=memory.rss,
        reserved_bytes=getattr(memory, "data", memory.vms),
        proportional_bytes=getattr(walked, "pss", None),
        private_bytes=getattr(walked, "uss", None),
    )


def _if_allowed(read: Callable[[], T]) -> T | None:
    with Ignoring(psutil.AccessDenied):
        return read()
    return None
