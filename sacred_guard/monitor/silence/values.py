"""Reads what the variables of another thread say about its loops and its waits."""

from __future__ import annotations

import gc
import re
from collections import deque
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from ..heap.classes import bases_of, module_of
from ..heap.objects import attributes

_SIZED = (list, dict, set, deque, bytearray)
_PLAIN = (*_SIZED, tuple)
_SYNCHRONISING = ("threading", "_thread", "queue", "_queue", "concurrent.futures._base")
_DOTTED_NAME = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*")
_SLEEP = re.compile(r"\bsleep\(([\w.]+)\)")
#: A program may rest for this long on purpose, as to let a device cool or a rate limit pass.
_MAX_REST_SECONDS = 120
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


def fingerprints(
    names: Iterable[str], variables: Mapping[str, Any]
) -> tuple[tuple[str, Hashable], ...]:
    """Pair each name with something that changes when the variable is given another value."""
    return tuple((name, _fingerprint(variables.get(name))) for name in names)


def _fingerprint(value: object) -> Hashable:
    if type(value) is tuple:
        return tuple(map(_fingerprint, value[:4]))
    return hash(value) if type(value) in (int, str) else id(value)


def numbers(names: Iterable[str], variables: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
    """Yield each name's number, its container's length, or the whole numbers in its object."""
    for name in names:
        value = resolved(name, variables)
        if type(value) in (int, float):
            yield name, value
        elif type(value) in _SIZED:
            yield name, len(value)
        elif not _is_opaque(value):
            held = attributes(value).items()
            yield from ((f"{name}.{part}", each) for part, each in held if type(each) is int)


def is_short_sleep(line: str, variables: Mapping[str, Any]) -> bool:
    if not (found := _SLEEP.search(line)):
        return False
    is_number = found[1].replace(".", "", 1).isdecimal()
    seconds = float(found[1]) if is_number else resolved(found[1], variables)
    return type(seconds) in (int, float) and seconds <= _MAX_REST_SECONDS


def named_in(line: str, variables: Mapping[str, Any]) -> list[Any]:
    return [resolved(name, variables) for name in _DOTTED_NAME.findall(line)]


def synchronisers(values: Iterable[Any], names: Collection[str] = ()) -> set[int]:
    """Return the ids of the queues, locks, events, futures and threads among these values.

    Small containers are looked into, and so are the attributes that have one of these names.
    """
    found: set[int] = set()
    level = list(islice(values, _MAX_OBJECTS))
    for _ in range(_MAX_DEPTH):
        found.update(id(each) for each in level if _is_synchroniser(each))
        inner = (each for value in level for each in _references(value, names))
        level = list(islice(inner, _MAX_OBJECTS))
    return found


def _references(value: Any, names: Collection[str]) -> list[Any]:
    if type(value) in _PLAIN:
        return gc.get_referents(value) if len(value) <= _MAX_REFERENCES else []
    if not names or _is_opaque(value):
        return []
    return [each for name, each in attributes(value).items() if name in names]


def _is_synchroniser(value: object) -> bool:
    return any(module_of(kind) in _SYNCHRONISING for kind in bases_of(type(value)))


def _is_opaque(value: object) -> bool:
    """Whether it is a class, a module or a function, through which all else can be reached."""
    kind = type(value)
    return issubclass(kind, type) or (module_of(kind) == "builtins" and kind not in _PLAIN)
