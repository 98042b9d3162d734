"""Recognises an exception that a signal handler raised while the guard's code was running.

Python runs a handler on the main thread, between any two instructions. What the handler raises
looks as if the interrupted code had raised it, but it belongs to the program.
"""

from __future__ import annotations

import signal
from types import CodeType, FrameType

_HAS_STAR_ARGUMENTS = 0x04
_SIGNALS = signal.valid_signals()


def came_from_handler(error: BaseException) -> bool:
    """Whether the traceback passes through a handler, below the frame that caught it."""
    entry = error.__traceback__
    handlers = None  # Listing them is slow, and most errors pass only through the guard's code.
    while entry and entry.tb_next:
        caller, entry = entry.tb_frame, entry.tb_next
        if str(entry.tb_frame.f_globals.get("__name__")).startswith("sacred_guard."):
            continue
        handlers = handlers or set(map(code_of, filter(callable, map(signal.getsignal, _SIGNALS))))
        if entry.tb_frame.f_code in handlers or _was_given(entry.tb_frame, caller):
            return True
    return False


def code_of(handler: object) -> CodeType | None:
    handler = getattr(handler, "func", handler)  # A partial wraps the function.
    function = handler if hasattr(handler, "__code__") else getattr(handler, "__call__", None)  # noqa: B004
    return getattr(function, "__code__", None)


def _was_given(frame: FrameType, interrupted: FrameType) -> bool:
    """Whether a frame was passed the interrupted one, as a handler that removed itself was."""
    code, values = frame.f_code, frame.f_locals
    arguments = [values.get(name) for name in code.co_varnames[: code.co_argcount]]
    if code.co_flags & _HAS_STAR_ARGUMENTS:
        rest = values.get(code.co_varnames[code.co_argcount + code.co_kwonlyargcount])
        arguments += rest if type(rest) is tuple else ()
    return any(argument is interrupted for argument in arguments)
