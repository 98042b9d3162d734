"""Reduces a file of the user's code to what it does with which names."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple, Union

from ....runtime.boundary import Ignoring
from ....stacks.user_code import parsed, source_of

_MAX_FILE_CHARACTERS = 200_000
#: These methods give what is in a table, where any other call gives something new.
_LOOK_UPS = {("get",), ("setdefault",), ("values",), ("items",)}
#: Calls that write to a file, and calls that only put the same items in another form.
_WRITING = re.compile(r"write(lines|rows?)?|dump|save(z|z_compressed|txt)?|to_(csv|json|parquet)")
_CONVERTING = {"DataFrame", "array", "asarray", "stack", "cat", "dumps", "join", "list"}

#: The names in an expression such as `self.columns[key].append`, without the subscripts.
Words = tuple[str, ...]
Amount = Union[int, Words]
Action = Literal["call", "read", "assign", "extend", "set item", "trim", "loop variable", "write"]


class Use(NamedTuple):
    """One thing that a statement does with a chain of names."""

    action: Action
    words: Words
    line: int
    last: int  # For what a loop goes over, the end of the loop's body.
    function: str
    owner: str  # The class whose method this is.
    repeats: int  # 2 in a loop, 1 elsewhere in a function that is no constructor, and else 0.
    #: What the conditions around it compare: the argument of `len`, if any, and the other side.
    #: For `del items[:-n]` and `items = items[-n:]`, the container and `n`.
    bounds: tuple[tuple[Words, Amount], ...] = ()


class Statements(NamedTuple):
    uses: tuple[Use, ...]
    #: By function and variable, the names of what was assigned or passed to that variable.
    aliases: dict[tuple[str, str], set[Words]]


# Each holder is sought in the same files in turn, so a cache that is too small for them never hits.
@functools.lru_cache(maxsize=128)
def statements_of(path: str) -> Statements:
    text = source_of(path)
    reader = _StatementReader()
    if len(text) <= _MAX_FILE_CHARACTERS and (tree := parsed(text)):
        with Ignoring(RecursionError):
            reader.visit(tree)
    return Statements(tuple(reader.uses), reader.aliases_with_arguments())


def _words(node: ast.AST) -> Words:
    if isinstance(node, ast.Name):
        return (node.id,)
    if isinstance(node, ast.Attribute):
        return (*_words(node.value), node.attr)
    if isinstance(node, ast.Call):
        return _words(node.func)
    return _words(node.value) if isinstance(node, (ast.Subscript, ast.Starred)) else ()


def _amount(node: ast.AST | None) -> Amount | None:
    if isinstance(node, ast.UnaryOp):
        return _amount(node.operand)
    if isinstance(node, ast.Constant) and isinstance(node.value, (int, float)):
        return int(min(node.value, 1e18))
    return _words(node) if isinstance(node, (ast.Name, ast.Attribute)) else None


def _comparisons(test: ast.AST) -> tuple[tuple[Words, Amount], ...]:
    found = []
    for node in ast.walk(test):
        if isinstance(node, ast.Compare):
            for one, other in (node.left, node.comparators[0]), (node.comparators[0], node.left):
                is_length = isinstance(one, ast.Call) and _words(one) == ("len",) and one.args
                if amount := _amount(other):
                    found.append((_words(one.args[0]) if is_length else (), amount))  # type: ignore[attr-defined]
    return tuple(found)


def _kept_tail(node: ast.AST) -> tuple[tuple[Words, Amount], ...]:
    """Return the bound in `items[-n:]` or `items[:-n]`."""
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice):
        for end in node.slice.lower, node.slice.upper:
            if isinstance(end, ast.UnaryOp) and (amount := _amount(end)):
                return ((_words(node), amount),)
    return ()


def _is_from_the_end(node: ast.AST) -> bool:
    """Whether it reads the last item or the last few, which costs the same at any length."""
    index = node.slice if isinstance(node, ast.Subscript) else None
    return isinstance(index.lower if isinstance(index, ast.Slice) else index, ast.UnaryOp)


def _is_writing(node: ast.AST) -> bool:
    words = _words(node) if isinstance(node, ast.Call) else ()
    return bool(words and _WRITING.fullmatch(words[-1]))


def _written_by(call: ast.Call) -> Iterator[ast.expr]:
    """Yield what a call writes whole, as `rows` in `DataFrame(rows).to_csv(path)`."""
    receiver = [call.func.value] if isinstance(call.func, ast.Attribute) else []
    for node in (*receiver, *call.args, *(keyword.value for keyword in call.keywords)):
        for part in node.values if isinstance(node, ast.Dict) else [node]:
            if isinstance(part, ast.Call):
                yield from _written_by(part) if _CONVERTING.intersection(_words(part)[-1:]) else ()
            elif not _is_from_the_end(part):
                yield part


class _StatementReader(ast.NodeVisitor):
    def __init__(self) -> None:
        self.uses: list[Use] = []
        self._aliases: dict[tuple[str, str], set[Words]] = {}
        self._parameters: dict[str, list[str]] = {}
        self._calls: list[tuple[str, list[Words]]] = []
        #: The surroundings of the node that is being visited.
        self._here = Use("read", (), 0, 0, "<module>", "", 0)

    def aliases_with_arguments(self) -> dict[tuple[str, str], set[Words]]:
        for function, arguments in self._calls:
            for parameter, words in zip(self._parameters.get(function, ()), arguments):
                self._aliases.setdefault((function, parameter), set()).add(words)
        return self._aliases

    def _note(self, action: Action, node: ast.expr, **more: object) -> None:
        if words := _words(node):
            place = {"line": node.lineno, "last": node.end_lineno or node.lineno, **more}
            self.uses.append(self._here._replace(action=action, words=words, **place))  # type: ignore[arg-type]

    def _within(self, node: ast.AST, **surroundings: object) -> None:
        outer, self._here = self._here, self._here._replace(**surroundings)  # type: ignore[arg-type]
        self.generic_visit(node)
        self._here = outer

    def _alias(self, target: ast.expr, value: ast.expr) -> None:
        words = _words(value)
        if isinstance(value, ast.Call):
            words = words[:-1] if words[-1:] in _LOOK_UPS else ()
        for name in target.elts[-1:] if isinstance(target, ast.Tuple) else [target]:
            if isinstance(name, ast.Name) and words:
                self._aliases.setdefault((self._here.function, name.id), set()).add(words)

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self._within(node, owner=node.name)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        names = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
        self._parameters[node.name] = [name for name in names if name not in ("self", "cls")]
        self._within(node, function=node.name, repeats=int(node.name != "__init__"), bounds=())

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_For(self, node: ast.For) -> None:
        self._note("read", node.iter, last=node.end_lineno, repeats=2)
        if any(isinstance(each, ast.Expr) and _is_writing(each.value) for each in node.body):
            self._note("write", node.iter)
        for target in ast.walk(node.target):
            if isinstance(target, ast.Name):
                self._note("loop variable", target)
        self._alias(node.target, node.iter)
        self._within(node, repeats=2)

    def visit_While(self, node: ast.While) -> None:
        self._within(node, repeats=2, bounds=self._here.bounds + _comparisons(node.test))

    def visit_If(self, node: ast.If) -> None:
        self._within(node, bounds=self._here.bounds + _comparisons(node.test))

    def visit_Call(self, node: ast.Call) -> None:
        self._note("call", node.func)
        for written in _written_by(node) if _is_writing(node) else ():
            self._note("write", written)
        if words := _words(node.func):
            self._calls.append((words[-1], list(map(_words, node.args))))
        if words != ("len",):  # A length is known without going through the container.
            self._visit_inside(node.func)
            for each in (*node.args, *node.keywords):
                self.visit(each)

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> None:
        if node.value is None:
            return
        start = len(self.uses)
        self.visit(node.value)
        read = {use.words for use in self.uses[start:]}
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            self._alias(target, node.value)
            if (tail := _kept_tail(node.value)) and _words(target) == _words(node.value):
                self._note("trim", target, bounds=tail)
            elif isinstance(target, ast.Subscript):
                self._note("set item", target)
            else:
                for each in target.elts if isinstance(target, ast.Tuple) else [target]:
                    self._note("extend" if _words(each) in read else "assign", each)

    visit_AnnAssign = visit_Assign

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        self._note("extend", node.target)
        self.visit(node.value)

    def visit_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            self._note("trim", target, bounds=self._here.bounds + _kept_tail(target))

    def visit_Attribute(self, node: ast.Attribute | ast.Name | ast.Subscript) -> None:
        if isinstance(node.ctx, ast.Load) and not _is_from_the_end(node):
            self._note("read", node)
        self._visit_inside(node)

    visit_Name = visit_Subscript = visit_Attribute

    def _visit_inside(self, node: ast.AST) -> None:
        """Visit the calls and subscripts within a chain of names."""
        while isinstance(node, (ast.Attribute, ast.Subscript)):
            if isinstance(node, ast.Subscript):
                self.visit(node.slice)
            node = node.value
        if not isinstance(node, ast.Name):
            self.visit(node)
