"""Who else uses the cores and the GIL, and what the whole job uses."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Hashable
from typing import Any

import psutil

from ...model import OWN_THREADS, OWN_WORKERS
from ...runtime import threads
from ...runtime.boundary import Ignoring
from ...runtime.libraries import is_logger
from ...runtime.settings import LAUNCHED_VARIABLE
from ...system import machine, processes
from ...system.tree import ProcessTree, name_of
from ..updates.tally import Tally

_MAX_THREADS = 64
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
    """CPU time of the other Python threads, which compete with training for the GIL."""

    def __init__(self, describe: Callable[[threading.Thread], str]) -> None:
        self._describe = describe
        self._deltas = Deltas()

    def count(self, tally: Tally, skipped: set[Hashable]) -> None:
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
            elif seconds > 0.005:
                tally.user_threads[self._describe(listed[key])] += seconds


class JobMeter:
    """What this process and its descendants have used, and what the machine has withheld."""

    def __init__(self) -> None:
        self._cgroup, self._deltas = machine.Cgroup(), Deltas()
        self._read_at = 0.0

    def read(self, now: float, seconds: float, cores: int, descendants: set[int]) -> dict[str, Any]:
        """Fields of a sample of so many seconds, at the rates since the last call."""
        totals = {
            "job_cpu": _job_cpu(descendants),
            "steal": machine.steal_seconds(),
            "throttled": self._cgroup.throttled_seconds(),
            "io_bytes": machine.io_bytes(),
        }
        known = {name: total for name, total in totals.items() if total is not None}
        share, self._read_at = min(seconds / max(now - self._read_at, 1e-9), 2), now
        grown = self._deltas.of(known)
        used = {name: grown.get(name, 0) * share for name in known}
        return used | {"cores": self._cgroup.usable_cores(cores)}


def _job_cpu(descendants: set[int]) -> float:
    """The times of a process include those of the children that it has waited for."""
    return time.process_time() + sum(os.times()[2:4]) + sum(map(processes.cpu_seconds, descendants))


class ProcessWatch:
    """CPU time of other processes on this one's cores. Costly, so used only during contention."""

    def __init__(self, is_part_of_more: bool) -> None:
        """The job of a rank or a worker begins above it, as does that of a launch script."""
        launched = os.environ.get(LAUNCHED_VARIABLE)
        roots = [pid for pid in machine.ancestors() if str(pid) == launched]
        self._root = roots[0] if roots else os.getppid() if is_part_of_more else os.getpid()
        self._job: ProcessTree | None = None
        self._deltas = Deltas()
        self._looked_at = 0.0

    def count(self, tally: Tally, trainer: machine.ThreadMeter, own_pids: set[int]) -> None:
        cores, totals, now = trainer.cores(), {}, time.monotonic()
        with Ignoring(psutil.Error):
            self._job = self._job or ProcessTree(self._root)
            own_pids = own_pids | {process.pid for process in self._job.processes()}
        for pid in psutil.pids():
            with Ignoring(psutil.Error):
                totals[pid] = sum(psutil.Process(pid).cpu_times()[:2])
        totals[os.getpid()] = time.process_time() - trainer.cpu()
        elapsed, self._looked_at = now - self._looked_at, now
        for pid, seconds in self._deltas.of(totals).items():
            with Ignoring(psutil.Error, OSError):
                if seconds > 0.05 * elapsed and machine.affinity(pid) & cores:
                    own = OWN_THREADS if pid == os.getpid() else OWN_WORKERS
                    tally.rivals[own if pid in own_pids else describe_process(pid)] += seconds


def describe_process(pid: int) -> str:
    with Ignoring(psutil.Error):
        return f"pid {pid}, {name_of(psutil.Process(pid))}"
    return f"pid {pid}"
