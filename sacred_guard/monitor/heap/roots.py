"""Lists the roots: the namespaces from which a walk starts."""

from __future__ import annotations

import inspect
import re
import sys
import threading
import types
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ...runtime import threads
from ...runtime.libraries import is_guard
from ...stacks.frames import other_threads_stacks
from ...stacks.user_code import is_users
from .objects import base_of, is_notebooks
from .variables import locals_of, programs_frames

_MAX_THREADS, _MAX_GENERATORS, _MAX_CYCLES = 32, 24, 4
_NOTEBOOKS_NAME = re.compile(r"In|Out|_[iod]h|_i*|_i?\d+")
#: Library modules that keep the user's objects alive, with the functions that add to them.
REGISTRIES = {"matplotlib._pylab_helpers": ("figure", "subplots", "subplot_mosaic", "subplot")}


class Root(NamedTuple):
    """A module's globals, or a running function's locals."""

    label: str  # The module's name, or `train()`. Empty for objects that no name leads to.
    is_users: bool
    file: str = ""
    module: str = ""

    @property
    def function(self) -> str:
        return self.label.removesuffix("()") if self.label.endswith("()") else ""


#: A root with a copy of its names and their values.
Space = tuple[Root, dict[str, Any]]
_LOGGERS, CYCLES = Root("", is_users=False), Root("", is_users=True)


class Roots:
    """Gives copies of the namespaces one at a time, so that no value is held for long."""

    def __init__(self) -> None:
        #: No name leads to the generator of a `for` loop, so these are found in the heap.
        self._generators: list[weakref.ref[Any]] = []
        #: These allow no weak reference, so they are held, but only until the end of the look.
        self.cycles: dict[str, Any] = {}
        self.in_other_threads = False
        #: The other thread in which a search last met each function.
        self._thread_of: dict[Root, int] = {}
        self._users_modules: list[str] = []
        self._modules_seen = 0
        # Plain references: a weak collection runs Python code whenever one of its objects dies.
        self._loggers: dict[str, weakref.ref[Any]] = {}

    def include_logger(self, logger: object) -> None:
        self._loggers[type(logger).__name__] = weakref.ref(logger)

    def include_iterators(self, generators: list[Any], cycles: list[Any]) -> None:
        self._generators = list(map(weakref.ref, generators[:_MAX_GENERATORS]))
        self.cycles = {f"itertools.cycle{'+' * n}": it for n, it in enumerate(cycles[:_MAX_CYCLES])}

    def _of_loggers(self) -> dict[str, Any]:
        return {name: logger() for name, logger in self._loggers.copy().items()}

    def users_modules(self) -> list[str]:
        if len(sys.modules) != self._modules_seen:
            self._modules_seen = len(sys.modules)
            self._users_modules = [name for name, space in _modules() if is_users(space)]
        return self._users_modules

    def libraries(self) -> list[str]:
        """Return the other modules' names, newest first, as the program itself asked for those."""
        skipped = {*self.users_modules(), "sys", "linecache", "builtins", "threading"}
        names = (name for name, _ in _modules() if name not in skipped)
        return [name for name in names if not is_guard(name) and not is_notebooks(name)][::-1]

    def everything(self, thread: int) -> Iterator[Space]:
        """Yield each root, long-lived first, as an object is named after the first way to it."""
        yield from map(of_module, self.users_modules())
        yield from _of_frames(programs_frames(thread))[::-1]
        for other in _threads_to_search(thread) if self.in_other_threads else ():
            for root, space in _of_other_thread(other):
                self._thread_of[root] = other
                yield root, space
        yield from self._of_generators()
        yield _LOGGERS, self._of_loggers()
        yield from (of_module(name) for name in REGISTRIES if name in sys.modules)

    def of_iterators(self) -> list[Space]:
        return [*self._of_generators(), (CYCLES, dict(self.cycles))]

    def find(self, root: Root, thread: int) -> dict[str, Any]:
        """Return a root's names as they are now, or none if its function is not running."""
        if not root.label:
            return self.cycles if root == CYCLES else self._of_loggers()
        if not root.function:
            return of_module(root.label)[1]
        other = self._thread_of.get(root)
        spaces = _of_frames(programs_frames(thread))[::-1]
        spaces += [*(_of_other_thread(other) if other else ()), *self._of_generators()]
        return next((space for each, space in spaces if each == root), {})

    def _of_generators(self) -> list[Space]:
        frames = (getattr(generator(), "gi_frame", None) for generator in self._generators)
        return _of_frames(filter(None, frames))


def _threads_to_search(training: int) -> list[int]:
    """Choose a bounded number of the other threads, in turn from those with different jobs.

    So a pool of hundreds of like threads neither lengthens a search nor hides a prefetcher.
    """
    turns: dict[int, int] = {}
    jobs: Counter[types.CodeType] = Counter()
    for thread, stack in sorted(other_threads_stacks().items()):
        calls = [(code, space) for code, _, space in stack if space is not vars(threading)]
        if calls and thread != training and thread not in threads.running:
            users_calls = [(code, space) for code, space in calls if is_users(space)]
            outermost, _ = (users_calls or calls)[-1]
            turns[thread] = jobs[outermost]
            jobs[outermost] += 1
    return sorted(sorted(turns, key=turns.__getitem__)[:_MAX_THREADS])


def _of_other_thread(thread: int) -> list[Space]:
    """Return another thread's variables, outermost first.

    The frames of `threading` hold only its own objects, and what the next frame holds as well.
    """
    frames = [frame for frame in programs_frames(thread) if frame.f_globals is not vars(threading)]
    spaces = _of_frames(frames)[::-1]
    for root, space in spaces:
        if not root.is_users:  # It is caught in mid-call, where its containers are temporaries.
            for name in [name for name in space if base_of(space[name])]:
                del space[name]
    return spaces


def _of_frames(frames: Iterable[types.FrameType]) -> list[Space]:
    """Return the functions' variables. Only a framework's hold the model in `fit(Model())`."""
    spaces, inspected = [], set[int]()
    for frame in frames:
        code, module = frame.f_code, frame.f_globals.get("__name__")
        if not code.co_flags & inspect.CO_OPTIMIZED or is_notebooks(module):
            continue
        # A profiler that was handed this frame will copy its emptied snapshot back into it.
        if id(frame) in inspected:
            continue
        space = locals_of(frame)
        inspected.update(id(each) for each in space.values() if type(each) is types.FrameType)
        root = Root(f"{code.co_name}()", is_users(frame.f_globals), code.co_filename, str(module))
        spaces.append((root, space))
    return spaces


def of_module(name: str) -> Space:
    module = sys.modules.get(name)
    space = dict(_namespace(module)) if issubclass(type(module), types.ModuleType) else {}
    if "_oh" in space:  # IPython's history of inputs and results.
        space = {key: each for key, each in space.items() if not _NOTEBOOKS_NAME.fullmatch(key)}
    return Root(name, is_users(space), str(space.get("__file__") or ""), name), space


def _namespace(module: Any) -> dict[str, Any]:
    space: dict[str, Any] = vars(types.ModuleType)["__dict__"].__get__(module)
    return space


def _modules() -> Iterator[tuple[str, dict[str, Any]]]:
    for name, module in sys.modules.copy().items():
        # The exact type only, since looking at a lazy module would load it.
        if type(module) is types.ModuleType:
            yield name, _namespace(module)
