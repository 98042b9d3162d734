"""Reads the memory, threads and descriptors of a process and its descendants into a snapshot."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import psutil

from ..model.recorded.memory import RESOURCE, Children, Holder, MemorySnapshot
from ..runtime.boundary import Ignoring
from ..runtime.budget import CpuBudget
from . import machine, processes
from .cgroups import Cgroup
from .processes import Status
from .tree import ProcessTree, name_of

#: A count is recorded once it is this far above its lowest.
_NOTABLE_RISE = 4
_NEWEST_DESCRIPTORS = 16
_MAX_GROUPS = 8
#: A process smaller than this shares too little with its parent to be worth a walk of its pages.
_SMALL_BYTES = 16e6
#: Pages are walked again once the faults, each of which may be a copy, have risen by this factor.
_MORE_FAULTS = 1.4
_COPIED_BYTES = 8e6
_WALKING = "walking pages"


class _PageWalk(NamedTuple):
    pid: int
    faults: int
    shared: float
    is_copying: bool  # The process has lost shared pages since the walk before.


class Gauges:
    def __init__(
        self,
        tree: ProcessTree | None,
        budget: CpuBudget | None = None,
        *,
        each_process: bool = False,
    ) -> None:
        """Without a tree it reads this process alone, as a worker whose parent reads the rest.

        `each_process` counts the threads and descriptors of the descendants too.
        """
        self._tree, self._pid = tree, tree.root if tree else os.getpid()
        self._each_process = each_process
        self._cgroup = Cgroup(self._pid) if tree else None
        self._least: dict[str, float] = {}
        self._names: dict[int, str] = {}
        self._walks: dict[str, _PageWalk] = {}  # By the name of the process.
        self._statuses = processes.IdleCache(processes.status_of)
        self._budget = budget or CpuBudget()

    @property
    def child_pids(self) -> set[int]:
        return set(self._names)

    def read(self, at: float, updates: float) -> MemorySnapshot:
        status, others = processes.status_of(self._pid) or Status(0, 0, 0), self._descendants()
        holders = [*self._counts(self._pid, status, ""), *self._processes()]
        for pid in others if self._each_process else ():
            holders += self._counts(pid, others[pid], f" of {self._names[pid]} (pid {pid})")
        return MemorySnapshot(
            at=at,
            updates=updates,
            rss_bytes=status.rss_bytes,
            reserved_bytes=status.reserved_bytes,
            free_bytes=self._free_bytes(),
            holders=tuple(holders),
            inherited_bytes=None if self._tree else self._inherited_by("", self._pid, status),
            children=self._groups(others),
        )

    def _free_bytes(self) -> float | None:
        if self._cgroup is None:
            return None
        return min(self._cgroup.free_bytes(), processes.address_room(self._pid))

    def _descendants(self) -> dict[int, Status]:
        if self._tree is None or not (self._names or processes.may_have_children(self._pid)):
            return {}
        members = {process.pid: process for process in self._tree.processes()[1:]}
        found, known, self._names = {}, self._names, {}
        for pid, status in self._statuses.read(members).items():
            with Ignoring(psutil.Error):  # It may end at any moment.
                if status:
                    self._names[pid] = known.get(pid) or name_of(members[pid])
                    found[pid] = status
        return found

    def _groups(self, statuses: dict[int, Status]) -> tuple[Children, ...]:
        groups = []
        for name in set(self._names.values()):
            members = {pid: each for pid, each in statuses.items() if self._names[pid] == name}
            # Like processes share alike, so the pages of one are walked for all.
            largest = max(members, key=lambda pid: (members[pid].rss_bytes // _SMALL_BYTES, -pid))
            shared = self._inherited_by(name, largest, members[largest])
            sharing = [each.rss_bytes for each in members.values() if each.rss_bytes > _SMALL_BYTES]
            group = Children(
                name=name,
                pids=tuple(members),
                rss_bytes=sum(status.rss_bytes for status in members.values()),
                reserved_bytes=sum(status.reserved_bytes for status in members.values()),
                inherited_bytes=shared and sum(min(shared, size) for size in sharing),
            )
            groups.append(group)
        return tuple(sorted(groups, key=lambda group: -group.rss_bytes)[:_MAX_GROUPS])

    def _inherited_by(self, name: str, pid: int, status: Status) -> float | None:
        """The bytes that a process shares with its parent, as of the last walk of its pages."""
        if status.rss_bytes < _SMALL_BYTES:
            return 0
        last = self._walks.get(name)
        if last is None or self._is_worth_another_walk(last, pid, status):
            with self._budget.timing(_WALKING):
                shared = processes.shared_bytes(pid)
            lost = last.shared - shared if last and last.pid == pid else 0
            last = self._walks[name] = _PageWalk(pid, status.faults, shared, lost > _COPIED_BYTES)
        return min(last.shared, status.rss_bytes)

    def _is_worth_another_walk(self, last: _PageWalk, pid: int, status: Status) -> bool:
        has_changed = last.pid != pid or status.faults > _MORE_FAULTS * last.faults
        # Copying is evidence of a fault, so following it to its end is no routine.
        is_allowed = self._budget.allows() if last.is_copying else self._budget.allows(_WALKING)
        return has_changed and last.shared > _SMALL_BYTES and is_allowed

    def _has_risen(self, what: str, count: float) -> bool:
        self._least[what] = min(count, self._least.get(what, count))
        return count >= self._least[what] + _NOTABLE_RISE

    def _counts(self, pid: int, status: Status, whose: str) -> Iterator[Holder]:
        if self._has_risen(name := f"threads{whose}", status.threads):
            yield Holder(name, RESOURCE, status.threads, "threads", limit=processes.task_limit(pid))
        numbers = processes.descriptors(pid)
        if self._has_risen(name := f"open file descriptors{whose}", len(numbers)):
            targets = [machine.descriptor_target(pid, n) for n in numbers[-_NEWEST_DESCRIPTORS:]]
            yield Holder(
                name,
                RESOURCE,
                len(numbers),
                "descriptors",
                chain=commonest(re.sub(r"/tmp\w+$", "/tmp*", each) for each in targets)[-80:],
                limit=processes.descriptor_limit(pid),
                logger=sum("tfevents" in target for target in targets) > len(targets) / 4,
            )

    def _processes(self) -> Iterator[Holder]:
        if self._has_risen(name := "child processes", count := len(self._names)):
            like, limit = commonest(self._names.values()), processes.task_limit(self._pid)
            yield Holder(name, RESOURCE, count, "processes", chain=like, limit=limit)


def commonest(names: Iterable[str]) -> str:
    """The commonest pattern, with N for each number."""
    return Counter(re.sub(r"\d+", "N", name) for name in names).most_common(1)[0][0]
