"""Reads the frames of a stack, which for another thread needs care."""

from __future__ import annotations

import gc
import sys
import threading
from types import FrameType

from ..runtime import lifetime

#: The threads that have the collector paused, so that a child forked meanwhile can resume it.
_pausing: set[int] = set()


def frames_from(frame: FrameType | None) -> list[FrameType]:
    """Innermost first. Only for the calling thread's own frames."""
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames


def frames_of(thread: int) -> list[FrameType]:
    """Another thread's frames, innermost first.

    Python 3.11 makes a frame object when it is first asked for, and that allocation can start a
    collection. A finalizer or callback then lets the other thread run on, and the interpreter reads
    a frame that is gone, which can crash it. From 3.12 on, no allocation starts a collection.
    """
    if sys.version_info >= (3, 12) or not gc.isenabled():
        return frames_from(sys._current_frames().get(thread))
    _pausing.add(threading.get_ident())
    gc.disable()
    try:
        return frames_from(sys._current_frames().get(thread))
    finally:
        gc.enable()
        _pausing.discard(threading.get_ident())


def _resume_in_child() -> None:
    if _pausing:
        _pausing.clear()
        gc.enable()


lifetime.after_fork(_resume_in_child)
