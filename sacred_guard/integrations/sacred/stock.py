"""Tells whether an object still does what Sacred's source says it does.

The guard skips a method only while that holds. A subclass, a patch on Sacred's own class or an
attribute on the instance all mean that somebody expects the method to be called.
"""

from __future__ import annotations

import sys
from types import FunctionType
from typing import Any

from ...runtime.patches import without_routing


def sacred() -> Any:
    """Return Sacred, which is loaded by the time that a run starts, but perhaps not at install."""
    return sys.modules["sacred"]


def is_stock(instance: object, kind: type, *methods: str) -> bool:
    return isinstance(instance, kind) and all(
        name not in vars(instance)
        and getattr(type(instance), name) is getattr(kind, name)
        and is_sacreds(without_routing(getattr(kind, name)))
        for name in methods
    )


def is_sacreds(function: Any) -> bool:
    """A wrapper can copy a function's name and module, but not its globals."""
    module = function.__globals__.get("__name__", "") if type(function) is FunctionType else ""
    return bool(module.startswith("sacred."))
