"""Memory, threads, descriptors and child processes."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import threading
from collections import Counter
from collections.abc import Iterable

import psutil

from ...model import Holder, Reading
from ...runtime.libraries import is_logger
from .. import gpu, machine
from ..rivals import Deltas, module_of

_NOTABLE_RISE = 4
_NOTABLE_CHILD_BYTES = 8e6
_MOST_CHILDREN = 64


class Resources:
    def __init__(self, cgroup: machine.Cgroup) -> None:
        self._process, self._cgroup = psutil.Process(), cgroup
        self._least: dict[str, float] = {}
        self._child_cpu = Deltas()
        self._first_child_bytes: dict[int, float] = {}
        self._watched: dict[int, psutil.Process] = {}
        self.children: set[int] = set()
        self.children_cpu = 0.0

    def read(self, at: float, updates: float, holders: Iterable[Holder]) -> Reading:
        memory = self._process.memory_info()
        cuda_bytes, cuda_free_bytes = gpu.cuda_memory()
        return Reading(
            at=at,
            updates=updates,
            rss_bytes=memory.rss,
            reserved_bytes=memory.vms + getattr(memory, "data", 0),
            python_blocks=sys.getallocatedblocks(),
            free_bytes=self._cgroup.free_bytes(),
            cuda_bytes=cuda_bytes,
            cuda_free_bytes=cuda_free_bytes,
            holders=(*holders, *self._threads(), *self._descriptors(), *self._child_processes()),
        )

    def _has_risen(self, what: str, count: float) -> bool:
        self._least[what] = min(count, self._least.get(what, count))
        return count >= self._least[what] + _NOTABLE_RISE

    def _threads(self) -> list[Holder]:
        threads = threading.enumerate()
        if not self._has_risen("threads", len(threads)):
            return []
        name, module = _commonest((_pattern(t.name), module_of(t)) for t in threads)
        logger = is_logger(module) or any(map(is_logger, map(module_of, threads[-2:])))
        like = f"{name} from {module}"
        return [Holder("threads", "resource", len(threads), "threads", chain=like, logger=logger)]

    def _descriptors(self) -> list[Holder]:
        count = self._process.num_fds() if hasattr(self._process, "num_fds") else 0
        if not self._has_risen("descriptors", count):
            return []
        targets = [""]
        for number in range(max(0, count - 16), count):
            with contextlib.suppress(OSError):
                targets.append(_pattern(os.readlink(f"/proc/self/fd/{number}")))
        (like,) = _commonest((target,) for target in targets)
        logger = any("tfevents" in target for target in targets)
        name = "open file descriptors"
        return [Holder(name, "resource", count, "descriptors", chain=like[-80:], logger=logger)]

    def _child_processes(self) -> list[Holder]:
        self.children = self._find_children()
        has_risen = self._has_risen("children", len(self.children))
        cpu, sizes, name = {}, {}, ""
        known, self._watched = self._watched, {}
        for pid in sorted(self.children)[-_MOST_CHILDREN:]:
            with contextlib.suppress(psutil.Error):
                child = self._watched[pid] = known.get(pid) or psutil.Process(pid)
                cpu[pid], name = sum(child.cpu_times()[:2]), child.name() if has_risen else ""
                memory = child.memory_info()
                sizes[pid] = (memory.rss, getattr(memory, "data", memory.vms))
        self.children_cpu += sum(self._child_cpu.of(cpu).values())
        holders = []
        if has_risen:
            holders.append(
                Holder("child processes", "resource", len(self.children), "processes", chain=name)
            )
        first = {pid: self._first_child_bytes.get(pid, min(size)) for pid, size in sizes.items()}
        self._first_child_bytes = first
        for pid in sorted(sizes, key=lambda pid: first[pid] - min(sizes[pid]))[:2]:
            if min(sizes[pid]) - first[pid] > _NOTABLE_CHILD_BYTES:
                title = f"memory of child process {pid}"
                holders.append(Holder(title, "child", sizes[pid][1], "bytes", item_bytes=1))
        return holders

    def _find_children(self) -> set[int]:
        """psutil reads every process on the machine for this, so Linux's own list comes first."""
        pid = os.getpid()
        if os.path.exists(f"/proc/{pid}/task/{pid}/children"):
            return set(map(int, machine.read_text(f"/proc/{pid}/task/{pid}/children").split()))
        return {child.pid for child in self._process.children()}


def _pattern(name: str) -> str:
    return re.sub(r"\d+", "N", name)


def _commonest(entries: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return Counter(entries).most_common(1)[0][0]
