"""Finds where the user's functions mention a name, to link a slow line to what it goes over."""

from __future__ import annotations

import dis
import functools
from collections.abc import Iterable
from types import CodeType

_MOST_CHARS = 200


def mentions(name: str, functions: Iterable[CodeType]) -> str:
    """The functions, and then each `function:line`, separated by spaces."""
    found = [code for code in functions if name in _names_in(code)]
    lines = (f"{code.co_name}:{line}" for code in found for line in _lines_with(name, code))
    words = " ".join([*(code.co_name for code in found), *lines])
    return words if len(words) <= _MOST_CHARS else words[:_MOST_CHARS].rpartition(" ")[0]


def _nameless_parts(code: CodeType) -> list[CodeType]:
    """Its comprehensions and lambdas, whose samples are charged to it."""
    return [each for each in code.co_consts if type(each) is CodeType and each.co_name[0] == "<"]


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> frozenset[str]:
    own = frozenset((*code.co_names, *code.co_varnames, *code.co_freevars))
    return own.union(*map(_names_in, _nameless_parts(code)))


@functools.lru_cache(maxsize=256)
def _lines_with(name: str, code: CodeType) -> list[int]:
    starts, line = dict(dis.findlinestarts(code)), 0
    lines = {each for part in _nameless_parts(code) for each in _lines_with(name, part)}
    for instruction in dis.get_instructions(code):
        line = starts.get(instruction.offset) or line
        # From Python 3.13 on, one instruction can load two names.
        names = instruction.argval if type(instruction.argval) is tuple else (instruction.argval,)
        if "LOAD" in instruction.opname and "CONST" not in instruction.opname and name in names:
            lines.add(line)
    return sorted(lines)
