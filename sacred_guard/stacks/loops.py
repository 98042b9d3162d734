"""Finds the loops around a line of the user's code, and what would bring each to its end."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from . import user_code

#: The standard library's iterators that never end, and its clocks.
_ENDLESS = ("count", "cycle", "repeat")
_CLOCKS = ("time", "monotonic", "perf_counter", "process_time", "now", "time_ns", "monotonic_ns")
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_parsed = functools.lru_cache(maxsize=4)(user_code.parsed)


class Place(NamedTuple):
    """One of the user's frames. Unlike a `Frame`, it has a path that any process can open."""

    path: str
    function: str
    line: int


class Loop(NamedTuple):
    first: int
    last: int
    #: It is a `for` over items that run out. Any other loop goes on until a condition holds.
    is_finite: bool
    #: A finite loop's variables. For another, what its conditions depend on, such as `self.count`.
    names: tuple[str, ...]
    is_timed: bool = False  # One of its conditions reads a clock.
    skips: frozenset[int] = frozenset()  # The lines of each `if` that starts it again.


def loops_around(place: Place) -> list[Loop]:
    """Return the loops of the place's own function that hold its line, outermost first."""
    return _loops_around(user_code.source_of(place.path), place.function, place.line)


def is_in_loop(at_update: Sequence[Place], now: Sequence[Place]) -> bool:
    """Whether the loop that made an update is still on the stack. Both begin outermost.

    It is if a frame is still within the same loop, or if the user's code has not returned from
    the call in which the update was made, as with a framework's `fit`.
    """
    for depth, (then, place) in enumerate(zip(at_update, now)):
        if then[:2] != place[:2]:
            return depth > 0
        if set(loops_around(then)) & set(loops_around(place)):
            return True
        if then.line != place.line:
            return False
    return bool(at_update and now)


@functools.lru_cache(maxsize=256)
def _loops_around(source: str, function: str, line: int) -> list[Loop]:
    loops: list[Loop] = []
    node = _parsed(source)
    while node := next(_children_around(node, line), None):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and line > node.lineno:
            loops = []
        elif isinstance(node, (ast.While, ast.For, ast.AsyncFor)):
            loops.append(_loop(node))
        elif isinstance(node, _COMPREHENSIONS):
            targets = _names_in(each.target for each in node.generators)
            inner = Loop(node.lineno, node.end_lineno or 0, True, targets)
            # A comprehension that has a frame of its own cannot see the loops of its function.
            loops = [inner] if function.startswith("<") and function != "<module>" else loops
            loops += [inner] * (inner not in loops)
    return loops


def _children_around(node: ast.AST | None, line: int) -> Iterator[ast.AST]:
    """Yield the parts of a node that hold the line. Those with a loop in them come first."""
    children = [
        child
        for child in (ast.iter_child_nodes(node) if node else ())
        if any(
            getattr(part, "lineno", line + 1) <= line <= (getattr(part, "end_lineno", 0) or 0)
            for part in ([child] if hasattr(child, "lineno") else ast.walk(child))
        )
    ]
    return iter(sorted(children, key=_has_no_comprehension) if children[1:] else children)


def _has_no_comprehension(node: ast.AST) -> bool:
    return not any(isinstance(part, _COMPREHENSIONS) for part in ast.walk(node))


def _loop(node: ast.While | ast.For | ast.AsyncFor) -> Loop:
    lines = node.lineno, node.end_lineno or node.lineno
    if not isinstance(node, ast.While) and _called_name(node.iter) not in _ENDLESS:
        return Loop(*lines, True, _names_in([node.target]))
    inside = list(ast.walk(node))
    choices = [each for each in inside if isinstance(each, ast.If)]
    conditions = [node.test] if isinstance(node, ast.While) else []
    conditions += [each.test for each in choices if any(map(_leaves, ast.walk(each)))]
    # `done = t >= limit` makes `while not done` depend on `t`.
    tested = set(_names_in(conditions))
    conditions += [
        each.value
        for each in inside
        if isinstance(each, ast.Assign) and tested.intersection(_names_in(each.targets))
    ]
    called = {_called_name(part) for each in conditions for part in ast.walk(each)}
    skips = frozenset(
        line
        for each in choices
        if isinstance(each.body[-1], ast.Continue)
        for line in range(each.lineno, each.body[-1].lineno + 1)
    )
    return Loop(*lines, False, _names_in(conditions), not called.isdisjoint(_CLOCKS), skips)


def _leaves(node: ast.AST) -> bool:
    return isinstance(node, (ast.Break, ast.Return, ast.Raise))


def _called_name(node: ast.AST) -> str:
    function = node.func if isinstance(node, ast.Call) else None
    return str(getattr(function, "attr", "") or getattr(function, "id", ""))


def _names_in(nodes: Iterable[ast.AST]) -> tuple[str, ...]:
    """Return the dotted names that are read. Of a method's call, that is its object."""
    names: list[str] = []
    for node in nodes:
        if name := _dotted(node):
            names.append(name)
        elif isinstance(node, ast.Call):
            owner = [node.func.value] if isinstance(node.func, ast.Attribute) else []
            names += _names_in([*owner, *node.args, *node.keywords])
        else:
            names += _names_in(ast.iter_child_nodes(node))
    return tuple(dict.fromkeys(names))


def _dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute) and (owner := _dotted(node.value)):
        return f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
