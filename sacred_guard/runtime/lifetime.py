"""What happens to the guard's state when the process forks, ends or replaces itself."""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from . import boundary
from .boundary import Boundary
from .patches import Patches

T = TypeVar("T")
Action = Callable[[], object]

_at_exit: list[Action] = []
_before_exec: list[Action] = []
_after_fork: list[Action] = []
_forks = 0
#: Whether the actions for the end of the process have begun.
is_ending = False


def at_exit(action: Action) -> Action:
    """Run this as the process ends. Returns the function that cancels it.

    Actions run last first, so that the journal is closed after the loggers that report to it.
    A forked child inherits the action, which can ask a `Home` whose work it is.
    """
    return _register(_at_exit, action)


def before_exec(action: Action) -> Action:
    """Run this before the process replaces itself. That can fail, so it must only save."""
    return _register(_before_exec, action)


def after_fork(action: Action) -> Action:
    """Run this in each forked child, where no other thread exists and any lock may be held."""
    return _register(_after_fork, action)


def _register(actions: list[Action], action: Action) -> Action:
    def cancel() -> None:
        if action in actions:
            actions.remove(action)

    actions.append(action)
    return cancel


def _run(actions: list[Action], place: str) -> None:
    for action in actions:
        with Boundary(place):
            action()


class Home:
    """Remembers the process that made it. What a child inherits is its parent's to save."""

    def __init__(self) -> None:
        self._forks = _forks

    @property
    def is_here(self) -> bool:
        return self._forks == _forks


class PerProcess(Generic[T]):
    """A value that is made on first use, and made anew in a forked child."""

    def __init__(self, make: Callable[..., T]) -> None:
        self._make = make
        self.current: T | None = None
        after_fork(self.forget)

    def get(self, *arguments: Any) -> T:
        if self.current is None:
            made = self._make(*arguments)
            if self.current is None:  # Another thread may have been quicker.
                self.current = made
        return self.current

    def forget(self) -> None:
        self.current = None


def intercept_exits(patches: Patches, note_code: Callable[[object], None]) -> None:
    """Save before the calls that skip `atexit`. Every multiprocessing child ends with one."""

    def save_and_exit(original: Any, *args: Any, **kwargs: Any) -> None:
        try:
            with Boundary("noting an exit"):
                note_code(*args, *kwargs.values())
            _end()
        finally:
            original(*args, **kwargs)

    def save_and_exec(original: Any, *args: Any, **kwargs: Any) -> None:
        _run(_before_exec[::-1], "saving before exec")
        original(*args, **kwargs)

    patches.wrap(os, "_exit", save_and_exit)
    for name in ("execv", "execve"):  # The other forms of exec call these two.
        patches.wrap(os, name, save_and_exec)


@atexit.register
def _end() -> None:
    global is_ending
    is_ending = True
    _run(_at_exit[::-1], "saving before exit")


def _become_child() -> None:
    global _forks, is_ending
    _forks, is_ending = _forks + 1, False
    boundary.problems.clear()
    boundary.skipped.clear()
    boundary.tracebacks.clear()
    _run(_after_fork[:], "following a fork")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_become_child)
