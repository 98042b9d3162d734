"""Reads one process's memory, CPU time and limits from Linux, or from psutil on another system."""

from __future__ import annotations

import math
import os
import re
import sys
import time
from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

import psutil

from ..runtime.boundary import Ignoring
from .files import PROC, kept_numbers, read_text, stat_fields

with Ignoring(ImportError):  # Windows has no such module, and is not guarded.
    import resource

T = TypeVar("T")

_EXIT_STATUS_FIELD = 49  # `exit_code`, among `stat_fields`.
_SIZE = re.compile(
    r"\n(VmHWM|RssFile|VmSize|VmData|VmSwap|RssAnon|RssShmem|Shared_Dirty):\s+(\d+) kB"
)
#: A process that has used less CPU time than this has only woken up to poll.
_IDLE_CPU_SECONDS = 0.001


class Status(NamedTuple):
    rss_bytes: float
    reserved_bytes: float
    threads: int
    faults: int = 0


class IdleCache(Generic[T]):
    """Reads something of each process, and reads it again only once the process has done work.

    Its CPU clock tells that for a hundredth of the cost, so idle workers cost almost nothing.
    """

    def __init__(self, read: Callable[[int], T]) -> None:
        self._read = read
        self._known: dict[int, tuple[float, T]] = {}

    def read(self, pids: Iterable[int]) -> dict[int, T]:
        before, self._known = self._known, {}
        for pid in pids:
            cpu = cpu_clock(pid)
            if pid in before and 0 <= cpu - before[pid][0] < _IDLE_CPU_SECONDS:
                self._known[pid] = before[pid]
            else:
                self._known[pid] = cpu, self._read(pid)
        return {pid: value for pid, (_, value) in self._known.items()}


def status_of(pid: int) -> Status | None:
    """Read a process's size and counts, or give None if it has ended.

    Mapped files are left out of the resident memory, because the kernel can always drop them.
    """
    sizes, counts = _sizes(pid), stat_fields(pid)
    if "RssAnon" in sizes and counts:
        return Status(
            rss_bytes=sizes["RssAnon"] + sizes["RssShmem"] + sizes.get("VmSwap", 0),
            # Only the first counts shared memory, and only the second a thread's heap as it grows.
            reserved_bytes=sizes["VmSize"] + sizes["VmData"],
            threads=int(counts[17]),
            faults=int(counts[7]),
        )
    if "RssAnon" not in _sizes(os.getpid()):
        with Ignoring(psutil.Error):
            process = psutil.Process(pid)
            memory = process.memory_info()
            return Status(memory.rss, memory.vms, process.num_threads())
    return None


def peak_bytes(pid: int) -> float | None:
    """The most that the process has held. The files that it maps now are taken off, as above."""
    sizes = _sizes(pid)
    return sizes["VmHWM"] - sizes.get("RssFile", 0) if "VmHWM" in sizes else None


def cpu_clock(pid: int) -> float:
    """The CPU time of a process's own threads, or zero once it is gone.

    On Linux this is one system call, which keeps the GIL. The clock's id is the kernel's
    `MAKE_PROCESS_CPUCLOCK(pid, CPUCLOCK_SCHED)`.
    """
    with Ignoring(OSError, psutil.Error):
        if sys.platform == "linux":
            return time.clock_gettime(~pid << 3 | 2)
        return sum(psutil.Process(pid).cpu_times()[:2])
    return 0


def cpu_seconds(pid: int) -> float:
    """The CPU time of a process and of the children that it has waited for, or zero."""
    if counts := stat_fields(pid):  # This takes a third of the system calls that psutil makes.
        return sum(map(int, counts[11:15])) / os.sysconf("SC_CLK_TCK")
    return cpu_clock(pid)


def shared_bytes(pid: int) -> float:
    """Measure the written pages that another process maps too, at milliseconds a gigabyte."""
    return _sizes(pid, "smaps_rollup").get("Shared_Dirty", 0)


def may_have_children(pid: int) -> bool:
    """Whether a process may have children. This spares most programs a search of all processes."""
    if pid != os.getpid() or not hasattr(os, "waitid"):
        return True
    with Ignoring(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # It reaps nothing.
        return True
    return False


def exit_of(pid: int) -> tuple[bool, int | None]:
    """Whether a process has ended, and its exit code for as long as nobody has waited for it."""
    counts = stat_fields(pid)
    if counts[:1] == ["Z"] and len(counts) > _EXIT_STATUS_FIELD:
        return True, os.waitstatus_to_exitcode(int(counts[_EXIT_STATUS_FIELD]))
    return not psutil.pid_exists(pid), None


def descriptors(pid: int) -> list[int]:
    """The numbers of a process's open files, without those that this one keeps for measuring."""
    with Ignoring(OSError):
        numbers = set(map(int, os.listdir(f"{PROC}/{pid}/fd")))
        return sorted(numbers - kept_numbers() if pid == os.getpid() else numbers)
    return []


def address_room(pid: int) -> float:
    """What the process may still map before it meets `ulimit -v`, which is seldom set."""
    with Ignoring(AttributeError, OSError):  # Only Linux has this call.
        limit, _ = resource.prlimit(pid, resource.RLIMIT_AS)
        if limit != resource.RLIM_INFINITY:
            return max(0, limit - _sizes(pid).get("VmSize", 0))
    return math.inf


def descriptor_limit(pid: int) -> int | None:
    return _soft_limit(pid, "open files")


def task_limit(pid: int) -> int | None:
    """The limit on a user's processes, among which the kernel counts threads."""
    return _soft_limit(pid, "processes")


def _sizes(pid: int, file: str = "status") -> dict[str, int]:
    text = read_text(f"{PROC}/{pid}/{file}", often=pid == os.getpid() and file == "status")
    return {name: 1024 * int(amount) for name, amount in _SIZE.findall(text)}


def _soft_limit(pid: int, name: str) -> int | None:
    found = re.search(rf"^Max {name} +(\d+)", read_text(f"/proc/{pid}/limits"), re.M)
    return int(found[1]) if found else None
