"""What the operating system tells about a process and its limits.

Every call that needs Linux is in this package. On another system each gives `None`, or an empty
or rougher answer.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
import time
from typing import Any

from ..runtime.boundary import Ignoring, report_problem
from ..runtime.imports import OwnImports
from .cgroups import Cgroup as Cgroup
from .files import PROC, counters, stat_fields
from .files import read_text as read_text

_CALLS_NEEDED = ("fork", "register_at_fork", "pread")


def can_be_guarded() -> bool:
    """Whether this system has the POSIX calls that the guard needs. If not, it says so once."""
    if missing := [f"os.{name}" for name in _CALLS_NEEDED if not hasattr(os, name)]:
        report_problem(
            "platform",
            f"this system has no {missing[0]}, so the program runs unguarded; "
            "`sacred-guard check` can still read its logs",
        )
    return not missing


def thread_times(native_id: int | None, pid: int | str = "self") -> tuple[float, float] | None:
    """A thread's time on a core, and its time waiting for one."""
    numbers = read_text(f"{PROC}/{pid}/task/{native_id}/schedstat").split()
    return (int(numbers[0]) / 1e9, int(numbers[1]) / 1e9) if numbers else None


def is_on_a_core(native_id: int | None) -> bool:
    """Whether one of this process's threads is running, or ready to run."""
    return native_id is not None and stat_fields(f"self/task/{native_id}")[:1] == ["R"]


def thread_cpu(native_id: int | None) -> float | None:
    """CPU time of a thread that may have ended, which `pthread_getcpuclockid` would crash on.

    Reading it from /proc would hand the GIL over three times. The clock's id is Linux's
    `MAKE_THREAD_CPUCLOCK(tid, CPUCLOCK_SCHED)`.
    """
    if native_id is None or sys.platform != "linux":
        return None
    with Ignoring(OSError):
        return time.clock_gettime(~native_id << 3 | 6)
    return None


class ThreadMeter:
    """Reads the clocks of the thread that made it, from any thread."""

    def __init__(self) -> None:
        self.ident, self.native_id = threading.get_ident(), threading.get_native_id()
        self._cpu = time.thread_time()
        clock_of = getattr(time, "pthread_getcpuclockid", None)
        self._clock = clock_of(self.ident) if clock_of else None

    def cpu(self) -> float:
        if self._clock is not None:
            with Ignoring(OSError):  # The thread has ended.
                self._cpu = time.clock_gettime(self._clock)
        elif threading.get_ident() == self.ident:
            self._cpu = time.thread_time()
        return self._cpu

    def times(self) -> tuple[float, float | None]:
        """Its time on a core and, where the system tells, its time waiting for one."""
        times = thread_times(self.native_id)
        return self.cpu(), times[1] if times else None

    def cores(self) -> set[int]:
        """Affinity belongs to a thread, and the program may set it after the guard's start."""
        with Ignoring(ProcessLookupError):
            return affinity(self.native_id)
        return affinity()


def voluntary_switches() -> int | None:
    """How often the calling thread has given up its core in order to wait."""
    resource = _resource()
    if not hasattr(resource, "RUSAGE_THREAD"):
        return None
    return int(resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw)


def touched_bytes() -> int:
    """The new pages that the calling thread has used. Some systems only count for the process."""
    resource = _resource()
    usage = resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF))
    return int(usage.ru_minflt * resource.getpagesize())


@functools.cache
def _resource() -> Any:
    """Imported late, because Windows has no such module."""
    with OwnImports():
        import resource
    return resource


def affinity(pid: int = 0) -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(pid)
    return set(range(os.cpu_count() or 1))


def steal_seconds() -> float | None:
    """Time that the hypervisor took, for each core."""
    numbers = read_text(f"{PROC}/stat").split(maxsplit=9)
    if not numbers:
        return None
    return int(numbers[8]) / os.sysconf("SC_CLK_TCK") / (os.cpu_count() or 1)


def io_bytes(pid: int | str = "self") -> float | None:
    counts = counters(read_text(f"{PROC}/{pid}/io"))
    return counts["read_bytes:"] + counts["write_bytes:"] if counts else None


def process_start(pid: int) -> str:
    """Tells a process from a later one with the same pid. Empty if it is gone, or unknown."""
    return "".join(stat_fields(pid)[19:20])


def ancestors() -> list[int]:
    """The parent's pid, then its parent's, as far as the system tells."""
    pids, pid = [], os.getppid()
    while pid:
        pids.append(pid)
        fields = stat_fields(pid)
        pid = int(fields[1]) if fields else 0
    return pids


def descriptor_target(pid: int | str, number: int | str) -> str:
    """The file, pipe or socket that a descriptor refers to. Empty if unknown."""
    with Ignoring(OSError):
        return os.readlink(f"{PROC}/{pid}/fd/{number}")
    return ""


def ptrace_scope() -> int | None:
    """Above 0, a process may read the memory of its own descendants at most."""
    text = read_text(f"{PROC}/sys/kernel/yama/ptrace_scope")
    return int(text) if text else None
