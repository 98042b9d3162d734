"""Finds the user's lines that add to a holder, go through it, and keep it within a bound.

It reads the source and never traces the program, since a trace function can change what a
debugger, a compiler or a closure sees.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

from ....model.recorded.memory import Lines
from ....model.recorded.places import Frame
from ....stacks.user_code import short_name, source_of
from .methods import ADDING, Methods
from .statements import Amount, Use, Words, statements_of

CAPACITY = re.compile(r"capacity|max_?(size|len(gth)?|items)|(buffer|memory|replay)_size", re.I)
_REMOVING = {"pop", "popleft", "popitem", "remove", "clear", "discard"}
_MAX_PLACES = 8


class Spelling(NamedTuple):
    """How the user's code could spell a holder. It refers to none of the user's objects."""

    names: tuple[str, ...]  # The variables and attributes on the way to it, the last its own.
    scopes: tuple[str, ...]  # The function whose variable it is, or the classes of its owner.
    files: tuple[str, ...]  # The likeliest first.
    methods: Methods  # Of the library that owns it, if one does.
    is_attribute: bool  # Of an object or a class. Otherwise it is a variable, or in a closure.
    is_assigned: bool = False  # It is built anew or once, so the line to change assigns it.


class HolderLines(NamedTuple):
    """What the source says about a holder."""

    added_at: Frame | None = None
    used_at: tuple[Lines, ...] = ()
    bounds: tuple[tuple[str, Amount], ...] = ()  # Each with the file whose names it uses.
    is_loop_variable: bool = False
    is_written: bool = False  # A file is written from all of its items.


def lines_of(spelling: Spelling) -> HolderLines:
    uses = list(_uses(spelling))
    adding = [(file, use) for file, use in uses if _sureness(use, spelling)]
    file, best = max(adding, key=lambda entry: _adding_rank(entry[1], spelling), default=("", None))
    reading = [(file, use) for file, use in uses if use.repeats and _goes_through(use, spelling)]
    reading.sort(key=lambda entry: not _is_in_scope(entry[1], spelling))
    places = dict.fromkeys(Lines(short_name(file), use.line, use.last) for file, use in reading)
    own = {
        use.action for _, use in uses if use.words == spelling.names and _is_in_scope(use, spelling)
    }
    return HolderLines(
        added_at=Frame(best.function, short_name(file), best.line) if best else None,
        used_at=tuple(places)[:_MAX_PLACES],
        bounds=tuple({(file, bound) for file, use in uses for bound in _bounds(use, spelling)}),
        is_loop_variable=not spelling.is_attribute
        and "loop variable" in own
        and "assign" not in own,
        is_written=any(_writes(use, spelling) for _, use in uses),
    )


def only_call_of(names: Collection[str], files: Iterable[str]) -> Frame | None:
    """Return the line that calls one of these again and again, unless there are several."""
    lines = {
        Frame(use.function, short_name(file), use.line)
        for file in _mentioning(names, files)
        for use in statements_of(file).uses
        if use.action == "call" and use.repeats and use.words[-1] in names
    }
    return lines.pop() if len(lines) == 1 else None


def _mentioning(names: Iterable[str], files: Iterable[str]) -> Iterator[str]:
    """Yield the files that have one of the names. Searching is far cheaper than parsing."""
    pattern = re.compile(rf"\b(?:{'|'.join(map(re.escape, names))})\b")
    return (file for file in files if pattern.search(source_of(file)))


def _uses(spelling: Spelling) -> Iterator[tuple[str, Use]]:
    """Yield each use that may concern it, and again under each name its variable stands for."""
    wanted = {*spelling.names, *chain(*spelling.methods)}
    for file in _mentioning({*spelling.names, *spelling.methods.adders}, spelling.files):
        uses, aliases = statements_of(file)
        for use in uses:
            is_binding = use.action in ("assign", "loop variable")
            stems = () if is_binding else aliases.get((use.function, use.words[0]), ())
            for stem in [(), *stems]:
                words = _renamed(use.words, use.words[0], stem)
                if not wanted.isdisjoint(words):
                    bounds = tuple((_renamed(of, use.words[0], stem), n) for of, n in use.bounds)
                    yield file, use._replace(words=words, bounds=bounds)


def _renamed(words: Words, variable: str, stem: Words) -> Words:
    return (*stem, *words[1:]) if stem and words[:1] == (variable,) else words


def _is_in_scope(use: Use, spelling: Spelling) -> bool:
    return use.function in spelling.scopes or use.owner in spelling.scopes


def _is_anothers(use: Use, spelling: Spelling) -> bool:
    """Whether it names an attribute of the same name in some other class."""
    is_its_own = spelling.is_attribute and _is_in_scope(use, spelling)
    return use.words[:2] == ("self", spelling.names[-1]) and not is_its_own


def _is_method(use: Use, name: str, methods: Collection[str]) -> bool:
    return use.action == "call" and name in use.words[:-1] and use.words[-1] in methods


class _Sureness(IntEnum):
    """How surely a use adds to the holder."""

    NOT = 0
    ASSIGNS = 1
    USES = 2  # As in `next(batches)`, `metric(x, y)` and a call of a cached function.
    LIKELY = 3  # It builds the holder anew, or calls a library's method that can add to it.
    CHANGES = 4
    APPENDS = 5


def _sureness(use: Use, spelling: Spelling) -> _Sureness:
    name, last = spelling.names[-1], use.words[-1]
    if _is_method(use, name, ADDING):
        return _Sureness.APPENDS
    if last == name and use.action in ("extend", "set item"):
        return _Sureness.CHANGES
    if last == name and use.action == "assign":
        return _Sureness.LIKELY if spelling.is_assigned else _Sureness.ASSIGNS
    if use.action == "call" and last in spelling.methods.adders:
        is_direct, is_named = not spelling.methods.adders[last], _is_named(use, spelling)
        if is_direct and is_named:
            return _Sureness.CHANGES
        if is_named or (last not in ADDING and (is_direct or not spelling.scopes)):
            return _Sureness.LIKELY
    if last in spelling.names and use.action in ("call", "read") and use.repeats:
        return _Sureness.USES
    return _Sureness.NOT


def _adding_rank(use: Use, spelling: Spelling) -> tuple[int, ...]:
    """Rank the lines that add to it. Being in a loop counts for more than the kind of change."""
    sureness = _sureness(use, spelling)
    is_a_variable = spelling.is_attribute and use.words[0] == spelling.names[-1]
    is_own = not is_a_variable and not _is_anothers(use, spelling)
    calls_between = spelling.methods.adders.get(use.words[-1], 0)
    changes = min(sureness, _Sureness.CHANGES)
    return is_own, changes, -calls_between, use.repeats, _is_in_scope(use, spelling), sureness


def _is_named(use: Use, spelling: Spelling) -> bool:
    return not set(spelling.names).isdisjoint(use.words)


def _goes_through(use: Use, spelling: Spelling) -> bool:
    """Whether this use reads the whole holder, and so takes longer as that grows."""
    name, last = spelling.names[-1], use.words[-1]
    if _is_anothers(use, spelling):
        return False
    if use.action == "read":
        return name in use.words
    if use.action != "call":
        return False
    if name in use.words[:-1] or last in spelling.methods.distant_readers:
        return last not in ADDING
    if "__call__" in spelling.methods.readers and last in (*spelling.names, "self", "forward"):
        return True
    # A library's own registry has no name in the user's code, so there the method alone decides.
    is_named = not spelling.scopes or _is_named(use, spelling)
    return is_named and last in spelling.methods.readers


def _writes(use: Use, spelling: Spelling) -> bool:
    is_named = spelling.names[-1] in use.words and not _is_anothers(use, spelling)
    return use.action == "write" and is_named


def _bounds(use: Use, spelling: Spelling) -> Iterator[Amount]:
    """Yield what is compared where that decides whether the holder is added to or cut back.

    `if len(memory) > batch_size: learn()` is no bound.
    """
    name = spelling.names[-1]
    changes = _is_method(use, name, ADDING | _REMOVING) or (
        use.words[-1] == name and use.action in ("trim", "assign")
    )
    for measured, amount in use.bounds if changes and not _is_anothers(use, spelling) else ():
        if name in measured or (isinstance(amount, tuple) and CAPACITY.search(amount[-1])):
            yield amount
