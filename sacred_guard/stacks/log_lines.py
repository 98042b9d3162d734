"""Finds the lines of a function that make a log call, with the work on its arguments."""

from __future__ import annotations

import dis
import re
from types import CodeType

#: The names that the loggers' libraries give to their calls.
_LOG_CALL = re.compile(
    r"add_(scalars?|histogram|images?|figure|video|audio|text|embedding|pr_curve)"
    r"|log(_(scalar|value|dict|metrics?|image|figure|histogram))?|record(_mean)?"
)
_LOADS_A_NAME = ("LOAD_METHOD", "LOAD_ATTR")
_USES_THE_RESULT = ("STORE_", "RETURN_", "YIELD_")
#: From Python 3.12 on, a comprehension stores its own variable in the function that has it.
_IN_A_COMPREHENSION = ("FOR_ITER", "SWAP")


def log_lines(code: CodeType) -> set[int]:
    """Return the lines of calls whose result is dropped, which tells `wandb.log` from `np.log`."""
    lines: set[int] = set()
    if not any(map(_LOG_CALL.fullmatch, code.co_names)):
        return lines
    starts, line = dict(dis.findlinestarts(code)), 0
    statement: list[int] = []
    method = previous = ""
    for instruction in dis.get_instructions(code):
        line, name = starts.get(instruction.offset) or line, instruction.opname
        if not statement and name in _LOADS_A_NAME and _LOG_CALL.fullmatch(instruction.argval):
            statement, method = [line], instruction.argval
        elif name == "POP_TOP" and previous.startswith("CALL"):
            lines.update(statement)
            statement = []
        elif name.startswith(_USES_THE_RESULT) and previous not in _IN_A_COMPREHENSION:
            statement = []
        elif statement:
            is_condition = method == "log" and name.startswith("POP_JUMP")
            statement = [] if is_condition else [*statement, line]
        previous = name
    return lines
