"""Decides when to look for growth, and follows what has grown.

It runs on the training thread between two updates, so it races with none of that thread's work
and keeps no object alive across it. It spends a share of the time, and more when memory rises.
"""

from __future__ import annotations

import dataclasses
import sys
import time
import weakref
from collections.abc import Mapping
from types import CodeType
from typing import Any

from ...model import Holder
from ...runtime.libraries import is_logger
from . import roots, walk
from .mentions import mentions
from .type_counts import TypeCounts
from .walk import Path, Walk

_FIRST_ALLOWANCE, _MOST_CREDIT = 0.03, 0.1
_TIME_SHARE = 0.002
_SUSPICIOUS_SHARE = 0.02
_SUSPICION_ALLOWANCE = 0.5
_WALK_SECONDS = 0.012
_MOST_FOLLOWED = 24
_MOST_REPORTED = 8
_LONG_CONTAINER, _LIGHT_BYTES = 100, 100e3
#: Library modules that keep the user's objects alive, and so are part of every walk.
_REGISTRIES = ("matplotlib._pylab_helpers",)


class Census:
    def __init__(self, functions: Mapping[str, CodeType]) -> None:
        self._functions = functions
        self._roots = roots.Roots()
        self._loggers: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self._lengths: dict[Path, tuple[int, int]] = {}  # And how often each has grown in a row.
        self._followed: dict[Path, Holder] = {}
        self._type_paths: dict[str, Path] = {}
        self._types = TypeCounts()
        self._library_turn = 0
        self._credit, self._extra_credit = _FIRST_ALLOWANCE, _SUSPICION_ALLOWANCE
        self._last_look = time.perf_counter()
        self._next_walk = self._next_count = 0.0
        self._walks = 0
        self._in_other_threads = False  # Searched once memory has risen with no holder in sight.
        #: Whether a long container that the running code mentions grew since the last look.
        self.users_data_grows = False

    def include(self, logger: object) -> None:
        """Search a logger too, even if none of the user's names leads to it."""
        self._loggers[type(logger).__name__] = logger

    def look(self, elapsed: float, memory_is_rising: bool) -> tuple[Holder, ...]:
        """What grows, or nothing if there is no time to look now."""
        began = time.perf_counter()
        self._earn(began, memory_is_rising)
        may_search = self._credit > 0 and (memory_is_rising or elapsed >= self._next_walk)
        # Following is cheap. While memory rises it goes on, whatever the last search cost.
        if not (may_search or memory_is_rising or (self._followed and self._credit > 0)):
            return ()
        is_hidden = memory_is_rising and self._walks > 1 and not self._explained()
        counts = is_hidden and elapsed >= self._next_count and self._walks % 2 == 1
        # Finding generators and counting types each pass over the heap. One look does only one.
        searched = may_search and self._roots.find_generators(
            list(self._functions.values()), again=is_hidden and not counts
        )
        self._in_other_threads |= is_hidden
        spaces = roots.of_other_threads() if self._in_other_threads else {}
        spaces = {"": dict(self._loggers)} | spaces | self._roots.of_user()
        types = self._types.of_known_classes() if memory_is_rising else {}
        if may_search and counts and not searched:
            self._next_count = elapsed * 1.1
            self._walks += 1
            types |= self._types.of_the_heap()
        elif may_search and (elapsed >= self._next_walk or is_hidden):
            self._walk(spaces, libraries=is_hidden)
            self._next_walk = elapsed * (1.25 if memory_is_rising else 1.6)
        holders = (*self._follow(spaces), *(self._type_holder(*t, spaces) for t in types.items()))
        self._credit = max(-_MOST_CREDIT, self._credit - (time.perf_counter() - began))
        return holders

    def _earn(self, now: float, memory_is_rising: bool) -> None:
        passed, self._last_look = now - self._last_look, now
        extra = min(self._extra_credit, _SUSPICIOUS_SHARE * passed) * memory_is_rising
        self._extra_credit = min(_SUSPICION_ALLOWANCE, self._extra_credit - extra + passed / 1000)
        self._credit = min(_MOST_CREDIT, self._credit + _TIME_SHARE * passed + extra)

    def _explained(self) -> bool:
        return any(holder.length * holder.item_bytes > 2e6 for holder in self._followed.values())

    def _walk(self, spaces: Mapping[str, Mapping[str, Any]], libraries: bool) -> None:
        self._walks += 1
        search = Walk()
        for label, space in spaces.items():
            search.add(label, space)
        search.run(time.perf_counter() + _WALK_SECONDS)
        for name in filter(sys.modules.__contains__, _REGISTRIES):
            search.add(name, roots.of_module(name), library=True)
            search.run(time.perf_counter() + _WALK_SECONDS / 6)
        if libraries:
            self._walk_libraries(search)
        search.release()
        self._type_paths |= search.first_of_type
        self._types.include(search.classes)
        # A library's containers are met only now and then, so their last lengths are kept.
        before = self._lengths
        self._lengths = {path: seen for path, seen in before.items() if path[0] not in spaces}
        grown = []
        for path, length in search.lengths.items():
            previous, streak = before.get(path, (length, 0))
            if length:
                self._lengths[path] = (length, streak + 1 if length > previous else 0)
            if length > previous and path not in self._followed:
                grown.append((streak, length - previous, path))
        for _, _, path in sorted(grown, key=lambda entry: entry[:2])[-_MOST_FOLLOWED:]:
            self._followed[path] = Holder("", "", 0)
        if len(self._lengths) > 50_000:
            self._lengths.clear()

    def _walk_libraries(self, search: Walk) -> None:
        """The newest modules first: those are the ones that the program itself asked for."""
        names = self._roots.library_names()[::-1]
        deadline = time.perf_counter() + 2.5 * _WALK_SECONDS
        for _ in names:
            if time.perf_counter() > deadline:
                return
            name = names[self._library_turn % len(names)]
            self._library_turn += 1
            search.add(name, roots.of_module(name), library=True)
            search.run(time.perf_counter() + _WALK_SECONDS / 10)

    def _follow(self, spaces: Mapping[str, Mapping[str, Any]]) -> list[Holder]:
        found = {}
        deadline = time.perf_counter() + 2 * _WALK_SECONDS
        for path in list(self._followed):
            if time.perf_counter() > deadline:
                break
            if holder := walk.describe(path, _space(path, spaces)):
                found[path] = holder
        ranked = sorted(found, key=lambda path: -found[path].length * found[path].item_bytes)
        reported = {
            path: dataclasses.replace(found[path], used_by=self._mentions(path))
            for path in ranked[:_MOST_REPORTED]
        }
        self.users_data_grows = any(
            holder.used_by
            and holder.limit is None
            and holder.length > max(_LONG_CONTAINER, self._followed[path].length)
            for path, holder in reported.items()
        )
        kept = [path for path in ranked if not _is_idle(self._followed[path], found[path])]
        self._followed = {path: found[path] for path in kept[: _MOST_FOLLOWED // 2]}
        return list(reported.values())

    def _mentions(self, path: Path) -> str:
        name = next(step for step in reversed(path) if type(step) is str)
        return mentions(name, list(self._functions.values()))

    def _type_holder(
        self, name: str, count: int, spaces: Mapping[str, Mapping[str, Any]]
    ) -> Holder:
        path = self._type_paths.get(name)
        chain = walk.follow(path, _space(path, spaces)) if path else []
        return Holder(
            name=name,
            type="type",
            length=count,
            unit="objects",
            chain=walk.spell(path) if path else "",
            # Who holds one of them says too little to blame a logger for all.
            logger=bool(chain) and is_logger(walk.module_name(type(chain[-1]))),
        )


def _is_idle(before: Holder, now: Holder) -> bool:
    """Small and unchanged. If it grows again, a later walk finds it."""
    is_small = now.length < _LONG_CONTAINER and now.length * now.item_bytes < _LIGHT_BYTES
    return is_small and now.length == before.length


def _space(path: Path, spaces: Mapping[str, Mapping[str, Any]]) -> Mapping[str, Any]:
    return spaces[path[0]] if path[0] in spaces else roots.of_module(path[0])
