"""Searches for what grows, and follows what has grown.

A routine search is shallow and ever rarer. Each further search for growth that is still not
explained goes deeper: more objects, other threads, libraries' globals and at last the heap.
"""

from __future__ import annotations

import dataclasses
import functools
import sys
import weakref
from collections import Counter
from collections.abc import Sequence
from typing import Any, Optional

from ...model.memory import OBJECTS, Holder
from ...model.places import Frame
from . import all_objects, roots
from .holders import Followed
from .roots import Root, Roots
from .usage import only_call_of
from .variables import programs_frames
from .walk import Route, Walk

#: About 10 ms of work.
_FIRST_VISITS = 1_000
_LIBRARY_VISITS, _VISITS_A_LIBRARY = 6_000, 100
_MAX_FOLLOWED, _MAX_REPORTED = 24, 8
#: A holder that is lighter than this is let go once it has stood still for a few looks.
_LIGHT_BYTES, _IDLE_LOOKS = 1e6, 4
#: Workers copy their parent's pages in earnest only by reading this many objects.
_MANY_OBJECTS = 10_000
_NAMELESS = Root("", True)
_MAX_FILES = 50
#: By unit, the calls that usually make one more.
_MAKERS = {
    "threads": ("Thread", "Timer", "ThreadPoolExecutor"),
    "descriptors": ("open", "mkstemp", "socket", "Popen", "FileHandler"),
    "processes": ("Popen", "Process", "Pool"),
}

Seen = tuple[Optional[Followed], Holder]


