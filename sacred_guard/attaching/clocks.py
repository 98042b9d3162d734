"""Measures the CPU time of a job, of its threads and of the processes that share its cores."""

from __future__ import annotations

import contextlib
import os
import time
from collections import defaultdict
from typing import NamedTuple

import psutil

from ..model import OWN_THREADS, OWN_WORKERS, Window
from ..monitor.sampling.contention import describe_process
from ..system import machine
from ..system.cgroups import Cgroup
from ..system.tree import ProcessTree, is_running

#: Of one core. A process that uses less is no rival worth naming.
_MIN_RIVAL_SHARE = 0.05


class _Totals(NamedTuple):
    at: float
    threads: dict[int, tuple[float, float] | None]  # Time on a core, and waiting for one.
    job_cpu: float
    steal: float | None
    throttled: float | None


class CpuClocks:
    def __init__(self, tree: ProcessTree, trainer: psutil.Process) -> None:
        self._tree, self._trainer = tree, trainer
        self._cgroup = Cgroup(trainer.pid)
        self._cores = machine.affinity(trainer.pid)
        self._usable_cores = self._cgroup.usable_cores(len(self._cores))
        self._cpu_before = _cpu_of_every_process()
        self._first = self._last = self._totals()

    def read(self) -> None:
        """Read the totals. This is done often, as a process that has ended cannot be read."""
        with contextlib.suppress(psutil.Error):
            totals = self._totals()
            if is_running(self._trainer.pid):
                self._last = totals

    def window(self, thread: int) -> Window:
        """Return the times up to the last `read`. An unknown thread is taken for the main one."""
        first, last = self._first, self._last
        spent = {
            key: (after[0] - before[0], after[1] - before[1])
            for key, after in last.threads.items()
            if after and (before := first.threads.get(key) or (0.0, 0.0))
        }
        seconds = last.at - first.at
        cpu, cpu_wait = spent.pop(thread if thread in spent else self._trainer.pid, (None, None))
        return Window(
            end=seconds,
            seconds=seconds,
            updates=0,
            steps=0,
            cpu=cpu,
            cpu_wait=cpu_wait,
            steal=_rise(first.steal, last.steal),
            throttled=_rise(first.throttled, last.throttled),
            job_cpu=max(0.0, last.job_cpu - first.job_cpu),
            cores=self._usable_cores,
            rivals=self._rivals(seconds, sum(on_core for on_core, _ in spent.values())),
        )

    def _totals(self) -> _Totals:
        pid = self._trainer.pid
        ids = [pid]
        with contextlib.suppress(psutil.AccessDenied):
            ids = [thread.id for thread in self._trainer.threads()]
        return _Totals(
            time.monotonic(),
            {key: machine.thread_times(key, pid) for key in ids},
            self._tree.cpu_seconds(),
            machine.steal_seconds(),
            self._cgroup.throttled_seconds(),
        )

    def _rivals(self, seconds: float, other_threads_cpu: float) -> dict[str, float]:
        workers = {process.pid for process in self._tree.processes()}
        rivals = defaultdict(float, {OWN_THREADS: other_threads_cpu})
        for pid, total in _cpu_of_every_process().items():
            used = total - self._cpu_before.get(pid, 0)
            if pid not in (self._trainer.pid, os.getpid()) and used > _MIN_RIVAL_SHARE * seconds:
                with contextlib.suppress(OSError):
                    if machine.affinity(pid) & self._cores:
                        rivals[OWN_WORKERS if pid in workers else describe_process(pid)] += used
        return {name: used for name, used in rivals.items() if used > _MIN_RIVAL_SHARE * seconds}


def _cpu_of_every_process() -> dict[int, float]:
    times = {each.pid: each.info["cpu_times"] for each in psutil.process_iter(["cpu_times"])}
    return {pid: spent.user + spent.system for pid, spent in times.items() if spent}


def _rise(before: float | None, after: float | None) -> float | None:
    return None if before is None or after is None else after - before
