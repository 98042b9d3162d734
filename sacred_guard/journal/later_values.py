"""Builds the model from stored data, passing over the values that a later release added."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from ..model.tables import summed

T = TypeVar("T")

_type_info: Callable[[Any], inspect.Type] = functools.cache(inspect.type_info)


class UnknownValueError(ValueError):
    """A record has a value that this release does not know, in a field that has no default."""


def converted(content: dict[str, Any], kind: type[T], *, strict: bool = False) -> T:
    """Build a `kind`. A field whose value is not among its known ones takes its default."""
    try:
        return msgspec.convert(content, kind, strict=strict)
    except msgspec.ValidationError:
        return msgspec.convert(_known_part(content, _type_info(kind)), kind, strict=strict)


def _known_part(value: Any, kind: inspect.Type, default: Any = msgspec.NODEFAULT) -> Any:
    if isinstance(kind, inspect.UnionType):  # Each one in the model is a type or None.
        return _known_part(value, kind.types[0], default)
    if isinstance(kind, inspect.LiteralType) and isinstance(value, str):
        if value not in kind.values and default is msgspec.NODEFAULT:
            raise UnknownValueError(value)
        return value if value in kind.values else default
    if isinstance(kind, inspect.DataclassType) and isinstance(value, dict):
        fields = (each for each in kind.fields if each.name in value)
        return {f.name: _known_part(value[f.name], f.type, f.default) for f in fields}
    if isinstance(kind, inspect.NamedTupleType) and isinstance(value, (list, tuple)):
        return tuple(_known_part(each, f.type, f.default) for each, f in zip(value, kind.fields))
    if isinstance(kind, inspect.CollectionType) and isinstance(value, (list, tuple)):
        return tuple(_known_part(each, kind.item_type) for each in value)
    if isinstance(kind, inspect.DictType) and isinstance(kind.key_type, inspect.NamedTupleType):
        # Sites that differ only in what is unknown become one.
        return summed((_known_part(key, kind.key_type), each) for key, each in value.items())
    return value
