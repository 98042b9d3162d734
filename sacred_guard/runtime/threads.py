"""The guard's threads, which the program cannot see, wait for, or be signalled on."""

from __future__ import annotations

import _thread
import functools
import logging
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from . import boundary, lifetime

T = TypeVar("T")

#: The name and the native id of each of the guard's running threads, by its `get_ident()`.
running: dict[int, tuple[str, int]] = {}
lifetime.after_fork(running.clear)
#: The signals that the program was blocking when it last started one of these threads.
_programs_mask: set[int] = set()
#: When each thread that is in a `Task` began it.
_task_began: dict[int, float] = {}
#: There is an entry for each block that runs `between_tasks` now.
_blocks_between_tasks: set[object] = set()
lifetime.after_fork(_task_began.clear)
lifetime.after_fork(_blocks_between_tasks.clear)
#: A task that has lasted longer may be stuck, as on a frozen disk, and the program goes on.
_LONGEST_AWAITED_SECONDS = 1.0


def start(name: str, target: Callable[[], object], *, runs_programs_code: bool = False) -> None:
    """Start a thread that `threading.enumerate()` and `active_count()` leave out.

    Programs join, print and count the threads that `threading` knows, so this one is started
    below that module. Like a daemon thread, it never delays the interpreter's exit.

    It blocks signals, because one that landed on it would not wake the main thread. But a child
    process inherits that, so a thread that `runs_programs_code` blocks only what the program does.
    """
    is_started_by_program = not is_guards_thread()

    def run() -> None:
        global _programs_mask
        running[_thread.get_ident()] = name, threading.get_native_id()
        if hasattr(signal, "pthread_sigmask"):
            if not runs_programs_code:
                inherited = signal.pthread_sigmask(signal.SIG_BLOCK, _blockable())
                _programs_mask = inherited if is_started_by_program else _programs_mask
            elif not is_started_by_program:
                signal.pthread_sigmask(signal.SIG_SETMASK, _programs_mask)
        try:
            with boundary.Boundary(f"running the {name} thread"):
                target()
        finally:
            stay_unlisted()
            running.pop(_thread.get_ident(), None)

    _thread.start_new_thread(run, ())


@functools.cache
def _blockable() -> set[int]:
    """All signals but the faults, which `faulthandler` has to see on the thread at fault."""
    faults = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT}
    return set[int](signal.valid_signals()) - faults


def is_guards_thread() -> bool:
    return _thread.get_ident() in running


def stay_unlisted() -> None:
    """Take this thread out of `threading`'s list, to which `current_thread()` adds its caller."""
    if is_guards_thread():
        vars(threading)["_active"].pop(_thread.get_ident(), None)


class Task:
    """Marks a piece of work on one of the guard's threads, in which libraries may open files.

    It is a class because a thread that has just woken takes several times as long over a generator.
    """

    def __enter__(self) -> None:
        ident = _thread.get_ident()
        _task_began[ident] = time.monotonic()
        while _blocks_between_tasks:
            del _task_began[ident]
            time.sleep(0.001)
            _task_began[ident] = time.monotonic()

    def __exit__(self, *_: object) -> None:
        _task_began.pop(_thread.get_ident(), None)
        stay_unlisted()


@contextmanager
def between_tasks() -> Iterator[None]:
    """Let the tasks of other threads end before the block, and let none begin during it."""
    block, own = object(), _thread.get_ident()
    try:
        _blocks_between_tasks.add(block)
        while any(
            ident != own and time.monotonic() - began < _LONGEST_AWAITED_SECONDS
            for ident, began in _task_began.copy().items()
        ):
            time.sleep(0.001)
        yield
    finally:
        _blocks_between_tasks.discard(block)


@contextmanager
def holding(lock: threading.RLock, seconds: float) -> Iterator[None]:
    """Run the block with the lock, or without it once that has been awaited for so many seconds.

    Its holder may be stuck on a disk, or gone, as threads are after a fork and at the very end.
    """
    try:
        lock.acquire(timeout=seconds)
        yield
    finally:
        with boundary.Ignoring(RuntimeError):  # The wait ran out, or was interrupted.
            lock.release()


def _unlist_after_naming(record: logging.LogRecord) -> bool:
    """Unlist the thread after a log record was made, which asks for the thread's name."""
    stay_unlisted()
    return True


boundary.log.addFilter(_unlist_after_naming)


def sheltered(work: Callable[[], T], seconds: float = -1) -> T:
    """Do the work where no signal handler can interrupt it, and wait for it.

    Handlers run on the main thread only, so there the work is given to another thread. A handler
    that raises ends the wait, and the work still goes on to its end. This costs about 0.1 ms.
    The caller must not hold a lock that the work needs, or else must limit the wait to `seconds`,
    after which `TimeoutError` is raised.
    """
    if _thread.get_ident() != threading.main_thread().ident or sys.is_finalizing():
        return work()
    outcome: dict[str, Any] = {}
    done = _thread.allocate_lock()
    done.acquire()

    def run() -> None:
        try:
            outcome["result"] = work()
        except BaseException as error:
            outcome["error"] = error
        finally:
            stay_unlisted()
            done.release()

    try:
        start("sheltered", run, runs_programs_code=True)
    except RuntimeError as error:  # The interpreter is ending, or has too many threads.
        if not boundary.is_guards_own(error):
            raise
        return work()
    if not done.acquire(timeout=seconds):
        raise TimeoutError(f"the work did not end within {seconds:g} s")
    if "error" in outcome:
        raise outcome.pop("error")
    result: T = outcome.pop("result")
    return result
