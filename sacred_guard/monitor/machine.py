"""What the operating system tells about a process and its limits.

Every call that needs Linux is here. Elsewhere each gives `None`, or an empty or rougher answer.
"""

from __future__ import annotations

import functools
import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..runtime.boundary import Ignoring, report_problem
from ..runtime.imports import OwnImports

_PROC = "/proc"
#: Version 1 of control groups writes "no limit" as a number near 2**63.
_NO_LIMIT = 1 << 60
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


def read_text(path: str | Path) -> str:
    """The start of a small system file, or nothing if this system has no such file.

    Each system call hands the GIL over, and `open` would make twice as many.
    """
    with Ignoring(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.fsdecode(os.read(descriptor, 8192))
        finally:
            os.close(descriptor)
    return ""


def _counters(text: str) -> dict[str, int]:
    return {line.split()[0]: int(line.split()[1]) for line in text.splitlines()}


@functools.cache
def _psutil() -> Any:
    """Imported late, because most workers never need it."""
    with OwnImports():
        import psutil
    return psutil


def thread_times(native_id: int | None, pid: int | str = "self") -> tuple[float, float] | None:
    """A thread's time on a core, and its time waiting for one."""
    numbers = read_text(f"{_PROC}/{pid}/task/{native_id}/schedstat").split()
    return (int(numbers[0]) / 1e9, int(numbers[1]) / 1e9) if numbers else None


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
    numbers = read_text(f"{_PROC}/stat").split(maxsplit=9)
    if not numbers:
        return None
    return int(numbers[8]) / os.sysconf("SC_CLK_TCK") / (os.cpu_count() or 1)


def io_bytes(pid: int | str = "self") -> float | None:
    counters = _counters(read_text(f"{_PROC}/{pid}/io"))
    return counters["read_bytes:"] + counters["write_bytes:"] if counters else None


def _status(pid: int) -> list[str]:
    """The fields of `stat` from the third on. The second is a name, which may hold anything."""
    return read_text(f"{_PROC}/{pid}/stat").rpartition(")")[2].split()


def process_start(pid: int) -> str:
    """Tells a process from a later one with the same pid. Empty if it is gone, or unknown."""
    return "".join(_status(pid)[19:20])


def ancestors() -> list[int]:
    """The parent's pid, then its parent's, as far as the system tells."""
    pids, pid = [], os.getppid()
    while pid:
        pids.append(pid)
        fields = _status(pid)
        pid = int(fields[1]) if fields else 0
    return pids


def descriptor_target(pid: int | str, number: int | str) -> str:
    """The file, pipe or socket that a descriptor refers to. Empty if unknown."""
    with Ignoring(OSError):
        return os.readlink(f"{_PROC}/{pid}/fd/{number}")
    return ""


def ptrace_scope() -> int | None:
    """Above 0, a process may read the memory of its own descendants at most."""
    text = read_text(f"{_PROC}/sys/kernel/yama/ptrace_scope")
    return int(text) if text else None


class Cgroup:
    """The limits of a process's control groups and of their ancestors, in version 1 or 2."""

    def __init__(self, pid: int | str = "self") -> None:
        self._pid = pid

    def usable_cores(self, allowed: int) -> float:
        return min([float(allowed), *filter(None, map(_core_limit, self._limited_in_cpu))])

    def throttled_seconds(self) -> float | None:
        stats = [_counters(read_text(folder / "cpu.stat")) for folder in self._limited_in_cpu]
        totals = [
            stat.get("throttled_usec", 0) / 1e6 + stat.get("throttled_time", 0) / 1e9
            for stat in stats
        ]
        return max(totals, default=None)

    def free_bytes(self) -> float:
        """What can still be taken before the machine, or any of the groups, is full."""
        rooms = [room for room in map(_memory_room, self._limited_in_memory) if room is not None]
        return float(max(0, min([_psutil().virtual_memory().available, *rooms])))

    @functools.cached_property
    def _limited_in_cpu(self) -> list[Path]:
        return list(filter(_core_limit, _group_folders(self._pid, "cpu")))

    @functools.cached_property
    def _limited_in_memory(self) -> list[Path]:
        folders = _group_folders(self._pid, "memory")
        return [folder for folder in folders if _memory_room(folder) is not None]


def _group_folders(pid: int | str, controller: str) -> Iterator[Path]:
    """The folder of the process's group and those above it, as far as they are mounted.

    The kernel states both a group's path and a mount's root as the reader's namespace sees them.
    A container often mounts only its own group, so the one is taken relative to the other.
    """
    groups: dict[str, str] = {}
    for line in read_text(f"{_PROC}/{pid}/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        groups |= dict.fromkeys(controllers.split(","), path)
    is_version_1 = controller in groups
    group = Path(groups.get(controller if is_version_1 else "", ""))
    for root, mounted_at in _mounts(controller if is_version_1 else None):
        if group.is_relative_to(root) and ".." not in (inner := group.relative_to(root)).parts:
            yield from (mounted_at / part for part in (inner, *inner.parents))


def _mounts(controller: str | None) -> Iterator[tuple[str, str]]:
    """The root and the place of each mount of a version 1 controller, or else of version 2."""
    with Ignoring(OSError):
        for line in os.fsdecode(Path(_PROC, "self/mountinfo").read_bytes()).splitlines():
            mount, _, system = line.partition(" - ")
            kind, options = system.split(" ")[0], system.split(" ")[-1]
            is_version_1 = kind == "cgroup" and controller in options.split(",")
            if is_version_1 or (kind == "cgroup2" and controller is None):
                root, mounted_at = map(_unescaped, mount.split(" ")[3:5])
                yield root, mounted_at


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)


def _numbers(folder: Path, *names: str) -> list[int]:
    """The numbers in these files, without the words and numbers that mean "no limit"."""
    words = " ".join(read_text(folder / name) for name in names).split()
    return [int(word) for word in words if word.isdigit() and int(word) < _NO_LIMIT]


def _core_limit(folder: Path) -> float | None:
    numbers = _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return numbers[0] / numbers[1] if len(numbers) == 2 else None


def _memory_room(folder: Path) -> int | None:
    """Past `memory.high` the kernel throttles a job almost to a halt, so it counts as a limit.

    Cached files do not count as used, since the kernel reclaims them first.
    """
    stat = _counters(read_text(folder / "memory.stat"))
    limits = _numbers(folder, "memory.max", "memory.high", "memory.limit_in_bytes")
    # In version 1 this includes the limits of ancestors that are not mounted.
    limit = min([*limits, stat.get("hierarchical_memory_limit", _NO_LIMIT)])
    if limit >= _NO_LIMIT:
        return None
    used = sum(_numbers(folder, "memory.current", "memory.usage_in_bytes"))
    cached = ("active_file", "inactive_file", "slab_reclaimable")
    return limit - used + sum(stat.get(f"total_{name}", stat.get(name, 0)) for name in cached)
