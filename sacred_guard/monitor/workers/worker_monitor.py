"""The thread that measures a worker from inside, and reports to the process that trains.

Every child process gets one, since any may turn out to be a worker. While the worker is idle the
thread only reads its CPU clock, at ever longer intervals, and sees whether a silent trainer is
asking where it stands.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
import time
from time import perf_counter

from ...runtime import lifetime, threads
from ...runtime.patches import Patches
from ...runtime.reporter_pipe import OUTERMOST_VARIABLE
from ...stacks.frames import frames_from
from ..silence.workers import answer
from . import mailbox, messages
from .activity import WorkerActivity
from .meter import WorkerMeter

#: Many children have ended by the end of the first nap.
_FIRST_NAP_SECONDS = 0.1
_MAX_IDLE_NAP_SECONDS = 4.0
#: A worker that is at work before its trainer counts updates asks again after this long.
_WAITING_NAP_SECONDS = 0.5
_EXIT_WAIT_SECONDS = 0.1
#: This process only forks workers, which is best done with one thread.
_FORK_SERVER = "multiprocessing.forkserver import"

_current: WorkerMonitor | None = None


def install(patches: Patches) -> None:
    """Give a monitor to this process if it may be a worker, and to each child that it forks."""

    def in_child() -> None:
        global _current
        # `subprocess` forks this way only to run a `preexec_fn`, which may need a single thread.
        modules = {frame.f_globals.get("__name__") for frame in frames_from(sys._getframe())}
        _current = None if "subprocess" in modules else WorkerMonitor()

    global _current
    patches.on_undo(lifetime.after_fork(in_child))
    patches.on_undo(lifetime.at_exit(_send_last_report))
    patches.on_undo(stop)
    if _was_started_by_python():
        _current = WorkerMonitor()


def stop() -> None:
    global _current
    monitor, _current = _current, None
    if monitor:
        monitor.stop()


def is_reporting() -> bool:
    """Whether this process is a worker of one that records the job's updates."""
    return _current is not None and _current.has_trainer()


class WorkerMonitor:
    def __init__(self) -> None:
        self._is_over = self._had_trainer = self._is_answering = False
        self._trainers: mailbox.Mailbox | None = None
        self._meter: WorkerMeter | None = None
        self._woken, self._ended = threading.Lock(), threading.Lock()
        self._woken.acquire()
        self._ended.acquire()
        threads.start("worker monitor", self._run)

    def has_trainer(self) -> bool:
        self._had_trainer = self._had_trainer or any(each.is_open for each in self._mailboxes)
        return self._had_trainer

    def stop(self, wait_seconds: float = 0) -> None:
        """End the thread, and wait this long at most for the report that it is working on."""
        if not self._is_over:
            self._is_over = True
            self._woken.release()
        if self._meter and wait_seconds:
            self._ended.acquire(timeout=wait_seconds)

    @functools.cached_property
    def _mailboxes(self) -> list[mailbox.Mailbox]:
        return mailbox.of_ancestors()

    def _nap(self, seconds: float) -> bool:
        """Sleep unless the monitor is stopped, and return whether it is to go on."""
        if not self._is_over:
            self._woken.acquire(timeout=seconds)
        return not self._is_over

    def _run(self) -> None:
        try:
            self._nap(_FIRST_NAP_SECONDS)
            activity, nap = WorkerActivity(_programs_cpu, perf_counter), _FIRST_NAP_SECONDS
            while self._nap(nap):
                self._answer_if_asked()
                if not activity.is_active():
                    nap = min(max(2 * nap, _FIRST_NAP_SECONDS), _MAX_IDLE_NAP_SECONDS)
                elif self._report():
                    nap = 0
                else:
                    nap = _WAITING_NAP_SECONDS
        finally:
            if self._meter:
                self._meter.close()
            self._ended.release()

    def _answer_if_asked(self) -> None:
        """Start a thread that answers the trainer. Finding out takes one system call."""
        asker = self._trainers = self._trainers or next(
            (m for m in self._mailboxes if m.is_open), None
        )

        def answer_while_asked() -> None:
            if asker:
                answer(asker)
            self._is_answering = False

        if asker and not self._is_answering and asker.is_asking:
            self._is_answering = True
            threads.start("worker's answers", answer_while_asked)

    def _report(self) -> bool:
        """Measure one window and report it. Returns False if it is too early for that."""
        found = messages.nearest_notice(self._mailboxes)
        if not (found and found[1].is_running):
            return False
        trainers, notice = found
        if self._meter is None:
            with threads.Task():
                self._meter = WorkerMeter(self._nap)
        if not self._meter.is_at_work():
            return False
        trainers.leave(messages.encode(self._meter.measure(notice, trainers)))
        return True


def _programs_cpu() -> float:
    """The CPU time of the process without that of the calling thread, which is the guard's."""
    return time.process_time() - time.thread_time()


def _send_last_report() -> None:
    """Have the open window reported, since a worker may live for only one epoch."""
    if _current:
        _current.stop(_EXIT_WAIT_SECONDS)


def _was_started_by_python() -> bool:
    # multiprocessing sets `_inheriting` while a new worker imports the program's main module.
    process = sys.modules.get("multiprocessing.process")
    if process and (process.parent_process() or hasattr(process.current_process(), "_inheriting")):
        return True
    has_guarded_ancestor = os.getenv(OUTERMOST_VARIABLE, str(os.getpid())) != str(os.getpid())
    return has_guarded_ancestor and _FORK_SERVER not in " ".join(getattr(sys, "orig_argv", ()))
