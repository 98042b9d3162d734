"""Reads the frames of a stack, which for another thread needs care."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, repeat, takewhile
from operator import attrgetter, methodcaller
from types import CodeType, FrameType, TracebackType
from typing import Any, NamedTuple

from ..model.recorded.places import Frame
from . import user_code
from .uninterrupted import run_uninterrupted, step

#: What is kept of a frame: its code, its line and its module's globals.
Trace = tuple[CodeType, int, dict[str, Any]]

_trace_of = attrgetter("f_code", "f_lineno", "f_globals")


class Call(NamedTuple):
    """One frame of a stack."""

    module: str
    file: str  # As it is to be shown.
    name: str  # With its class, where that is known.
    line: int
    is_users: bool
    in_loop: bool = False  # It is on the stack between updates too, so it explains nothing.
    for_log: bool = False  # Its line is part of a log call.

    @property
    def function(self) -> str:
        return self.name.rpartition(".")[2]


def frames_from(frame: FrameType | None) -> list[FrameType]:
    """Return this frame and its callers. Use it only on the calling thread's own frames."""
    return list(_with_callers([frame]))


def own_stack() -> list[Trace]:
    """Return the caller's stack, innermost first."""
    return list(map(_trace_of, frames_from(sys._getframe(1))))


def stack_at_raise(trace: TracebackType | None) -> list[Trace]:
    """Return the stack that a traceback shows, innermost first."""
    return [(frame.f_code, line, frame.f_globals) for frame, line in traceback.walk_tb(trace)][::-1]


def users_place(stack: Iterable[Trace]) -> Frame | None:
    """Return the user's innermost line."""
    for code, line, namespace in stack:
        if user_code.is_users(namespace):
            name = getattr(code, "co_qualname", code.co_name)
            return Frame(name, user_code.short_name(code.co_filename), line or 0)
    return None


def stack_of(thread: int) -> list[Trace]:
    """Return any thread's stack, innermost first, read while that thread cannot run.

    A frame that is held while its function returns keeps that function's variables alive, and
    NumPy then refuses to resize an array. So no frame outlasts the reading.
    """
    return run_uninterrupted(map(_trace_of, lazy_frames_of(thread)))


def other_threads_stacks() -> dict[int, list[Trace]]:
    """Return the stack of each thread but the caller's.

    Python lists every thread to find one, so calling `stack_of` for each would take quadratic time.
    """
    (innermost,) = run_uninterrupted(step(sys._current_frames))
    del innermost[threading.get_ident()]  # It refers to this call, which would hold itself.
    return {
        thread: run_uninterrupted(map(_trace_of, _with_callers([frame])))
        for thread, frame in innermost.items()
    }


def lazy_frames_of(thread: int) -> Iterator[FrameType]:
    """Return an iterator over a thread's frames, innermost first, for `run_uninterrupted`.

    Python 3.11 makes a frame object when it is first asked for. If that allocation let the other
    thread run on, the interpreter would read a frame that is gone, and could crash.
    """
    return _with_callers(map(methodcaller("get", thread), step(sys._current_frames)))


def _with_callers(innermost: Iterable[FrameType | None]) -> Iterator[FrameType]:
    """Follow `f_back` from the one frame in `innermost`, without running any Python code."""
    frame_then_names: Iterator[Any] = chain(innermost, repeat("f_back"))
    return takewhile(bool, accumulate(frame_then_names, getattr))
