"""What the operating system tells about this process and its limits. Most of it needs Linux."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import time
from pathlib import Path

import psutil

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_NO_LIMIT = 1 << 60


def read_text(path: str | Path) -> str:
    """The start of a small system file, or nothing if this system has no such file."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return ""
    try:
        return os.read(descriptor, 8192).decode(errors="replace")
    except OSError:
        return ""
    finally:
        os.close(descriptor)


def thread_times(native_id: int | None) -> tuple[float, float] | None:
    """A thread's time on a core, and its time waiting for one."""
    numbers = read_text(f"/proc/self/task/{native_id}/schedstat").split()
    return (int(numbers[0]) / 1e9, int(numbers[1]) / 1e9) if numbers else None


def thread_cpu(native_id: int | None) -> float | None:
    """CPU time of a thread that may have ended, which `pthread_getcpuclockid` would crash on.

    Reading it from /proc would hand the GIL over three times. The clock's id is Linux's
    `MAKE_THREAD_CPUCLOCK(tid, CPUCLOCK_SCHED)`.
    """
    if native_id is None or sys.platform != "linux":
        return None
    try:
        return time.clock_gettime(~native_id << 3 | 6)
    except OSError:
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
            with contextlib.suppress(OSError):  # The thread has ended.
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
        try:
            return affinity(self.native_id)
        except ProcessLookupError:
            return affinity()


def steal_seconds() -> float | None:
    """Time that the hypervisor took, for each core."""
    numbers = read_text("/proc/stat").split(maxsplit=9)
    if not numbers:
        return None
    return int(numbers[8]) / os.sysconf("SC_CLK_TCK") / (os.cpu_count() or 1)


def io_bytes() -> float | None:
    counters = _counters(read_text("/proc/self/io"))
    return counters["read_bytes:"] + counters["write_bytes:"] if counters else None


def _counters(text: str) -> dict[str, int]:
    return {line.split()[0]: int(line.split()[1]) for line in text.splitlines()}


class Cgroup:
    """The limits of this process's control groups and their ancestors, version 1 or 2."""

    def __init__(self, root: Path = _CGROUP_ROOT, membership: str | None = None) -> None:
        self._folders: list[Path] = []
        text = read_text("/proc/self/cgroup") if membership is None else membership
        for line in text.splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or {"cpu", "memory"} & set(controllers.split(",")):
                inner = Path(path.lstrip("/"))
                nested = (root / controllers / part for part in (inner, *inner.parents))
                self._folders += filter(Path.is_dir, nested)

    def _limits(self, *names: str) -> list[tuple[Path, int]]:
        found = []
        for folder in self._folders:
            words = " ".join(read_text(folder / name) for name in names).split()
            if words and words[0].isdigit() and int(words[0]) < _NO_LIMIT:
                found.append((folder, int(words[0])))
        return found

    @functools.cached_property
    def _cpu_limits(self) -> list[tuple[Path, int]]:
        return self._limits("cpu.max", "cpu.cfs_quota_us")

    @functools.cached_property
    def _memory_limits(self) -> list[tuple[Path, int]]:
        return self._limits("memory.max", "memory.limit_in_bytes")

    def usable_cores(self, allowed: int) -> float:
        cores = [float(allowed)]
        for folder, quota in self._cpu_limits:
            period = read_text(folder / "cpu.max") or read_text(folder / "cpu.cfs_period_us")
            cores.append(quota / int(period.split()[-1]))
        return min(cores)

    def throttled_seconds(self) -> float | None:
        stats = [_counters(read_text(folder / "cpu.stat")) for folder, _ in self._cpu_limits]
        totals = [
            s.get("throttled_usec", 0) / 1e6 + s.get("throttled_time", 0) / 1e9 for s in stats
        ]
        return max(totals, default=None)

    def free_bytes(self) -> float:
        """Cached files are not counted as used, since the kernel reclaims them first."""
        free = [float(psutil.virtual_memory().available)]
        for folder, limit in self._memory_limits:
            stats = _counters(read_text(folder / "memory.stat"))
            used = stats.get("anon", stats.get("total_rss", 0))
            free.append(limit - used - stats.get("total_shmem", stats.get("shmem", 0)))
        return max(0, min(free))


def affinity(pid: int = 0) -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(pid)
    return set(range(os.cpu_count() or 1))
