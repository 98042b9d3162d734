"""Works out how the program is ending, with no signal handler and no hook for exceptions.

Python keeps an uncaught exception in `sys.last_value`, but no trace of a `SystemExit`. So the calls
that exit are noted as they are made, and the main thread's outermost frame shows afterwards
whether the program raised or returned.
"""

from __future__ import annotations

import builtins
import dataclasses
import functools
import opcode
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from ... import journal
from ...model.recorded.endings import RunState, kind_of_code, kind_of_error
from ...runtime import lifetime, reporter_pipe, signals
from ...runtime.boundary import Boundary
from ...runtime.patches import Patches
from ...runtime.secrets import redact
from ...stacks.frames import Trace, lazy_frames_of, own_stack, stack_at_raise, users_place
from ...stacks.uninterrupted import run_uninterrupted

_MAX_ERROR_CHARS = 300
_RETURNS = {opcode.opmap.get(name) for name in ("RETURN_VALUE", "RETURN_CONST")}


@dataclasses.dataclass
class _Seen:
    outermost: FrameType | None = None
    exit_call: RunState | None = None  # Of the latest `sys.exit`, which the program may catch.
    final: RunState | None = None


_seen = lifetime.PerProcess(_Seen)


def intercept(patches: Patches) -> None:
    """Note each call of `sys.exit`, `exit`, `quit` and `os._exit`, and let it take its course."""

    def note_final(code: object) -> None:
        _seen.get().final = _state_of_exit(code, sys.exc_info()[1])

    def note_and_call(original: Any, *args: Any, **kwargs: Any) -> Any:
        _note_exit(*args[:1])
        return original(*args, **kwargs)

    if type(sys.exit) is type(len):
        patches.replace(sys, "exit", _noting(sys.exit))
    else:  # The program's own replacement, such as a mock, may return a value.
        patches.wrap(sys, "exit", note_and_call)
    if (quitter := type(getattr(builtins, "exit", None))).__module__ == "_sitebuiltins":
        patches.replace(quitter, "__call__", _noting(functools.partial(quitter.__call__, None)))
    lifetime.intercept_exits(patches, note_final)


def _note_exit(code: object = None) -> None:
    if threading.get_ident() == threading.main_thread().ident:
        with Boundary("noting an exit"):
            _seen.get().exit_call = _state_of_exit(code, sys.exc_info()[1])


def _noting(exit_function: Callable[..., object]) -> type:
    """Give a stand-in that notes its call, and adds no frame to the traceback of the exit.

    Sacred stores that traceback. Calling a class runs `__new__` to its end, and only then
    `__init__`, so none of the guard's code is on the stack when the original raises.
    """

    def note(cls: Any, code: object = None, *more: object) -> object:
        _note_exit(code)
        return object.__new__(cls)

    names = {"__module__": "sys", "__doc__": sys.exit.__doc__}
    return type("exit", (), {"__new__": note, "__init__": staticmethod(exit_function), **names})


def note_main_frame() -> None:
    """Keep the main thread's outermost frame, which lives as long as the program anyway."""
    if frames := run_uninterrupted(lazy_frames_of(threading.main_thread().ident or 0)):
        _seen.get().outermost = frames[-1]


def present_state() -> RunState:
    """The state of a run that ends now, which is the process's own if that is ending too."""
    if not lifetime.is_ending:
        return RunState("finished")
    seen = _seen.get()
    seen.final = seen.final or _state_at_exit(seen)
    seen.outermost = None  # It would keep the program's globals from being finalised.
    return seen.final


def state_after(error: BaseException | None) -> RunState:
    """The state of a run that this exception has ended, or that ended with none."""
    if error is None:
        return RunState("finished")
    stack = stack_at_raise(error.__traceback__)
    if isinstance(error, SystemExit):
        return _state_of_exit(error.code, error.__context__, stack)
    text = _last_line(error)
    kind = "interrupted" if _is_in_handler(stack) else kind_of_error(text)
    if kind == "failed" and error.__cause__:  # A framework may wrap a refusal in its own error.
        cause = _last_line(error.__cause__)
        if kind_of_error(cause) == "out_of_memory":
            kind, text = "out_of_memory", cause
    return RunState(kind, redact(text)[:_MAX_ERROR_CHARS], place=users_place(stack))


def _state_at_exit(seen: _Seen) -> RunState:
    frame, trace = seen.outermost, getattr(sys, "last_traceback", None)
    # A notebook or a test runner sets this too, for an exception that it has caught.
    if trace and (trace.tb_frame is frame or frame is trace.tb_frame.f_back is None):
        return state_after(sys.last_value)
    if frame is None or frame.f_code.co_code[frame.f_lasti] in _RETURNS:
        return RunState("finished", code=0)
    return seen.exit_call or RunState("finished", awaits_code=True)


def _state_of_exit(
    code: object, handled: BaseException | None, stack: Sequence[Trace] = ()
) -> RunState:
    """The state after an exit with this code. `handled` is the exception that led to it."""
    stack = stack or own_stack()
    number = code & 0xFF if isinstance(code, int) else int(code is not None)
    kind = "interrupted" if _is_in_handler(stack) else kind_of_code(number)
    is_a_reason = kind == "failed" or isinstance(handled, KeyboardInterrupt)
    if handled and is_a_reason and not isinstance(handled, SystemExit):
        return dataclasses.replace(state_after(handled), code=number)
    message = redact(code)[:_MAX_ERROR_CHARS] if type(code) is str else ""
    place = None if kind == "finished" else users_place(stack)
    return RunState(kind, message, number, place=place)


def _is_in_handler(stack: Sequence[Trace]) -> bool:
    """Whether the program's own handler of Ctrl-C or SIGTERM is on the stack."""
    handlers = map(signal.getsignal, (signal.SIGINT, signal.SIGTERM))
    codes = set(map(signals.code_of, filter(callable, handlers)))
    return any(code in codes for code, _, _ in stack)


def _last_line(error: BaseException) -> str:
    """The exception's name and message. Of a worker's whole traceback, only the ends are kept."""
    name = "MemoryError" if isinstance(error, MemoryError) else type(error).__name__
    lines = str(error).strip().splitlines()
    if any(line.startswith("Original Traceback") for line in lines):
        lines = [lines[0], lines[-1]]
    return ": ".join(filter(None, (name, " ".join(lines))))


def _at_exit() -> None:
    """Tell the reporter of a lack of memory, in case it came before there was any journal."""
    if (state := present_state()).kind == "out_of_memory":
        reporter_pipe.send(reporter_pipe.pipe_of_launch(), "state", journal.encode(state).decode())


lifetime.at_exit(_at_exit)
