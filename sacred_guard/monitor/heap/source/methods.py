"""Finds the methods of a library's class that add to one of its containers, or go through it."""

from __future__ import annotations

import dis
import types
from collections.abc import Iterator
from typing import NamedTuple

from .. import objects
from ..classes import bases_of, code_of, namespace_of

ADDING = frozenset(
    {"append", "appendleft", "extend", "add", "insert", "update", "setdefault", "put", "put_nowait"}
    | {"push", "write"}
)
_DRAWING = ("savefig", "draw", "pause", "show", "tight_layout", "print_figure", "add_figure")
#: How many calls within the class may lie between the user's line and the container.
_MAX_CALLS_BETWEEN = 4


class Methods(NamedTuple):
    """Maps each method's name to the number of calls between it and the container."""

    adders: dict[str, int]
    readers: dict[str, int]
    #: Calls that go through it by way of other objects, whichever of those they are made on.
    distant_readers: tuple[str, ...] = ()


def methods_using(kind: type, attribute: str) -> Methods:
    """Find the methods that use an attribute by their bytecode, which needs no source."""
    words: dict[str, set[str]] = {}
    adders, readers = set[str](), set[str]()
    for name, code in _library_methods(kind):
        parts = [code, *(each for each in code.co_consts if type(each) is types.CodeType)]
        names = {word for part in parts for word in part.co_names} | {code.co_name}
        words.setdefault(name, set()).update(names)
        if attribute in names:
            sets_item = dis.opmap["STORE_SUBSCR"] in code.co_code[::2]
            adds = sets_item or not ADDING.isdisjoint(code.co_names)
            (adders if adds else readers).add(name)
    is_drawn = objects.facts_of(kind).module.startswith(("matplotlib.axes", "matplotlib.figure"))
    distant_readers = _DRAWING if is_drawn else ()
    readers |= adders
    return Methods(_with_callers(adders, words), _with_callers(readers, words), distant_readers)


def _library_methods(kind: type) -> Iterator[tuple[str, types.CodeType]]:
    for base in bases_of(kind):
        if objects.facts_of(base).is_users:
            continue
        for name, member in namespace_of(base).items():
            if name not in ("__init__", "__setstate__"):
                yield from ((name, code) for code in code_of(member))


def _with_callers(direct: set[str], words: dict[str, set[str]]) -> dict[str, int]:
    found = dict.fromkeys(direct, 0)
    for depth in range(1, _MAX_CALLS_BETWEEN + 1):
        callers = [name for name, used in words.items() if not used.isdisjoint(found)]
        found = dict.fromkeys(callers, depth) | found
    return found
