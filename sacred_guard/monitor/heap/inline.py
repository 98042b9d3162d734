"""Reads an instance's attributes without asking for its `__dict__`.

From Python 3.11 on, an instance holds its attributes inline until somebody asks for that dict.
The interpreter then gives up its fast paths for the instance, for good, and methods that do little
but use attributes take up to 2.5 times as long. So the names are guessed from the class's code,
and the collector, which sees the values without their names, tells whether any was missed.
"""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from .classes import bases_of, by_type, code_of, flags_of, namespace_of, view_of

#: `Py_TPFLAGS_MANAGED_DICT`, which marks the classes whose instances can hold values inline.
_MANAGED_DICT = 1 << 4
#: Guessing is given up for a class whose instances have names that its code lacks.
_MAX_FAILED_GUESSES = 2


@dataclass
class _KnownNames:
    names: dict[str, None] = field(default_factory=dict)
    failed_guesses: int = 0


_known_names_of = by_type(lambda _: _KnownNames())


def attributes(value: object, in_slots: Iterable[object]) -> dict[str, Any] | None:
    """Return its attributes, or None if it has a dict or one that its class never mentions."""
    kind = type(value)
    if not flags_of(kind) & _MANAGED_DICT:
        return None
    held, named = gc.get_referents(value), {id(kind), *map(id, in_slots)}
    unnamed = [each for each in held if id(each) not in named]
    if len(unnamed) == 1 and _is_dict_of(value, unnamed[0]):
        return None
    known, wanted = _known_names_of(kind), set(map(id, unnamed))
    places = {id(each): place for place, each in enumerate(held)}

    def guess(names: dict[str, None]) -> tuple[dict[str, Any], set[int]]:
        """Return the attributes that have these names, and the ids of the values left over."""
        # A look-up also finds the class's attributes, which the instance does not refer to.
        pairs = [pair for pair in _look_up(value, names).items() if id(pair[1]) in places]
        own = dict(sorted(pairs, key=lambda pair: places[id(pair[1])]))
        return own, wanted.difference(map(id, own.values()))

    found, missed = guess(known.names)
    if missed and known.failed_guesses < _MAX_FAILED_GUESSES:
        found, missed = guess(dict.fromkeys(_mentioned_by(kind)))
        known.names = known.names | dict.fromkeys(found)
        known.failed_guesses += bool(missed)
    # A value that another thread has replaced meanwhile does not count.
    return found if missed.isdisjoint(map(id, gc.get_referents(value))) else None


def _is_dict_of(value: object, table: Any) -> bool:
    """Whether this is its `__dict__`, and not a table that is its only attribute."""
    first = list(islice(table, 3)) if type(table) is dict else []
    found = _look_up(value, {name: None for name in first if type(name) is str})
    return any(each is table.get(name) for name, each in found.items())


def _look_up(value: object, names: dict[str, None]) -> dict[str, Any]:
    """Read these attributes, apart from any that a descriptor would run code for."""
    views = map(view_of, (*bases_of(type(value)), object))
    guarded = {
        name
        for view in views
        for name in view.keys() & names.keys()
        if _is_descriptor(type(view.get(name)))
    }
    found = {}
    for name in names:
        if name not in guarded:
            try:
                found[name] = object.__getattribute__(value, name)
            except AttributeError:
                continue
    return found


def _is_descriptor(kind: type) -> bool:
    return any("__get__" in view_of(base) for base in bases_of(kind))


def _mentioned_by(kind: type) -> Iterator[str]:
    """Yield the names that a class's methods use, and those for which it has a default."""
    for base in bases_of(kind):
        for name, member in namespace_of(base).items():
            if type(name) is str and not name.startswith("__"):
                yield name
            accessors = (member.fget, member.fset) if type(member) is property else (member,)
            for function in accessors:
                for code in code_of(function):
                    yield from code.co_names
