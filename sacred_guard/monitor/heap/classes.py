"""Asks about a class without running the code of its metaclass."""

from __future__ import annotations

import functools
import types
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

T = TypeVar("T")

_TYPE_FIELDS = type.__dict__
_MAX_DECORATORS = 4


def by_type(function: Callable[[Any], T]) -> Callable[[Any], T]:
    """Cache a function of a class, without hashing the class or keeping it alive."""
    known: dict[int, tuple[weakref.ref[type], T]] = {}

    @functools.wraps(function)
    def remembered(kind: type) -> T:
        entry = known.get(id(kind))
        if entry is None or entry[0]() is not kind:
            if len(known) > 4_096:
                known.clear()
            entry = known[id(kind)] = weakref.ref(kind), function(kind)
        return entry[1]

    return remembered


def name_of(kind: type) -> str:
    return str(_TYPE_FIELDS["__name__"].__get__(kind))


def bases_of(kind: type) -> tuple[type, ...]:
    """Return the class itself and all that it inherits from, apart from `object`."""
    # An extension's class has no order and no namespace until it is first used.
    return tuple(_TYPE_FIELDS["__mro__"].__get__(kind) or ())[:-1]


def flags_of(kind: type) -> int:
    return int(_TYPE_FIELDS["__flags__"].__get__(kind))


def module_of(kind: type) -> str:
    try:
        return str(_TYPE_FIELDS["__module__"].__get__(kind))
    except AttributeError:
        return ""


def view_of(kind: type) -> Mapping[str, Any]:
    """Return the live namespace. Another thread may add to it, so go through a copy instead."""
    return _TYPE_FIELDS["__dict__"].__get__(kind) or {}


def namespace_of(kind: type) -> dict[str, Any]:
    return dict(view_of(kind))


def code_of(member: object) -> Iterator[types.CodeType]:
    """Yield the code of a method, and that of each function beneath its decorators."""
    for _ in range(_MAX_DECORATORS):
        if type(member) is not types.FunctionType:
            return
        yield member.__code__
        member = vars(member).get("__wrapped__")
