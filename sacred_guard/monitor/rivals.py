"""Who else uses the cores, the GIL and the GPU."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable, Hashable
from typing import Any

import psutil

from ..model import OWN_THREADS, OWN_WORKERS
from ..runtime.libraries import is_logger
from . import machine
from .tally import Tally

_MOST_THREADS = 64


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
        threads = {
            thread.native_id: thread
            for thread in threading.enumerate()[:_MOST_THREADS]
            if thread.native_id not in skipped
        }
        totals = {key: cpu for key in threads if (cpu := machine.thread_cpu(key)) is not None}
        for key, seconds in self._deltas.of(totals).items():
            thread = threads[key]
            module = module_of(thread)
            if is_logger(module):
                tally.logger_threads[f"{module.partition('.')[0]} background threads"] += seconds
            elif thread.name == "QueueFeederThread":  # tensorboardX sends each event through one.
                tally.logger_threads["queue feeder threads"] += seconds * _uses_tensorboardx()
            elif seconds > 0.005:
                tally.user_threads[self._describe(thread)] += seconds


def _uses_tensorboardx() -> bool:
    return any(
        type(thread).__module__.startswith("tensorboardX") for thread in threading.enumerate()
    )


class ProcessWatch:
    """CPU time of other processes on this one's cores. Costly, so used only during contention."""

    def __init__(self) -> None:
        self._deltas = Deltas()
        self._looked_at = 0.0

    def count(self, tally: Tally, trainer: machine.ThreadMeter, children: set[int]) -> None:
        cores, totals, now = trainer.cores(), {}, time.monotonic()
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error):
                totals[pid] = sum(psutil.Process(pid).cpu_times()[:2])
        totals[os.getpid()] = time.process_time() - trainer.cpu()
        elapsed, self._looked_at = now - self._looked_at, now
        for pid, seconds in self._deltas.of(totals).items():
            with contextlib.suppress(psutil.Error, OSError):
                if seconds > 0.05 * elapsed and machine.affinity(pid) & cores:
                    tally.rivals[_label(pid, children)] += seconds


def _label(pid: int, children: set[int]) -> str:
    if pid == os.getpid():
        return OWN_THREADS
    process = psutil.Process(pid)
    is_other_rank = "LOCAL_RANK" in os.environ and process.ppid() == os.getppid()
    if is_other_rank or (pid in children and _is_same_program(process)):
        return OWN_WORKERS
    return describe_process(pid)


def _is_same_program(process: psutil.Process) -> bool:
    command = process.cmdline()
    return command == psutil.Process().cmdline() or "--multiprocessing-fork" in command


def describe_process(pid: int) -> str:
    """Its script at most: the rest of a command line can hold a password."""
    try:
        process = psutil.Process(pid)
        scripts = [os.path.basename(word) for word in process.cmdline() if word.endswith(".py")]
        return f"pid {pid}, {' '.join([process.name(), *scripts[:1]])}"
    except psutil.Error:
        return f"pid {pid}"
