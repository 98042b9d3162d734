"""Watches a job for a while. It only reads, and neither pauses the job nor runs code in it."""

from __future__ import annotations

import contextlib
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from ..model import MemorySnapshot, Note, Timeline, Window
from ..model.errors import InputError
from ..model.recorded.endings import RunState
from ..model.recorded.library_use import LibraryUse
from ..model.recorded.silence import Silence
from ..spying import spy
from ..spying.calls import Program
from ..stacks.device_waits import uses_gpu
from ..system.gauges import Gauges
from ..system.tree import ProcessTree, is_running, name_of
from . import history, notes, threads
from .clocks import CpuClocks
from .logs import LogFinder
from .silence import SilenceMeter
from .trainer import find_trainer, find_worker

#: It is told the seconds that have been watched, and those that will be.
Progress = Callable[[float, float], object]

_POLL_SECONDS = 0.1
_POLLS_IN_A_SNAPSHOT = 5


def attach(pid: int, seconds: float, logs: Sequence[Path], progress: Progress) -> Timeline:
    """Watch a job, and join that to its history. Its logs are searched for if none are given."""
    named = [run for log in logs for run in history.runs_named(log)]
    try:
        if pid not in psutil.pids() or not is_running(pid):
            raise psutil.NoSuchProcess(pid)
        watcher = _Watcher(ProcessTree(pid), searches_logs=not logs)
    except (psutil.NoSuchProcess, ProcessLookupError):
        raise InputError(f"no process is running with the pid {pid}") from None
    except psutil.AccessDenied:
        raise InputError(f"the system hides process {pid}: attach as its owner") from None
    seen = watcher.watch(seconds, progress)
    return history.joined(seen, [named] if named else map(history.runs_in, watcher.found_logs()))


class _Watcher:
    def __init__(self, tree: ProcessTree, *, searches_logs: bool) -> None:
        self._trainer = trainer = find_trainer(tree)
        self._worker = find_worker(trainer)
        # These are read now, because the process may end while it is watched.
        self._name, self._unseen = name_of(trainer), notes.unseen(trainer)
        self._facts = trainer.as_dict(["cwd", "create_time"])
        self._uses_gpu = uses_gpu(trainer.pid)
        self._finder = LogFinder(tree, trainer) if searches_logs else None
        self._gauges = Gauges(tree, each_process=True)
        self._clocks = CpuClocks(tree, trainer)
        self._silence_meter = SilenceMeter(tree, trainer)
        self._silence: Silence | None = None
        self._snapshots: list[MemorySnapshot] = []
        self._use = LibraryUse()

    def watch(self, seconds: float, progress: Progress) -> Timeline:
        """Record a timeline, on a clock that starts with the watch."""
        pid, started = self._trainer.pid, time.time()
        with tempfile.TemporaryDirectory() as folder:
            samplings = [
                spy.Sampling(pid, seconds, Path(folder, "threads")),
                spy.Sampling(pid, seconds, Path(folder, "gil"), gil_only=True),
            ]
            if self._worker:
                samplings.append(spy.Sampling(self._worker.pid, seconds, Path(folder, "worker")))
            with contextlib.ExitStack() as running, contextlib.suppress(KeyboardInterrupt):
                for sampling in samplings:
                    running.enter_context(sampling)
                self._poll(seconds, progress)
            window, sources, remarks = self._window(*samplings)
        has_ended = not is_running(pid)
        return Timeline(
            "attach",
            windows=(),
            snapshots=self._snapshots,
            observed=[window] if window.seconds else [],
            sources=sources,
            notes=[notes.watched(self._name, pid, window, has_ended), *remarks, self._unseen],
            started=started,
            silence=self._silence,
            name=self._name,
            state=None if has_ended else RunState("running"),
            library_use=self._use,
        )

    def found_logs(self) -> list[Sequence[Path]]:
        """Return the groups of files that may be the job's logs, the surer group first."""
        return [self._finder.proven(), self._finder.inferred()] if self._finder else []

    def _poll(self, seconds: float, progress: Progress) -> None:
        began, polls = time.monotonic(), 0
        while is_running(self._trainer.pid):
            elapsed = time.monotonic() - began
            if self._finder:
                self._finder.poll()
            if polls % _POLLS_IN_A_SNAPSHOT == 0 or elapsed >= seconds:
                self._clocks.read()
                with contextlib.suppress(psutil.Error):
                    self._snapshots.append(self._gauges.read(elapsed, 0))
                progress(elapsed, seconds)
            if elapsed >= seconds:
                return
            polls += 1
            time.sleep(_POLL_SECONDS)
        del self._snapshots[-2:]  # A process frees its memory as it ends, which would hide a leak.

    def _window(
        self, everyone: spy.Sampling, holders: spy.Sampling, worker: spy.Sampling | None = None
    ) -> tuple[Window, dict[tuple[str, int], str], list[Note]]:
        """Return the watch as one window, the text of its lines, and notes on missing stacks."""
        pid = self._trainer.pid
        try:
            seen, gil_holders = everyone.threads(), holders.threads()
        except spy.SpyError as error:
            return self._clocks.window(pid), {}, [notes.no_stacks(self._trainer, str(error))]
        if not seen:
            return self._clocks.window(pid), {}, []
        trainer, main = threads.training_thread(seen, pid), threads.main_thread(seen, pid)
        folder, started = self._facts["cwd"] or "", self._facts["create_time"]
        program = Program(folder, started, main.stacks, uses_gpu=self._uses_gpu)
        window = self._clocks.window(trainer.id)
        worker_stacks: list[spy.Stack] = []
        with contextlib.suppress(spy.SpyError):  # A worker may end at any time.
            if worker and (in_worker := worker.threads()):
                worker_stacks = threads.main_thread(in_worker, worker.pid).stacks
        window = threads.with_stacks(window, program, trainer, seen, gil_holders, worker_stacks)
        self._silence = self._silence_meter.read(program, trainer, seen, window)
        self._use = LibraryUse(interludes=threads.interludes(program, trainer))
        return window, program.sources_of(window.sites), []
