"""Tells whether the guard may skip a library's code: it must be known, and not replaced."""

from __future__ import annotations

import ast
import sys
from collections.abc import Container, Iterable
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from ...runtime.boundary import Ignoring, report_problem
from ...storage.events.encoding import masked_crc

_PACKAGES = ("tensorboard", "tensorboardX", "tensorboard_logger", "torch")
#: These fields of a syntax tree do not change what the code does.
_INERT_FIELDS = ("annotation", "returns", "type_comment", "kind")


class SkippedCode(NamedTuple):
    """The classes and functions of one module that the fixes skip or rely on."""

    module: str
    #: Both fields are words with spaces between them.
    names: str
    #: One for each form of that code that has been read, and that the fixes fit.
    digests: str

    def digest(self) -> str:
        """Sum up the code as it is installed, without its comments, docstrings and annotations."""
        with Ignoring(AttributeError, KeyError, OSError, SyntaxError):
            tree = ast.parse(Path(str(sys.modules[self.module].__file__)).read_bytes())
            shapes = [_shape(_definitions(tree, name)) for name in self.names.split()]
            return f"{masked_crc(ascii(shapes).encode()):08x}"
        return "unreadable"


def is_known(*skipped: SkippedCode) -> bool:
    """Whether all of this code is unchanged. If it is not, one message says so."""
    for code in skipped:
        if (digest := code.digest()) not in code.digests.split():
            report_problem(
                f"code of {code.module}",
                f"{code.module} has code that this release does not know ({digest}), "
                "so its writer is only watched",
            )
            return False
    return True


def _definitions(tree: ast.Module, name: str) -> list[Any]:
    found: list[Any] = [tree]
    for part in name.split("."):
        found = [node for outer in found for node in outer.body if vars(node).get("name") == part]
    return found


def _shape(node: Any) -> Any:
    """Turn a syntax tree into plain data that is the same in every version of Python."""
    if isinstance(node, list):
        return [_shape(each) for each in node if not _is_docstring(each)]
    if isinstance(node, ast.AST):
        return type(node).__name__, {
            field: _shape(value)
            for field, value in ast.iter_fields(node)
            if field not in _INERT_FIELDS and value not in (None, [])
        }
    return node


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def stock_function(owner: object, name: str) -> Any:
    """Return a class's or a module's function, or None if anybody but the guard replaced it."""
    function = getattr(owner, name, None)
    return function if _is_stock(function) else None


def _is_stock(function: Any) -> bool:
    """Judge a function by its globals, since a wrapper can copy its name and its module."""
    if type(function) is not FunctionType:
        return False
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    if package == "sacred_guard":
        return _is_stock(getattr(function, "__wrapped__", None))
    return package in _PACKAGES


def are_bound_to(methods: Iterable[object], functions: Container[object]) -> bool:
    """Whether no method is replaced, be it on its class, on a subclass or on the instance."""
    for method in methods:
        if type(method) is not MethodType or method.__func__ not in functions:
            return False
    return True
