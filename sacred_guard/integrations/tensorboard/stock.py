"""Tells whether a library's function is still its own, so that the guard may go around it."""

from __future__ import annotations

from collections.abc import Container, Iterable
from types import FunctionType, MethodType
from typing import Any

_PACKAGES = ("tensorboard", "tensorboardX", "tensorboard_logger", "torch")


def stock_function(owner: object, name: str) -> Any:
    """The function of a class or module, or None if anybody but the guard has replaced it."""
    function = getattr(owner, name, None)
    return function if _is_stock(function) else None


def _is_stock(function: Any) -> bool:
    """A wrapper can copy a function's name and module, but it runs in the globals of its maker."""
    if type(function) is not FunctionType:
        return False
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    if package == "sacred_guard":
        return _is_stock(getattr(function, "__wrapped__", None))
    return package in _PACKAGES


def are_bound_to(methods: Iterable[object], functions: Container[object]) -> bool:
    """False once a method is replaced, be it on its class, on a subclass or on the instance."""
    for method in methods:
        if type(method) is not MethodType or method.__func__ not in functions:
            return False
    return True
