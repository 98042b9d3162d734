"""Reads the clocks and counters of threads and of the machine.

Every call that needs Linux is in this package. On another system each gives `None`, or an empty
or rougher answer.
"""

from __future__ import annotations

import os
import re
import sys
import threading
import time

from ..runtime.boundary import Ignoring, report_problem
from .files import PROC, counters, read_text, stat_fields

with Ignoring(ImportError):  # Windows has no such module, and is not guarded.
    import resource

_INTERPRETER = re.compile(r"(python|pypy)[\d.]*[a-z]?", re.IGNORECASE)
#: The number of the `write` system call.
_WRITE_CALLS = {"x86_64": "1", "aarch64": "64", "ppc64le": "4"}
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


def is_interpreter(executable: str) -> bool:
    return bool(_INTERPRETER.fullmatch(os.path.basename(executable)))


def thread_times(native_id: int | None, pid: int | str = "self") -> tuple[float, float] | None:
    """A thread's time on a core, and its time waiting for one."""
    numbers = read_text(f"{PROC}/{pid}/task/{native_id}/schedstat", often=pid == "self").split()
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
        """The cores that it may use now. Affinity belongs to a thread, and can change."""
        with Ignoring(ProcessLookupError):
            return affinity(self.native_id)
        return affinity()


def voluntary_switches() -> int | None:
    """How often the calling thread has given up its core in order to wait."""
    if not hasattr(resource, "RUSAGE_THREAD"):
        return None
    return int(resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw)


def switches_and_peak() -> tuple[int | None, int]:
    """`voluntary_switches`, and the process's high-water mark in bytes, from one system call."""
    if not hasattr(resource, "RUSAGE_THREAD"):
        return None, 0
    usage = resource.getrusage(resource.RUSAGE_THREAD)
    return usage.ru_nvcsw, 1024 * usage.ru_maxrss


def _thread_usage() -> resource.struct_rusage:
    """What the calling thread has used. Some systems only count for the process."""
    return resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF))


def touched_bytes() -> int:
    """The new pages that the calling thread has used."""
    return _thread_usage().ru_minflt * resource.getpagesize()


def kernel_seconds() -> float:
    """The calling thread's CPU time in the kernel."""
    return _thread_usage().ru_stime


def affinity(pid: int = 0) -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(pid)
    return set(range(os.cpu_count() or 1))


def cpu_name() -> str:
    """The model of the processor. ARM gives only a number for it."""
    found = re.search(r"^(?:model name|CPU part)\s*: (.*)", read_text(f"{PROC}/cpuinfo"), re.M)
    return found[1] if found else ""


def steal_seconds() -> float | None:
    """Time that the hypervisor took, for each core."""
    numbers = read_text(f"{PROC}/stat", often=True).split(maxsplit=9)
    if not numbers:
        return None
    return int(numbers[8]) / os.sysconf("SC_CLK_TCK") / (os.cpu_count() or 1)


def io_bytes() -> float | None:
    counts = counters(read_text(f"{PROC}/self/io", often=True))
    return counts["read_bytes:"] + counts["write_bytes:"] if counts else None


def process_start(pid: int) -> str:
    """When a process started, which tells it from a later one with its pid. Empty if gone."""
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
    """Yama's setting. Above 0, a process may read the memory of its descendants at most."""
    text = read_text(f"{PROC}/sys/kernel/yama/ptrace_scope")
    return int(text) if text else None


def wakings(pid: int, native_id: int) -> int | None:
    """How often a thread has gone to sleep by itself, which is how often it has been woken."""
    status = read_text(f"{PROC}/{pid}/task/{native_id}/status")
    found = re.search(r"^voluntary_ctxt_switches:\s+(\d+)", status, re.M)
    return int(found[1]) if found else None


def written_descriptor(native_id: int | None, pid: int | str = "self") -> int | None:
    """The descriptor that a thread is blocked in writing to, if it is."""
    call = read_text(f"{PROC}/{pid}/task/{native_id}/syscall").split()
    return (
        int(call[1], 16) if call[1:] and call[0] == _WRITE_CALLS.get(os.uname().machine) else None
    )
