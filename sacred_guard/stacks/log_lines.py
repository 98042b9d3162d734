"""Finds the lines of a function that make a log call, with the work on its arguments.

The name of the method only makes a call a candidate. Whose method it is decides.
"""

from __future__ import annotations

import dis
import re
from collections.abc import Iterator, Mapping
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from ..runtime.libraries import is_logger

#: The names that the loggers' libraries give to their calls.
_LOG_CALL = re.compile(
    r"add_(scalars?|histogram|images?|figure|video|audio|text|embedding|pr_curve)"
    r"|log(_(scalar|value|dict|metrics?|image|figure|histogram))?|record(_mean)?"
)
#: Much else has these names, so such a call does not count until it is known to be a logger's.
_COMMON_NAMES = ("log", "record", "record_mean")
_LOADS_A_NAME = ("LOAD_METHOD", "LOAD_ATTR")
_LOADS_A_GLOBAL = ("LOAD_GLOBAL", "LOAD_NAME")
_USES_THE_RESULT = ("STORE_", "RETURN_", "YIELD_")
#: From Python 3.12 on, a comprehension stores its own variable in the function that has it.
_IN_A_COMPREHENSION = ("FOR_ITER", "SWAP")


class _Statement(NamedTuple):
    method: str
    receiver: str  # The global name on which the method is called, if it is called on one.
    lines: frozenset[int]


class LogLines:
    """The lines of one function's log calls. They are corrected as its stacks are seen."""

    def __init__(self, code: CodeType, namespace: Mapping[str, Any]) -> None:
        self._is_log_call = {
            statement: _seems_a_loggers(statement, namespace) for statement in _candidates(code)
        }

    def __bool__(self) -> bool:
        return bool(self._is_log_call)

    def __contains__(self, line: int) -> bool:
        return any(line in each.lines for each, counts in self._is_log_call.items() if counts)

    def note_callee(self, line: int, function: str, module: str) -> bool:
        """Learn whose method a line calls from a frame below it. Returns whether that was news."""
        before = dict(self._is_log_call)
        for statement in before:
            if line in statement.lines and statement.method == function:
                self._is_log_call[statement] = is_logger(module)
        return self._is_log_call != before

    def excuse(self, line: int) -> bool:
        """Never count the statement on this line again. Returns whether there was one."""
        before = self._is_log_call
        self._is_log_call = {each: before[each] for each in before if line not in each.lines}
        return self._is_log_call != before


def _seems_a_loggers(statement: _Statement, namespace: Mapping[str, Any]) -> bool:
    """Judge by the object that the method is called on, or else by whether only loggers have it."""
    receiver: Any = namespace.get(statement.receiver)
    owner = receiver.__name__ if type(receiver) is ModuleType else type(receiver).__module__
    return is_logger(owner) or statement.method not in _COMMON_NAMES


def _candidates(code: CodeType) -> Iterator[_Statement]:
    """Yield the calls whose result is dropped, which tells `wandb.log` from `np.log`."""
    if not any(map(_LOG_CALL.fullmatch, code.co_names)):
        return
    starts, line = dict(dis.findlinestarts(code)), 0
    lines: list[int] = []
    method = receiver = previous = last_global = ""
    for instruction in dis.get_instructions(code):
        line, name = starts.get(instruction.offset) or line, instruction.opname
        if not lines and name in _LOADS_A_NAME and _LOG_CALL.fullmatch(instruction.argval):
            lines, method, receiver = [line], instruction.argval, last_global
        elif name == "POP_TOP" and previous.startswith("CALL"):
            if lines:
                yield _Statement(method, receiver, frozenset(lines))
            lines = []
        elif name.startswith(_USES_THE_RESULT) and previous not in _IN_A_COMPREHENSION:
            lines = []
        elif lines:
            is_condition = method == "log" and name.startswith("POP_JUMP")
            lines = [] if is_condition else [*lines, line]
        previous, last_global = name, instruction.argval if name in _LOADS_A_GLOBAL else ""
