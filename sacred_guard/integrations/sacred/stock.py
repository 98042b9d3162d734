"""Tells whether an object still does what Sacred's source says it does.

The guard skips a method only while that holds. A subclass, a patch on Sacred's own class or an
attribute on the instance all mean that somebody expects the method to be called.
"""

from __future__ import annotations

from types import FunctionType
from typing import Any

from ...runtime.patches import without_routing


def observer_class(name: str) -> Any:
    """Look up a class of Sacred's observers, which need not be loaded until a run starts."""
    from sacred import observers

    return getattr(observers, name, None) or getattr(observers.mongo, name)


def is_stock(instance: object, kind: type, *methods: str) -> bool:
    return isinstance(instance, kind) and all(
        name not in vars(instance)
        and getattr(type(instance), name) is getattr(kind, name)
        and is_sacreds(without_routing(getattr(kind, name)))
        for name in methods
    )


def is_sacreds(function: Any) -> bool:
    """Whether Sacred defined the function. A wrapper can copy its name, but not its globals."""
    module = function.__globals__.get("__name__", "") if type(function) is FunctionType else ""
    return bool(module.startswith("sacred."))