class Census:
    """Use it from one thread at a time, which must not be the main thread."""

    def __init__(self, most_visits: int) -> None:
        self.roots = Roots()
        self._most_visits, self._visits = most_visits, _FIRST_VISITS
        self._lengths: dict[int, int] = {}  # By `Route.identity`.
        self._followed: dict[tuple[str, str, int], Followed] = {}
        self._found: set[tuple[str, str, int]] = set()  # The families that were ever followed.
        self._types = all_objects.TypeCounts()
        self._counted: dict[str, int] = {}
        self._seen: list[tuple[Followed, Holder]] = []
        self._cycles: dict[str, Any] = {}  # Held only from a pass over the heap to the next follow.
        self._files: dict[str, None] = {}
        self._makers: dict[str, Frame | None] = {}
        self._library_turn = 0

    @property
    def is_following(self) -> bool:
        return bool(self._followed)

    @property
    def gained_bytes(self) -> float:
        """How much of the process's growth the followed holders account for."""
        return sum(each.gained_bytes for each in self._followed.values())

    def search(self, thread: int, depth: int = 0, *, inherited: bool = False) -> None:
        """`depth` counts the searches for this suspicion. `inherited` seeks what workers read."""
        self.roots.in_other_threads |= depth > 2
        if depth > 1 and depth % 3 == 2:
            generators, cycles = all_objects.nameless_iterators()
            self.roots.generators = list(map(weakref.ref, generators[:_MAX_FOLLOWED]))
            self._cycles = {
                f"itertools.cycle{'+' * at}": each for at, each in enumerate(cycles[:4])
            }
        walk = Walk(graphs=depth > 0)
        for root, space in self.roots.everything(thread):
            walk.add(root, space)
        walk.add(_NAMELESS, dict(self._cycles))
        if not walk.run(self._visits if depth else _FIRST_VISITS) and depth:
            self._visits = min(self._most_visits, 2 * self._visits)
        if depth > 2 and depth % 3 == 0:
            self._walk_libraries(walk)
        if depth > 2 and depth % 3 == 1:
            self._counted = self._types.of_the_heap()
        self._types.include(walk.classes)
        self._note_files(thread)
        self._compare(walk.lengths)
        if inherited:
            self._follow_largest(walk.lengths)

    def _walk_libraries(self, walk: Walk) -> None:
        """Their globals hold caches and registries. A turn goes on where the last one ended."""
        names, until = self.roots.libraries(), walk.visits + min(_LIBRARY_VISITS, self._most_visits)
        for _ in names:
            if walk.visits >= until:
                return
            walk.add(*roots.of_module(names[self._library_turn % len(names)]))
            walk.run(_VISITS_A_LIBRARY)
            walk.visits += 5
            self._library_turn += 1

    def _note_files(self, thread: int) -> None:
        """A notebook's cells are files that belong to no module."""
        main = sys.modules.get("__main__")
        for frame in programs_frames(thread):
            if main and frame.f_globals is vars(main):
                self._files[frame.f_code.co_filename] = None

    def _compare(self, lengths: Sequence[tuple[Route, int]]) -> None:
        totals: Counter[int] = Counter()
        identities = [route.identity for route, _ in lengths]
        for identity, (_, length) in zip(identities, lengths):
            totals[identity] += length
        grown: dict[tuple[str, str, int], list[Route]] = {}
        gains: Counter[tuple[str, str, int]] = Counter()
        for identity, (route, length) in zip(identities, lengths):
            total = totals[identity]
            if length and total > self._lengths.get(identity, total):
                grown.setdefault(route.family, []).append(route)
                gains[route.family] += round(length * (1 - self._lengths[identity] / total))
        if len(self._lengths) > 2 * self._most_visits:
            self._lengths.clear()
            self._found.clear()
        self._lengths.update(totals)
        # The user's own containers first, since lengths in different units say little.
        ranked = sorted(grown, key=lambda key: (grown[key][0].root.is_users, gains[key]))
        for family in ranked[-_MAX_FOLLOWED:]:
            if known := self._followed.get(family):
                again = {route.identity for route in grown[family]}
                known.routes = grown[family] + [r for r in known.routes if r.identity not in again]
            else:
                self._followed[family] = Followed(grown[family], gains[family])
                self._followed[family].has_changed_again = family in self._found
                self._found.add(family)

    def _follow_largest(self, lengths: Sequence[tuple[Route, int]]) -> None:
        large = [entry for entry in lengths if entry[0].root.is_users or entry[0].title]
        for route, length in sorted(large, key=lambda entry: -entry[1])[:_MAX_FOLLOWED]:
            if length >= _MANY_OBJECTS and route.family not in self._followed:
                followed = Followed([route], length, ("inherited",))
                self._followed[route.family] = followed

    def follow(self, thread: int, *, count_objects: bool) -> None:
        cycles, self._cycles = self._cycles, {}

        def find(root: Root) -> dict[str, Any]:
            return cycles if root == _NAMELESS else self.roots.find(root, thread)

        # A namespace is copied once for each family, and let go before the next.
        measured = [(each, each.measure(functools.cache(find))) for each in self._followed.values()]
        self._seen = [(each, holder) for each, holder in measured if holder and _counts(holder)]
        kept = [entry for entry in self._followed.items() if _is_worth_following(entry[1])]
        kept.sort(key=lambda entry: -entry[1].gained_bytes)
        self._followed = dict(kept[:_MAX_FOLLOWED])
        if count_objects:
            self._counted |= self._types.of_known_classes()

    def take_seen(self) -> list[Seen]:
        """What the last look saw."""
        seen = sorted(self._seen, key=lambda entry: -entry[0].gained_bytes)[:_MAX_REPORTED]
        counts = [Holder(name, OBJECTS, count, "objects") for name, count in self._counted.items()]
        self._seen, self._counted = [], {}
        return [*seen, *((None, holder) for holder in counts)]

    def with_lines(self, seen: Sequence[Seen]) -> list[Holder]:
        """This reads the user's files. It is safe during another look, which need not wait."""
        return [lined for each, holder in seen if (lined := self._lined(each, holder))]

    def _lined(self, followed: Followed | None, holder: Holder) -> Holder | None:
        """Reading the files is not worth it for the many containers that grow a little, once."""
        if followed is None:
            return self._with_maker(holder)
        matters = followed.gained_bytes > _LIGHT_BYTES or "inherited" in holder.traits
        if matters or followed.has_changed_again:
            return followed.with_lines(holder, self._users_files)
        return holder

    def _with_maker(self, count: Holder) -> Holder:
        if count.name not in self._makers:
            makers = ("SummaryWriter",) if count.logger else _MAKERS.get(count.unit, (count.name,))
            self._makers[count.name] = only_call_of(makers, dict.fromkeys(self._users_files()))
        return dataclasses.replace(count, added_at=self._makers[count.name])

    def _users_files(self) -> list[str]:
        modules = self.roots.users_modules()[:_MAX_FILES]
        return [*list(self._files)[-_MAX_FILES:], *(roots.of_module(n)[0].file for n in modules)]


def _counts(holder: Holder) -> bool:
    """An array or a string is one object, and reading it copies no page."""
    return "inherited" not in holder.traits or holder.unit == "items"


def _is_worth_following(followed: Followed) -> bool:
    """If it grows again, a later search finds it."""
    if not followed.holder or not _counts(followed.holder):
        return False
    return followed.idle_looks < _IDLE_LOOKS or followed.gained_bytes > _LIGHT_BYTES
