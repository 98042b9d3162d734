"""Tells whether a library's function is still its own, so that the guard may go around it."""

from __future__ import annotations

from collections.abc import Iterable
from types import FunctionType, MethodType
from typing import Any

_PACKAGES = ("tensorboard", "tensorboardX", "tensorboard_logger", "torch")


def stock_function(owner: object, name: str) -> Any:
    """The function of a class or module, or None if somebody has replaced it.

    A wrapper can copy a function's name and module, but it runs in the globals of its maker.
    """
    function = getattr(owner, name, None)
    if type(function) is not FunctionType:
        return None
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    return function if package in _PACKAGES else None


def are_bound_to(methods: Iterable[object], functions: Iterable[object]) -> bool:
    """False once a method is replaced, be it on its class, on a subclass or on the instance."""
    for method, function in zip(methods, functions):
        if type(method) is not MethodType or method.__func__ is not function:
            return False
    return True
