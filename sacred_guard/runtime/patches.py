"""Replacements of attributes that can be undone."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from .boundary import Boundary

_ABSENT = object()


class Patches:
    """A set of patches that end together."""

    def __init__(self) -> None:
        self.active = True
        self._undo: list[Callable[[], object]] = []

    def replace(self, owner: Any, name: str, replacement: Any) -> None:
        """Set an attribute of a module, a class or one instance."""
        own = vars(owner).get(name, _ABSENT)
        setattr(owner, name, replacement)

        def restore() -> None:
            if vars(owner).get(name) is not replacement:
                return  # Somebody patched on top of it, and still calls it.
            if own is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, own)

        self.on_undo(restore)

    def wrap(self, owner: Any, name: str, around: Callable[..., Any]) -> None:
        """Route calls through `around(original, *args, **kwargs)` until the patches are undone."""
        original = getattr(owner, name)

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if self.active:
                return around(original, *args, **kwargs)
            return original(*args, **kwargs)

        with contextlib.suppress(TypeError):  # A mock's name is not a string.
            functools.update_wrapper(wrapper, original)
        self.replace(owner, name, wrapper)

    def on_undo(self, action: Callable[[], object]) -> None:
        self._undo.append(action)

    def forget(self, action: Callable[[], object]) -> None:
        if action in self._undo:
            self._undo.remove(action)

    def undo(self) -> None:
        self.active = False
        while self._undo:
            with Boundary("removing a patch"):
                self._undo.pop()()
