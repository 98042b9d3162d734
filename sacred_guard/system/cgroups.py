"""The limits that control groups put on a process's cores and memory."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path

import psutil

from ..runtime.boundary import Ignoring
from .files import PROC, counters, read_text

#: Version 1 writes "no limit" as a number near 2**63.
_NO_LIMIT = 1 << 60


class Cgroup:
    """The limits of a process's control groups and of their ancestors, in version 1 or 2."""

    def __init__(self, pid: int | str = "self") -> None:
        self._pid = pid

    def usable_cores(self, allowed: int) -> float:
        return min([float(allowed), *filter(None, map(_core_limit, self._limited_in_cpu))])

    def throttled_seconds(self) -> float | None:
        stats = [counters(read_text(folder / "cpu.stat")) for folder in self._limited_in_cpu]
        totals = [
            stat.get("throttled_usec", 0) / 1e6 + stat.get("throttled_time", 0) / 1e9
            for stat in stats
        ]
        return max(totals, default=None)

    def free_bytes(self) -> float:
        """What can still be taken before the machine, or any of the groups, is full."""
        rooms = [room for room in map(_memory_room, self._limited_in_memory) if room is not None]
        return float(max(0, min([_available_bytes(), *rooms])))

    def kills_for_memory(self) -> int:
        """How many processes of the group the kernel has killed, for its limit or the machine's."""
        counts = (counters(read_text(path)) for path in self._records_of_kills)
        return next((each["oom_kill"] for each in counts if "oom_kill" in each), 0)

    @functools.cached_property
    def _records_of_kills(self) -> list[Path]:
        """They are found once, while the process lives. Its own group's comes first."""
        names = ("memory.events", "memory.oom_control")
        return [folder / name for folder in _group_folders(self._pid, "memory") for name in names]

    @functools.cached_property
    def _limited_in_cpu(self) -> list[Path]:
        return list(filter(_core_limit, _group_folders(self._pid, "cpu")))

    @functools.cached_property
    def _limited_in_memory(self) -> list[Path]:
        folders = _group_folders(self._pid, "memory")
        return [folder for folder in folders if _memory_room(folder) is not None]


def _available_bytes() -> int:
    """The machine's available memory. psutil takes five times as long to read it on Linux."""
    found = re.search(r"MemAvailable: +(\d+) kB", read_text(f"{PROC}/meminfo", often=True))
    return 1024 * int(found[1]) if found else psutil.virtual_memory().available


def _group_folders(pid: int | str, controller: str) -> Iterator[Path]:
    """The folder of the process's group and those above it, as far as they are mounted.

    The kernel states both a group's path and a mount's root as the reader's namespace sees them.
    A container often mounts only its own group, so the one is taken relative to the other.
    """
    groups: dict[str, str] = {}
    for line in read_text(f"{PROC}/{pid}/cgroup").splitlines():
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
        for line in os.fsdecode(Path(PROC, "self/mountinfo").read_bytes()).splitlines():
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
    """What a group can still take, or None if it has no limit.

    Past `memory.high` the kernel throttles a job almost to a halt, so that counts as a limit.
    Cached files do not count as used, since the kernel reclaims them first.
    """
    stat = counters(read_text(folder / "memory.stat"))
    limits = _numbers(folder, "memory.max", "memory.high", "memory.limit_in_bytes")
    # In version 1 this includes the limits of ancestors that are not mounted.
    limit = min([*limits, stat.get("hierarchical_memory_limit", _NO_LIMIT)])
    if limit >= _NO_LIMIT:
        return None
    used = sum(_numbers(folder, "memory.current", "memory.usage_in_bytes"))
    cached = ("active_file", "inactive_file", "slab_reclaimable")
    return limit - used + sum(stat.get(f"total_{name}", stat.get(name, 0)) for name in cached)
