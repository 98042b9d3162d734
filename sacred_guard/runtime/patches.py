"""Replacements of attributes that can be undone."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

from .boundary import Boundary, Ignoring

Around = Callable[..., Any]
_ABSENT = object()


class Patches:
    """A set of patches that end together."""

    def __init__(self) -> None:
        self.active = True
        self._undo: list[Callable[[], object]] = []

    def replace(self, owner: Any, name: str, replacement: Any) -> None:
        """Set an attribute of a module, a class or one instance."""
        own = vars(owner).get(name, _ABSENT)

        def restore() -> None:
            if vars(owner).get(name) is not replacement:
                return  # Somebody patched on top of it, and still calls it.
            if own is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, own)

        self.on_undo(restore)
        setattr(owner, name, replacement)

    def wrap(self, owner: Any, name: str, around: Around) -> None:
        """Route calls through `around(original, *args, **kwargs)` until the patches are undone."""
        original = getattr(owner, name)

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if self.active:
                return around(original, *args, **kwargs)
            return original(*args, **kwargs)

        is_built_in = isinstance(owner, types.ModuleType) and type(original) is type(len)
        replacement: Any = _LikeBuiltIn(wrapper) if is_built_in else wrapper
        with Ignoring(TypeError):  # A mock's name is not a string.
            functools.update_wrapper(replacement, original)
        if is_built_in:
            replacement.__module__, replacement.__name__ = owner.__name__, name
        self.replace(owner, name, replacement)

    def wrap_for(self, instance: object, owner: type, name: str, around: Around) -> None:
        """Like `wrap`, for the calls that one instance makes to a method of the class `owner`.

        Nothing is stored on the instance, so it is still pickled and copied as before.
        """
        router = _routers.get((owner, name)) or _Router(owner, name)
        router.routes[id(instance)] = around
        self.on_undo(lambda: router.forget(instance))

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


class _LikeBuiltIn:
    """Stands in for a built-in function: it is pickled by name, and never becomes a method."""

    def __init__(self, call: Around) -> None:
        self._call = call

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __reduce__(self) -> str:
        return str(vars(self)["__name__"])


class _Router:
    """The one patch on a method, which lasts while any instance has a route through it."""

    def __init__(self, owner: type, name: str) -> None:
        self.routes: dict[int, Around] = {}
        self.original = getattr(owner, name)
        self._key, self._patches = (owner, name), Patches()
        self._patches.wrap(owner, name, self._route)
        self.wrapper = getattr(owner, name)
        _routers[self._key] = self

    def _route(self, original: Any, instance: object, /, *args: Any, **kwargs: Any) -> Any:
        around = self.routes.get(id(instance))
        if around is None:
            return original(instance, *args, **kwargs)
        return around(functools.partial(original, instance), *args, **kwargs)

    def forget(self, instance: object) -> None:
        self.routes.pop(id(instance), None)
        if not self.routes and _routers.get(self._key) is self:
            del _routers[self._key]
            self._patches.undo()


_routers: dict[tuple[type, str], _Router] = {}


def without_routing(method: Any) -> Any:
    """The function that `wrap_for` covers with this one, or else the method itself."""
    routers = list(_routers.values())
    return next((router.original for router in routers if router.wrapper is method), method)
