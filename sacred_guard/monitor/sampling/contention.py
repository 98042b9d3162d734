"""Measures who else uses the cores and the GIL, and what the whole job uses."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import psutil

from ...model import OWN_THREADS, OWN_WORKERS
from ...runtime import threads
from ...runtime.boundary import Ignoring
from ...runtime.budget import CpuBudget
from ...runtime.libraries import is_logger
from ...runtime.reporter_pipe import REPORTER_NAME
from ...runtime.settings import LAUNCHED_VARIABLE
from ...system import machine, processes
from ...system.cgroups import Cgroup
from ...system.tree import ProcessTree, name_of
from ..updates.tally import Tally

_MAX_THREADS = 64
#: Less than this is not worth naming: seconds of a thread, and the share of a core of a process.
_MIN_THREAD_SECONDS, _MIN_RIVAL_SHARE = 0.005, 0.05
_GUARDS_THREADS = "sacred-guard's writer threads"


class Deltas:
    """Turns running totals into their growth since the last round, and forgets what has gone."""

    def __init__(self) -> None:
        self._before: dict[Any, float] = {}

    def of(self, totals: dict[Any, float]) -> dict[Any, float]:
        before, self._before = self._before, totals
        return {
            key: total - before[key]
            for key, total in totals.items()
            if total > before.get(key, total)
        }


def module_of(thread: threading.Thread) -> str:
    """The module of the code that a thread runs."""
    target = vars(thread).get("_target")
    return str(getattr(target, "__module__", None) or type(thread).__module__)


class ThreadWatch:
    """Measures the CPU time of the other Python threads, which compete for the GIL."""

    def __init__(self, describe: Callable[[threading.Thread], str]) -> None:
        self._describe = describe
        self._deltas = Deltas()

    def count(self, tallies: Sequence[Tally], skipped: set[Hashable]) -> None:
        """Share what the threads used since the last call among these windows, by their lengths.

        Given to one window alone, it would make the pace that is left over jump up and down.
        """
        used, length = self._used(skipped), sum(tally.seconds for tally in tallies)
        for tally in tallies:
            for name, seconds in used.logger_threads.items():
                tally.logger_threads[name] += seconds * tally.seconds / length
            for name, seconds in used.user_threads.items():
                tally.user_threads[name] += seconds * tally.seconds / length

    def _used(self, skipped: set[Hashable]) -> Tally:
        tally = Tally()
        listed = {thread.native_id: thread for thread in threading.enumerate()[:_MAX_THREADS]}
        guards = {native_id for _, native_id in list(threads.running.values())}
        times = {key: machine.thread_cpu(key) for key in {*listed, *guards} - skipped}
        totals = {key: cpu for key, cpu in times.items() if cpu is not None}
        for key, seconds in self._deltas.of(totals).items():
            if key in guards:
                tally.logger_threads[_GUARDS_THREADS] += seconds
            elif is_logger(module := module_of(listed[key])):
                tally.logger_threads[f"{module.partition('.')[0]} background threads"] += seconds
            elif listed[key].name == "QueueFeederThread":
                # tensorboardX sends each event through one of these.
                if any(module_of(each).startswith("tensorboardX") for each in listed.values()):
                    tally.logger_threads["queue feeder threads"] += seconds
            elif seconds > _MIN_THREAD_SECONDS:
                tally.user_threads[self._describe(listed[key])] += seconds
        return tally


class JobMeter:
    """Measures the CPU time of the job, the I/O of this process, and what the machine withholds."""

    def __init__(self, budget: CpuBudget) -> None:
        self._budget, self._cgroup, self._deltas = budget, Cgroup(), Deltas()
        self._descendants_cpu = processes.IdleCache(processes.cpu_seconds)
        self._read_at = 0.0

    def read(self, now: float, seconds: float, cores: int, descendants: set[int]) -> dict[str, Any]:
        """Give fields for a window of so many seconds, at the rates since the last call.

        Each key of `totals` is a field of `Window`, and each value a running total or None.
        """
        totals = {
            "job_cpu": self._job_cpu(descendants),
            "guard_cpu": sum(self._budget.spent.values()),
            "steal": machine.steal_seconds(),
            "throttled": self._cgroup.throttled_seconds(),
            "io_bytes": machine.io_bytes(),
        }
        known = {name: total for name, total in totals.items() if total is not None}
        share, self._read_at = min(seconds / max(now - self._read_at, 1e-9), 2), now
        grown = self._deltas.of(known)
        used = {name: grown.get(name, 0) * share for name in known}
        return used | {"cores": self._cgroup.usable_cores(cores)}

    def _job_cpu(self, descendants: set[int]) -> float:
        """The CPU time of the job's processes, ended ones too, without what measuring took."""
        times = os.times()
        own = time.process_time() + times.children_user + times.children_system
        guards = self._budget.spent["trainer"] + self._budget.spent["workers"]
        return own + sum(self._descendants_cpu.read(descendants).values()) - guards


class ProcessWatch:
    """Measures the CPU time of the other processes on this one's cores, during contention."""

    def __init__(self, budget: CpuBudget, is_part_of_more: bool) -> None:
        """`is_part_of_more` is set in a rank or a worker, whose job begins at its parent."""
        self._budget = budget
        launched = os.environ.get(LAUNCHED_VARIABLE)
        roots = [pid for pid in machine.ancestors() if str(pid) == launched]
        self._root = roots[0] if roots else os.getppid() if is_part_of_more else os.getpid()
        self._job: ProcessTree | None = None
        self._deltas = Deltas()
        self._looked_at = 0.0

    def count(self, tally: Tally, trainer: machine.ThreadMeter, own_pids: set[int]) -> None:
        cores, now = trainer.cores(), time.monotonic()
        with Ignoring(psutil.Error):
            self._job = self._job or ProcessTree(self._root)
            own_pids = own_pids | {process.pid for process in self._job.processes()}
        totals = {pid: processes.cpu_clock(pid) for pid in psutil.pids()}
        totals[os.getpid()] = time.process_time() - trainer.cpu() - self._budget.spent["trainer"]
        elapsed, self._looked_at = now - self._looked_at, now
        for pid, seconds in self._deltas.of(totals).items():
            with Ignoring(psutil.Error, OSError):
                is_rival = seconds > _MIN_RIVAL_SHARE * elapsed and machine.affinity(pid) & cores
                if is_rival and psutil.Process(pid).name() != REPORTER_NAME:
                    own = OWN_THREADS if pid == os.getpid() else OWN_WORKERS
                    tally.rivals[own if pid in own_pids else describe_process(pid)] += seconds


def describe_process(pid: int) -> str:
    with Ignoring(psutil.Error):
        return f"pid {pid}, {name_of(psutil.Process(pid))}"
    return f"pid {pid}"
