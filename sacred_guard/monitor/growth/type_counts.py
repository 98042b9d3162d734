"""Counts live objects by type, for growth that no single container shows, such as a linked list."""

from __future__ import annotations

import gc
import heapq
import operator
import sys
import weakref
from collections import Counter
from collections.abc import Callable, Mapping
from itertools import chain, compress, islice, repeat, tee

import objgraph

from ...runtime.libraries import is_guard

_MOST_TYPES = 4
_LEAST_GAIN = 100
_SAMPLE_OBJECTS = 20_000
#: On a larger heap, merely listing the objects would pause training for too long.
_MOST_BLOCKS = 3_500_000


class TypeCounts:
    """Each method gives the counts of the types that have gained most, by name."""

    def __init__(self) -> None:
        # A class has a plain weak reference already. A WeakValueDictionary would make new ones,
        # and those would be counted as the program's growth.
        self._classes: dict[str, weakref.ref[type]] = {}
        self._first_references: dict[str, int] = {}
        self._first_sample: dict[str, int] = {}

    def include(self, classes: Mapping[str, type]) -> None:
        for name in classes.keys() - self._classes.keys():
            self._classes[name] = weakref.ref(classes[name])
            self._first_references[name] = sys.getrefcount(classes[name])

    def of_known_classes(self) -> dict[str, int]:
        """An instance holds a reference to its class, so this needs no pass over the heap."""
        self._classes = {name: kind for name, kind in self._classes.items() if kind() is not None}
        counts = {name: sys.getrefcount(kind()) for name, kind in self._classes.items()}
        return _gainers(counts, self._first_references, lambda _: _LEAST_GAIN)

    def of_the_heap(self) -> dict[str, int]:
        """The other types: those that are built in, and those that no walk has met."""
        counts, stride = count_types() or ({}, 1)
        self._first_sample = self._first_sample or counts
        others = {name: count for name, count in counts.items() if name not in self._classes}
        # Beyond the error of sampling.
        return _gainers(others, self._first_sample, lambda count: 4 * (stride * count) ** 0.5)


def _gainers(
    counts: Mapping[str, int], first: Mapping[str, int], needed: Callable[[int], float]
) -> dict[str, int]:
    gains = {name: count - first.get(name, 0) for name, count in counts.items()}
    names = heapq.nlargest(_MOST_TYPES, gains, key=gains.__getitem__)
    return {name: counts[name] for name in names if gains[name] > needed(counts[name])}


def heap_is_small() -> bool:
    return sys.getallocatedblocks() <= _MOST_BLOCKS


def count_types() -> tuple[dict[str, int], int] | None:
    """Estimated counts, and how many objects each sampled one stands for.

    The collector does not see numbers, strings and arrays, and tuples are left out.
    """
    if not heap_is_small():
        return None
    stride = max(1, sys.getallocatedblocks() // (2 * _SAMPLE_OBJECTS)) | 1
    # The list of all objects refers to tuples that other threads are still filling, which makes
    # those threads raise SystemError if they run. So it lives within one native call, and the
    # collector, which could run Python code, is paused.
    everything = chain.from_iterable(map(operator.methodcaller("get_objects"), [gc]))
    sampled, judged = tee(islice(everything, 0, None, stride))
    no_tuples = compress(sampled, map(operator.is_not, map(type, judged), repeat(tuple)))
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        sample = list(no_tuples)
    finally:
        if was_enabled:
            gc.enable()
    counts: Counter[str] = Counter()
    for name, count in objgraph.typestats(sample, shortnames=False).items():
        if not is_guard(name):  # Its own records grow as the search goes on.
            counts[name.rpartition(".")[2]] += count * stride
    return counts, stride
