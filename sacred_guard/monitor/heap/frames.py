"""Reads the variables of running functions, from any thread, and leaves the frames as they were."""

from __future__ import annotations

import dis
import functools
import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

from ...runtime import lifetime
from ...runtime.libraries import is_guard

#: The threads that have the collector paused, so that a child forked meanwhile can resume it.
_pausing: set[int] = set()


@contextmanager
def collector_paused() -> Iterator[None]:
    """Within this block no allocation starts a collection, whose finalizers could run any code."""
    if not gc.isenabled():
        yield
        return
    _pausing.add(threading.get_ident())
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        _pausing.discard(threading.get_ident())


def _resume_in_child() -> None:
    if _pausing:
        _pausing.clear()
        gc.enable()


lifetime.after_fork(_resume_in_child)


def stack_of(thread: int) -> list[FrameType]:
    """A thread's frames, innermost first, without the guard's.

    Python 3.11 makes a frame object when it is first asked for, and that allocation can start a
    collection. A finalizer then lets the other thread run on, and the interpreter reads a frame
    that is gone, which can crash it.
    """
    with collector_paused():
        frames, frame = [], sys._current_frames().get(thread)
        while frame is not None:
            # A frame of this very search would end up holding itself, and all that it had read.
            if not is_guard(frame.f_globals.get("__name__")):
                frames.append(frame)
            frame = frame.f_back
    return frames


def locals_of(frame: FrameType) -> dict[str, Any]:
    if sys.version_info >= (3, 13):
        return dict(frame.f_locals)
    # Before 3.13, reading them fills the dict that locals() returns. That would change what a
    # function that keeps it sees, and would keep the values alive until the next look.
    code = frame.f_code
    if frame.f_trace is not None or _calls_locals(code):
        return {}
    snapshot = frame.f_locals
    found = dict(snapshot)
    if sys.getrefcount(snapshot) <= 3:  # The frame's, this name and the argument.
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            snapshot.pop(name, None)
    return found


@functools.lru_cache(maxsize=256)
def _calls_locals(code: CodeType) -> bool:
    """`vars()` is the same call, and the far commoner `vars(arguments)` is not."""
    if not {"locals", "vars"}.intersection(code.co_names):
        return False
    steps = list(dis.get_instructions(code))
    return any(
        step.opname == "LOAD_GLOBAL" and step.argval in ("locals", "vars") and "CALL" in then.opname
        for step, then in zip(steps, steps[1:])
    )
