"""A process and all that descend from it, seen from inside the job or from outside."""

from __future__ import annotations

import os

import psutil

from ..runtime.boundary import Ignoring


class ProcessTree:
    """Follows a job's processes, however and from whichever thread they were started.

    A process that was seen in the tree stays in it when its parent ends. Use an instance from
    one thread at a time.
    """

    def __init__(self, pid: int | None = None) -> None:
        self.root = os.getpid() if pid is None else pid
        self._members = {self.root: psutil.Process(self.root)}
        self._strangers: set[int] = set()

    def processes(self) -> list[psutil.Process]:
        """List the tree's processes, parents before their children.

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

    def cpu_seconds(self) -> float:
        """The CPU time of the whole job, with the workers that have ended and were waited for."""
        total = 0.0
        for process in self.processes():
            with Ignoring(psutil.Error):
                times = process.cpu_times()
                total += times.user + times.system + times.children_user + times.children_system
        return total


def is_running(pid: int) -> bool:
    """Whether a process exists and has not ended. One that awaits its parent has ended."""
    with Ignoring(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def name_of(process: psutil.Process) -> str:
    """Name a process by its executable and its script. Other arguments can hold a password."""
    words: list[str] = []
    with Ignoring(psutil.AccessDenied):
        words = process.cmdline()
    script = next((word for word in words if word.endswith(".py")), "")
    return f"{process.name()} {os.path.basename(script)}".strip()
