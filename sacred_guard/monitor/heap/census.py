"""Searches for what grows, and follows what has grown.

A routine search is shallow and ever rarer. Each further search for growth that is still not
explained goes deeper: more objects, other threads, libraries' globals and at last the heap.
Training waits for a search, so it is made in short slices.
"""

from __future__ import annotations

import dataclasses
import functools
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Optional

from ...model.recorded.memory import OBJECTS, Holder
from ...model.recorded.places import Frame
from ...stacks.user_code import source_of
from . import all_objects, roots
from .holders import FollowedHolder
from .roots import Roots
from .source.lines import only_call_of
from .variables import programs_frames
from .walk import Family, Lengths, Route, Walk

#: About 10 ms of work.
_FIRST_VISITS = 1_000
#: The visits for all libraries in one search, for one of them, and for listing its globals.
_LIBRARY_VISITS, _VISITS_A_LIBRARY, _VISITS_TO_LIST = 6_000, 100, 5
_MAX_FOLLOWED, _MAX_REPORTED = 24, 8
#: A holder that is lighter than this is let go once it has stood still for a few looks.
_LIGHT_BYTES, _IDLE_LOOKS = 1e6, 4
#: A worker has to read this many inherited objects to copy many of its parent's pages.
_MANY_OBJECTS = 10_000
_MAX_FILES = 50
#: By unit, the calls that usually make one more.
_MAKERS = {
    "threads": ("Thread", "Timer", "ThreadPoolExecutor"),
    "descriptors": ("open", "mkstemp", "socket", "Popen", "FileHandler"),
    "processes": ("Popen", "Process", "Pool"),
}

Seen = tuple[Optional[FollowedHolder], Holder]


