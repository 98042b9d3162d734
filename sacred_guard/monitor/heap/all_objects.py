"""Finds what no name leads to, by counting objects and by passing over the whole heap."""

from __future__ import annotations

import gc
import heapq
import sys
import types
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, compress, cycle, islice
from typing import Any

from ...runtime import boundary
from ...runtime.libraries import is_guard
from ...stacks.uninterrupted import run_uninterrupted, step
from ...stacks.user_code import is_users
from . import graphs
from .classes import module_of, name_of

_MAX_TYPES = 3
_MIN_GAIN = 100
_COUNTED_OBJECTS = 20_000
#: On a larger heap, merely listing the objects would pause training for too long.
_MAX_BLOCKS = 3_500_000


class TypeCounts:
    """Counts objects by the name of their type, and gives the few types that have gained most."""

    def __init__(self) -> None:
        # A class has a plain weak reference already. A WeakValueDictionary would make new ones,
        # and those would be counted as the program's growth.
        self._classes: dict[str, weakref.ref[type]] = {}
        self._first_references: dict[str, int] = {}
        self._first_counts: dict[str, int] = {}

    def include(self, classes: Mapping[str, weakref.ref[type]]) -> None:
        for name in classes.keys() - self._classes.keys():
            self._classes[name] = classes[name]
            self._first_references[name] = sys.getrefcount(classes[name]())

    def of_known_classes(self) -> dict[str, int]:
        """Count the classes that a walk has met, by the references that instances hold to them."""
        self._classes = {name: kind for name, kind in self._classes.items() if kind() is not None}
        counts = {name: sys.getrefcount(kind()) for name, kind in self._classes.items()}
        return _gainers(counts, self._first_references, lambda _: _MIN_GAIN)

    def of_the_heap(self) -> dict[str, int]:
        """Count the other types, which takes a pass over the heap."""
        counts, stride = count_types()
        self._first_counts = self._first_counts or counts
        others = {name: count for name, count in counts.items() if name not in self._classes}
        # A gain has to be four times the error of an estimate from every n-th object.
        return _gainers(others, self._first_counts, lambda count: 4 * (stride * count) ** 0.5)


def _gainers(
    counts: Mapping[str, int], first: Mapping[str, int], needed: Callable[[int], float]
) -> dict[str, int]:
    gains = {name: count - first.get(name, 0) for name, count in counts.items()}
    names = heapq.nlargest(_MAX_TYPES, gains, key=gains.__getitem__)
    return {name: counts[name] for name in names if gains[name] > needed(counts[name])}


def count_types() -> tuple[dict[str, int], int]:
    """Estimate the objects of each type from every n-th one, and return the counts and that n.

    The collector does not see numbers, strings and arrays, and tuples are left out.
    """
    stride = max(1, sys.getallocatedblocks() // (2 * _COUNTED_OBJECTS)) | 1
    kinds = _from_heap(lambda everything: map(type, islice(everything, 0, None, stride)))
    kinds_by_id = {id(kind): kind for kind in kinds}
    counts: Counter[str] = Counter()
    for key, count in Counter(map(id, kinds)).items():
        kind = kinds_by_id[key]
        is_made_by_search = is_guard(module_of(kind)) or graphs.is_node_type(kind)
        if kind is not tuple and not is_made_by_search:
            counts[name_of(kind)] += count * stride
    return counts, stride


def nameless_iterators() -> tuple[list[Any], list[Any]]:
    """Return the user's generators and each `itertools.cycle`, which loops hold by no name."""
    is_wanted = {id(types.GeneratorType), id(cycle)}.__contains__
    found = _from_heap(
        lambda everything: compress(everything, map(is_wanted, map(id, map(type, everything))))
    )
    frames = ((each, each.gi_frame) for each in found if type(each) is types.GeneratorType)
    generators = [each for each, frame in frames if frame and is_users(frame.f_globals)]
    return generators, [each for each in found if type(each) is cycle]


def _from_heap(choose: Callable[[list[Any]], Iterator[Any]]) -> list[Any]:
    """Return what a lazy iterator of native functions takes from the list of all objects.

    That list refers to tuples that other threads are still filling, which makes those threads
    raise SystemError if they run. So it is filled, read and emptied without interruption.
    """
    if sys.getallocatedblocks() > _MAX_BLOCKS:
        boundary.skipped.add("heap")
        return []
    everything: list[Any] = []
    fill, empty = map(everything.extend, step(gc.get_objects)), step(everything.clear)
    return run_uninterrupted(chain(filter(None, fill), choose(everything), filter(None, empty)))
