"""Reads one process's memory and limits from Linux, or what psutil gives on another system."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from ..runtime.boundary import Ignoring
from ..runtime.imports import OwnImports
from .files import read_text, stat_fields

_SIZE = re.compile(r"\n(VmSize|VmData|VmSwap|RssAnon|RssShmem|Shared_Dirty):\s+(\d+) kB")


class Status(NamedTuple):
    rss_bytes: float
    reserved_bytes: float
    threads: int
    faults: int = 0


def status_of(pid: int) -> Status | None:
    """Mapped files are left out of the resident memory: the kernel can always drop their pages."""
    sizes = _sizes(f"/proc/{pid}/status")
    counts = stat_fields(pid)
    if "RssAnon" not in sizes or not counts:
        return None if "RssAnon" in _sizes("/proc/self/status") else _portable_status(pid)
    return Status(
        rss_bytes=sizes["RssAnon"] + sizes["RssShmem"] + sizes.get("VmSwap", 0),
        # Only the first counts shared memory, and only the second a thread's heap as it grows.
        reserved_bytes=sizes["VmSize"] + sizes["VmData"],
        threads=int(counts[17]),
        faults=int(counts[7]),
    )


def _portable_status(pid: int) -> Status:
    with OwnImports():
        import psutil

    process = psutil.Process(pid)
    memory = process.memory_info()
    return Status(memory.rss, memory.vms, process.num_threads())


def cpu_seconds(pid: int) -> float:
    """With the children that it has waited for, or zero once it is gone.

    On Linux this takes a third of the system calls that psutil makes.
    """
    if counts := stat_fields(pid):
        return sum(map(int, counts[11:15])) / os.sysconf("SC_CLK_TCK")
    return 0 if stat_fields(os.getpid()) else _portable_cpu_seconds(pid)


def _portable_cpu_seconds(pid: int) -> float:
    with OwnImports():
        import psutil
    with Ignoring(psutil.Error):
        return sum(psutil.Process(pid).cpu_times()[:4])
    return 0


def shared_bytes(pid: int) -> float:
    """Written pages that another process maps too. This takes milliseconds for each gigabyte."""
    return _sizes(f"/proc/{pid}/smaps_rollup").get("Shared_Dirty", 0)


def _sizes(path: str) -> dict[str, int]:
    return {name: 1024 * int(amount) for name, amount in _SIZE.findall(read_text(path))}


def may_have_children(pid: int) -> bool:
    """One system call, which reaps nothing, spares most programs a search of all processes."""
    if pid != os.getpid() or not hasattr(os, "waitid"):
        return True
    with Ignoring(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return True
    return False


def descriptors(pid: int) -> list[int]:
    with Ignoring(OSError):
        return sorted(map(int, os.listdir(f"/proc/{pid}/fd")))
    return []


def descriptor_limit(pid: int) -> int | None:
    return _soft_limit(pid, "open files")


def task_limit(pid: int) -> int | None:
    """Threads count as processes here."""
    return _soft_limit(pid, "processes")


def _soft_limit(pid: int, name: str) -> int | None:
    found = re.search(rf"^Max {name} +(\d+)", read_text(f"/proc/{pid}/limits"), re.M)
    return int(found[1]) if found else None
