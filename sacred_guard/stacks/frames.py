"""Reads the frames of a stack, which for another thread needs care."""

from __future__ import annotations

import gc
import sys
from itertools import accumulate, chain, compress, repeat, starmap, takewhile
from operator import attrgetter, methodcaller
from types import CodeType, FrameType
from typing import Any

#: What is kept of a frame: its code, its line and its module's globals.
Trace = tuple[CodeType, int, dict[str, Any]]

_trace_of = attrgetter("f_code", "f_lineno", "f_globals")
_ONCE = ((),)


def frames_from(frame: FrameType | None) -> list[FrameType]:
    """The stack, innermost frame first. Use this only on the calling thread's own frames."""
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames


def stack_of(thread: int) -> list[Trace]:
    """Any thread's stack, innermost first, read while that thread cannot run.

    A frame that is held while its function returns keeps that function's variables alive, and
    NumPy then refuses to resize an array. So the frames are fetched, read and dropped inside the
    single call to `list` below, by iterators that run no Python code and never release the GIL.
    The collector rests meanwhile, because before Python 3.12 any allocation can start it, and a
    finalizer would let the other thread run on.
    """
    was_enabled: list[bool] = []
    steps: list[Any] = list(
        chain(
            map(was_enabled.append, starmap(gc.isenabled, _ONCE)),
            starmap(gc.disable, _ONCE),
            map(_trace_of, _frames_when_asked(thread)),
            starmap(gc.enable, compress(_ONCE, was_enabled)),
        )
    )
    return list(filter(None, steps))


def _frames_when_asked(thread: int) -> Any:
    innermost = map(methodcaller("get", thread), starmap(sys._current_frames, _ONCE))
    return takewhile(bool, accumulate(chain(innermost, repeat("f_back")), getattr))
