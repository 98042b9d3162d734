"""The names from which the search for growth starts."""

from __future__ import annotations

import gc
import inspect
import sys
import threading
import types
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import objgraph

from ...runtime.libraries import is_guard
from ..frames import frames_from
from ..user_code import is_users
from .objects import is_array
from .type_counts import heap_is_small

_SEES_ITS_LOCALS = {"locals", "vars", "exec", "eval"}
_MOST_THREADS = 32
_MOST_GENERATORS = 4  # Each one sought makes the pass over the heap longer.


class Roots:
    """Namespaces by label: `train()` for a running function, a module's name for its globals."""

    def __init__(self) -> None:
        self._users_modules: list[str] = []
        self._modules_seen = 0
        self._generators: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self._sought: set[str] = set()

    def find_generators(self, functions: Iterable[types.CodeType], *, again: bool) -> bool:
        """No name leads to the generator of a `for` loop. Returns whether the heap was searched."""
        skipped = {"<genexpr>", *self._generators, *(() if again else self._sought)}
        wanted = [
            code
            for code in functions
            if code.co_flags & inspect.CO_GENERATOR and code.co_name not in skipped
        ][:_MOST_GENERATORS]
        if not wanted or not heap_is_small():
            return False
        self._sought.update(code.co_name for code in wanted)
        for each in gc.get_referrers(*wanted):
            if type(each) is types.GeneratorType and each.gi_frame:
                self._generators[each.gi_code.co_name] = each
        return True

    def of_user(self) -> dict[str, dict[str, Any]]:
        """Call it on the training thread, whose own frames it reads."""
        if len(sys.modules) != self._modules_seen:
            self._modules_seen = len(sys.modules)
            self._users_modules = [name for name, space in _modules() if is_users(space)]
        spaces = {
            f"{name}()": _locals_of(frame)
            for name, generator in self._generators.items()
            if (frame := generator.gi_frame)
        }
        spaces |= _users_locals(sys._getframe(1))
        for name in self._users_modules:
            spaces[name] = of_module(name)
        return spaces

    def library_names(self) -> list[str]:
        skipped = {*self._users_modules, "sys", "linecache", "builtins"}
        return [name for name, _ in _modules() if name not in skipped and not is_guard(name)]


def of_other_threads() -> dict[str, dict[str, Any]]:
    """Without arrays, since NumPy refuses to resize one that something else refers to."""
    # Before 3.13, a profiler on that thread could write the emptied snapshot back to the frame.
    if sys.version_info < (3, 13):
        return {}
    frames = sys._current_frames()
    del frames[threading.get_ident()]
    return {
        label: {name: each for name, each in space.items() if not is_array(each)}
        for frame in list(frames.values())[:_MOST_THREADS]
        for label, space in _users_locals(frame).items()
    }


def _users_locals(innermost: types.FrameType) -> dict[str, dict[str, Any]]:
    return {
        f"{frame.f_code.co_name}()": _locals_of(frame)
        for frame in reversed(frames_from(innermost))
        if is_users(frame.f_globals) and frame.f_code.co_flags & inspect.CO_OPTIMIZED
    }


def of_module(name: str) -> dict[str, Any]:
    module = sys.modules.get(name)
    return dict(_namespace(module)) if issubclass(type(module), types.ModuleType) else {}


def _namespace(module: Any) -> dict[str, Any]:
    space: dict[str, Any] = vars(types.ModuleType)["__dict__"].__get__(module)
    return space


def _modules() -> Iterator[tuple[str, dict[str, Any]]]:
    for name, module in list(sys.modules.items()):
        # The exact type first, since looking at a lazy module would load it.
        if type(module) is types.ModuleType and (
            name == "__main__" or objgraph.is_proper_module(module)
        ):
            yield name, _namespace(module)


def _locals_of(frame: types.FrameType) -> dict[str, Any]:
    if sys.version_info >= (3, 13):
        return dict(frame.f_locals)
    # Before 3.13, reading them fills the dict that locals() returns. That would change what a
    # function that uses it sees, and would keep the values alive until the next look.
    code = frame.f_code
    if frame.f_trace is not None or _SEES_ITS_LOCALS.intersection(code.co_names):
        return {}
    snapshot = frame.f_locals
    found = dict(snapshot)
    if sys.getrefcount(snapshot) <= 3:  # The frame's, this name and the argument.
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            snapshot.pop(name, None)
    return found
