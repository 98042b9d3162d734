"""Reads the variables of running functions, from any thread, and leaves the frames as they were."""

from __future__ import annotations

import dis
import functools
import sys
from types import CodeType, FrameType
from typing import Any

from ...runtime.libraries import is_guard
from ...stacks.frames import lazy_frames_of
from ...stacks.uninterrupted import run_uninterrupted


def programs_frames(thread: int) -> list[FrameType]:
    """Return a thread's frames, innermost first, without the guard's.

    A frame of this very search would end up holding itself, and all that it had read.
    """
    return [
        frame
        for frame in run_uninterrupted(lazy_frames_of(thread))
        if not is_guard(frame.f_globals.get("__name__"))
    ]


def locals_of(frame: FrameType) -> dict[str, Any]:
    """Return a copy of a frame's variables, or none if reading them would disturb it."""
    if sys.version_info >= (3, 13):
        return dict(frame.f_locals)
    # Before 3.13, reading them fills the dict that locals() returns. That would change what a
    # function that keeps it sees, and would keep the values alive until the next look.
    code = frame.f_code
    if frame.f_trace is not None or _calls_locals(code):
        return {}
    frames_dict = frame.f_locals
    found = dict(frames_dict)
    if sys.getrefcount(frames_dict) <= 3:  # The frame's, this name and the argument.
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            frames_dict.pop(name, None)
    return found


@functools.lru_cache(maxsize=256)
def _calls_locals(code: CodeType) -> bool:
    """Whether the code calls `locals()`, or `vars()` with no argument, which is the same."""
    if not {"locals", "vars"}.intersection(code.co_names):
        return False
    steps = list(dis.get_instructions(code))
    return any(
        step.opname == "LOAD_GLOBAL" and step.argval in ("locals", "vars") and "CALL" in then.opname
        for step, then in zip(steps, steps[1:])
    )
