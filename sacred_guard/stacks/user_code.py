"""Tells the user's own code from that of libraries, and names and quotes its files."""

from __future__ import annotations

import ast
import linecache
import os
import re
import sys
import unicodedata  # noqa: F401  The parser would import it on meeting a name that is not ASCII.
from collections.abc import Mapping
from typing import Any, cast

from ..runtime.boundary import Ignoring
from ..runtime.libraries import is_guard, is_logger
from .uninterrupted import run_uninterrupted, step

_STANDARD_LIBRARY = os.path.dirname(linecache.__file__)
#: cloudpickle gives this file name to the code that it copies, which is that of the script.
_CLOUDPICKLED = "<dynamic-code>"
_NEIGHBOURS = 2
_MAX_LINE_CHARACTERS = 200

_short_names: dict[str, str] = {}
#: The path behind each short name.
paths: dict[str, str] = {}
_sources: dict[str, str] = {}


def is_users(namespace: Mapping[str, Any]) -> bool:
    """Whether these globals are of the user's own module, or of the package run with -m."""
    name, file = namespace.get("__name__"), namespace.get("__file__")
    if name in ("__main__", "__mp_main__"):
        return True
    if not isinstance(name, str) or not isinstance(file, str) or is_guard(name):
        return False
    if "site-packages" in file or "dist-packages" in file:
        program = getattr(sys.modules.get("__main__"), "__package__", None)
        return name.partition(".")[0] == program and not is_logger(name)
    return not file.startswith(_STANDARD_LIBRARY) and not name.startswith("sacred.")


def short_name(path: str) -> str:
    """Return a file's name, with as many folders as tell it from the others that were named."""
    if path == _CLOUDPICKLED:
        path = getattr(sys.modules.get("__main__"), "__file__", None) or path
    if path not in _short_names:
        parts = path.split(os.sep)
        names = [*_cell_name(path), *(os.sep.join(parts[-n:]) for n in range(1, len(parts)))]
        name = next((each for each in names if paths.setdefault(each, path) == path), path)
        paths[name], _short_names[path] = path, name
    return _short_names[path]


def _cell_name(path: str) -> list[str]:
    """Return the name, such as `In[3]`, of the notebook's cell that runs from this file, if any."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", bool)()
    describe = getattr(getattr(shell, "compile", None), "format_code_name", None)
    return list((describe and describe(path)) or ())[1:]


def source_of(path: str) -> str:
    """Return the text of a file or a notebook's cell, or nothing if it cannot be read.

    A file is read once, since it may be edited during a long run. It is not read by `linecache`,
    which imports `tokenize` and codecs as it goes.
    """
    if path not in _sources:
        _sources[path] = _read(path)
    return _sources[path]


def _read(path: str) -> str:
    cached = linecache.cache.get(path, ())
    if len(cached) == 4:  # A notebook keeps its cells there, as (size, time, lines, name).
        return "".join(cached[2])
    with Ignoring(OSError), open(path, "rb") as file:
        lines = file.read().splitlines()
        return b"\n".join(lines).decode(errors="replace").removeprefix("\ufeff") + "\n"
    return ""


def parsed(source: str) -> ast.AST | None:
    """Return the syntax tree of a file's text, which has none if it was edited since it was run."""
    without_escapes = re.sub(r"\\.", "__", source)  # Python would warn of bad ones again.
    with Ignoring(SyntaxError, ValueError, RecursionError):
        # On Python 3.11, two threads that parse at the same time can break each other.
        parsing = step(compile, without_escapes, "<unknown>", "exec", ast.PyCF_ONLY_AST)
        return cast(ast.AST, run_uninterrupted(parsing)[0])
    return None


def lines_around(file: str, line: int) -> dict[int, str]:
    """Return a line and its neighbours by their numbers. `file` is a short name."""
    source = source_of(paths[file]) if file in paths else ""
    text = source.removesuffix("\n").split("\n") if source else []
    numbers = range(max(1, line - _NEIGHBOURS), min(len(text), line + _NEIGHBOURS) + 1)
    return {number: text[number - 1].rstrip()[:_MAX_LINE_CHARACTERS] for number in numbers}