class Census:
    """Finds holders and follows them. Use it from one thread at a time, and not the main one."""

    def __init__(self, max_visits: int) -> None:
        self.roots = Roots()
        self._max_visits, self._visits = max_visits, _FIRST_VISITS
        self._lengths: dict[int, int] = {}  # By `Route.identity`.
        self._followed: dict[Family, FollowedHolder] = {}
        self._found: set[Family] = set()  # The families that were ever followed.
        self._types = all_objects.TypeCounts()
        self._counted: dict[str, int] = {}
        self._seen: list[tuple[FollowedHolder, Holder]] = []
        self._files: dict[str, None] = {}
        self._makers: dict[str, Frame | None] = {}
        self._library_turn = 0
        self._search: tuple[Walk, Iterator[bool | None]] | None = None

    @property
    def is_searching(self) -> bool:
        return self._search is not None

    @property
    def is_following(self) -> bool:
        return bool(self._followed)

    @property
    def gained_bytes(self) -> float:
        """How much of the process's growth the followed holders account for."""
        return sum(each.gained_bytes for each in self._followed.values())

    def begin_search(self, thread: int, depth: int = 0, *, inherited: bool = False) -> None:
        """Plan a walk from the roots, after which what has grown since the last one is followed.

        `thread` is the one that trains. `depth` is 0 for a routine search, and rises while growth
        stays unexplained. `inherited` also follows the largest containers, which a forked worker
        copies by reading them.
        """
        self.roots.in_other_threads |= depth > 2
        walk = Walk(lambda root: self.roots.find(root, thread), graphs=depth > 0)
        self._search = walk, self._steps(walk, thread, depth, inherited)

    def go_on(self, seconds: float) -> None:
        """Search for about this much CPU time, and then hold none of the user's objects."""
        if not self._search:
            return
        (walk, steps), self._search = self._search, None  # An error ends the search.
        until = time.thread_time() + seconds
        for wants_new_slice in steps:
            if wants_new_slice or time.thread_time() > until:
                walk.let_go()
                self._search = walk, steps
                return

    def _steps(self, walk: Walk, thread: int, depth: int, inherited: bool) -> Iterator[bool | None]:
        """Search, and yield wherever that can wait. Yield True before a step that cannot be cut."""
        self._note_files(thread)
        self.roots.users_modules()  # Sorting thousands of new modules can take a whole slice.
        yield None
        for root, space in self.roots.everything(thread):
            walk.add(root, space)
        is_complete = yield from walk.run(self._visits if depth else _FIRST_VISITS)
        if depth and not is_complete:
            self._visits = min(self._max_visits, 2 * self._visits)
        self._types.include(walk.classes)
        lengths = walk.lengths
        self._compare(walk)
        if inherited:
            self._follow_largest(lengths)
        # From depth 2 on, these three costly parts take turns.
        extra = ("libraries", "types", "iterators")[depth % 3] if depth > 1 else None
        if extra == "libraries":
            yield from self._walk_libraries(walk)
            self._types.include(walk.classes)
        if extra == "types":
            yield True
            self._counted = self._types.of_the_heap()
        # A nameless cycle can be measured only by finding it again.
        has_cycle = any(each.routes[0].root == roots.CYCLES for each in self._followed.values())
        if extra == "iterators" or (depth and has_cycle):
            yield True
            self._walk_iterators(walk)

    def _walk_iterators(self, walk: Walk) -> None:
        """Find and walk the iterators that no name leads to, in one slice, as some are held."""
        sources = list(map(source_of, self._users_files()))
        self.roots.include_iterators(*all_objects.nameless_iterators(sources))
        for root, space in self.roots.of_iterators():
            walk.add(root, space)
        list(walk.run(_VISITS_A_LIBRARY))
        self._compare(walk)

    def _walk_libraries(self, walk: Walk) -> Iterator[None]:
        """Walk some libraries' globals, for their caches. The next call goes on from there."""
        names, until = self.roots.libraries(), walk.visits + min(_LIBRARY_VISITS, self._max_visits)
        for _ in names:
            if walk.visits >= until:
                return
            walk.add(*roots.of_module(names[self._library_turn % len(names)]))
            yield from walk.run(_VISITS_A_LIBRARY)
            walk.visits += _VISITS_TO_LIST
            self._library_turn += 1
            # Routes that were kept to the end would grow old, and bring on a full collection.
            self._compare(walk)
            yield

    def _note_files(self, thread: int) -> None:
        """Remember the main program's files, since a notebook's cells belong to no module."""
        main = sys.modules.get("__main__")
        for frame in programs_frames(thread):
            if main and frame.f_globals is vars(main):
                self._files[frame.f_code.co_filename] = None

    def _compare(self, walk: Walk) -> None:
        """Follow each family in which a container is longer than at the last walk."""
        lengths, totals = walk.take_lengths()
        grown: dict[Family, list[Route]] = {}
        gains: Counter[Family] = Counter()
        for identity, route, length in lengths:
            total = totals[identity]
            if length and total > self._lengths.get(identity, total):
                grown.setdefault(route.family, []).append(route)
                gains[route.family] += round(length * (1 - self._lengths[identity] / total))
        if len(self._lengths) > 2 * self._max_visits:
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
                self._followed[family] = FollowedHolder(grown[family], gains[family])
                self._followed[family].has_changed_again = family in self._found
                self._found.add(family)

    def _follow_largest(self, lengths: Lengths) -> None:
        large = [(route, n) for _, route, n in lengths if route.root.is_users or route.title]
        for route, length in sorted(large, key=lambda entry: -entry[1])[:_MAX_FOLLOWED]:
            if length >= _MANY_OBJECTS and route.family not in self._followed:
                self._followed[route.family] = FollowedHolder([route], length, ("inherited",))

    def follow(self, thread: int, *, count_objects: bool) -> None:
        """Measure each holder again, and let go of those that are light and stand still."""
        self._seen = []
        for followed in self._followed.values():
            # A namespace is copied once for each family, and let go before the next.
            holder = followed.measure(functools.cache(lambda root: self.roots.find(root, thread)))
            if holder and _is_reportable(holder):
                self._seen.append((followed, holder))
        self.roots.cycles = {}
        kept = [entry for entry in self._followed.items() if _is_worth_following(entry[1])]
        kept.sort(key=lambda entry: -entry[1].gained_bytes)
        self._followed = dict(kept[:_MAX_FOLLOWED])
        if count_objects:
            self._counted |= self._types.of_known_classes()

    def take_seen(self) -> list[Seen]:
        """Return, only once, the heaviest holders and the counts of objects at the last look."""
        seen = sorted(self._seen, key=lambda entry: -entry[0].gained_bytes)[:_MAX_REPORTED]
        counts = [
            Holder(name, OBJECTS, count, "objects", traits=self._types.traits.get(name, ()))
            for name, count in self._counted.items()
        ]
        self._seen, self._counted = [], {}
        return [*seen, *((None, holder) for holder in counts)]

    def with_lines(self, seen: Sequence[Seen]) -> list[Holder]:
        """Add the lines of the user's source to each holder. Another look may run meanwhile."""
        return [lined for each, holder in seen if (lined := self._with_line(each, holder))]

    def _with_line(self, followed: FollowedHolder | None, holder: Holder) -> Holder | None:
        if followed is None:
            return self._with_maker(holder)
        # Reading the files is not worth it for the many containers that grow a little, once.
        matters = followed.gained_bytes > _LIGHT_BYTES or "inherited" in holder.traits
        if matters or followed.has_changed_again:
            return followed.with_lines(holder, self._users_files)
        return holder

    def _with_maker(self, count: Holder) -> Holder:
        """Give a count of objects, threads or the like the one line that makes more of them."""
        if count.added_at:
            return count
        if count.name not in self._makers:
            makers = ("SummaryWriter",) if count.logger else _MAKERS.get(count.unit, (count.name,))
            self._makers[count.name] = only_call_of(makers, dict.fromkeys(self._users_files()))
        return dataclasses.replace(count, added_at=self._makers[count.name])

    def _users_files(self) -> list[str]:
        modules = self.roots.users_modules()[:_MAX_FILES]
        return [*list(self._files)[-_MAX_FILES:], *(roots.of_module(n)[0].file for n in modules)]


def _is_reportable(holder: Holder) -> bool:
    """Leave out an inherited array or string, which is one object, so reading it copies no page."""
    return "inherited" not in holder.traits or holder.unit == "items"


def _is_worth_following(followed: FollowedHolder) -> bool:
    """Whether to measure it at the next look. If not, a later search can still find it again."""
    if not followed.holder or not _is_reportable(followed.holder):
        return False
    return followed.idle_looks < _IDLE_LOOKS or followed.gained_bytes > _LIGHT_BYTES
