"""Reads what the variables of another thread say about its loops and its waits."""

from __future__ import annotations

import gc
import re
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from ..heap.classes import bases_of, module_of
from ..heap.objects import attributes

_SIZED = (list, dict, set, deque, bytearray)
_PLAIN = (*_SIZED, tuple)
_SYNCHRONISING = ("threading", "_thread", "queue", "_queue", "concurrent.futures._base")
_DOTTED_NAME = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*")
#: A queue or a lock is looked for this many references from a variable, among so many objects.
_MAX_DEPTH, _MAX_OBJECTS, _MAX_REFERENCES = 3, 2000, 200


def resolved(name: str, variables: Mapping[str, Any]) -> Any:
    """Follow a dotted name as far as attributes lead, without running any of the program's code."""
    first, *rest = name.split(".")
    value = variables.get(first)
    for attribute in rest:
        if type(value) in _SIZED or attribute not in (known := attributes(value)):
            break
        value = known[attribute]
    return value


def fingerprint(value: object) -> Hashable:
    if type(value) is tuple:
        return tuple(map(fingerprint, value[:4]))
    return hash(value) if type(value) in (int, str) else id(value)


def numbers_in(value: Any) -> Iterator[tuple[str, float]]:
    """Yield a number, a container's length, or the whole numbers that an object holds."""
    if type(value) in (int, float):
        yield "", value
    elif type(value) in _SIZED:
        yield "", len(value)
    elif not _is_opaque(value):
        yield from ((name, each) for name, each in attributes(value).items() if type(each) is int)


def named_in(line: str, variables: Mapping[str, Any]) -> list[Any]:
    return [resolved(name, variables) for name in _DOTTED_NAME.findall(line)]


def synchronisers(values: Iterable[Any], depth: int = _MAX_DEPTH) -> set[int]:
    """Return the ids of the queues, locks, events, futures and threads near these values."""
    found: set[int] = set()
    level = list(islice(values, _MAX_OBJECTS))
    for _ in range(depth):
        found.update(id(each) for each in level if _is_synchroniser(each))
        inner = (each for value in level for each in _references(value))
        level = list(islice(inner, _MAX_OBJECTS))
    return found


def _references(value: Any) -> list[Any]:
    is_large = type(value) in _PLAIN and len(value) > _MAX_REFERENCES
    return [] if is_large or _is_opaque(value) else gc.get_referents(value)


def _is_synchroniser(value: object) -> bool:
    return any(module_of(kind) in _SYNCHRONISING for kind in bases_of(type(value)))


def _is_opaque(value: object) -> bool:
    """Whether it is a class, a module or a function, through which all else can be reached."""
    kind = type(value)
    return issubclass(kind, type) or (module_of(kind) == "builtins" and kind not in _PLAIN)
