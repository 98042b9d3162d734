"""Finds what no name leads to, by counting objects and by passing over the whole heap."""

from __future__ import annotations

import gc
import heapq
import operator
import sys
import types
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, compress, cycle, islice, repeat
from typing import Any

from ...runtime.imports import OwnImports
from ...runtime.libraries import is_guard
from ...stacks.user_code import is_users
from . import graphs
from .frames import collector_paused

_MAX_TYPES = 3
_MIN_GAIN = 100
_SAMPLE_OBJECTS = 20_000
#: On a larger heap, merely listing the objects would pause training for too long.
_MAX_BLOCKS = 3_500_000


class TypeCounts:
    """Each method gives the counts of the types that have gained most, by name."""

    def __init__(self) -> None:
        # A class has a plain weak reference already. A WeakValueDictionary would make new ones,
        # and those would be counted as the program's growth.
        self._classes: dict[str, weakref.ref[type]] = {}
        self._first_references: dict[str, int] = {}
        self._first_sample: dict[str, int] = {}

    def include(self, classes: Mapping[str, weakref.ref[type]]) -> None:
        for name in classes.keys() - self._classes.keys():
            self._classes[name] = classes[name]
            self._first_references[name] = sys.getrefcount(classes[name]())

    def of_known_classes(self) -> dict[str, int]:
        """An instance holds a reference to its class, so this needs no pass over the heap."""
        self._classes = {name: kind for name, kind in self._classes.items() if kind() is not None}
        counts = {name: sys.getrefcount(kind()) for name, kind in self._classes.items()}
        return _gainers(counts, self._first_references, lambda _: _MIN_GAIN)

    def of_the_heap(self) -> dict[str, int]:
        """The other types: those that are built in, and those that no walk has met."""
        counts, stride = count_types()
        self._first_sample = self._first_sample or counts
        others = {name: count for name, count in counts.items() if name not in self._classes}
        # Beyond the error of sampling.
        return _gainers(others, self._first_sample, lambda count: 4 * (stride * count) ** 0.5)


def _gainers(
    counts: Mapping[str, int], first: Mapping[str, int], needed: Callable[[int], float]
) -> dict[str, int]:
    gains = {name: count - first.get(name, 0) for name, count in counts.items()}
    names = heapq.nlargest(_MAX_TYPES, gains, key=gains.__getitem__)
    return {name: counts[name] for name in names if gains[name] > needed(counts[name])}


def count_types() -> tuple[dict[str, int], int]:
    """Estimated counts, and how many objects each sampled one stands for.

    The collector does not see numbers, strings and arrays, and tuples are left out.
    """
    with OwnImports():
        import objgraph

    stride = max(1, sys.getallocatedblocks() // (2 * _SAMPLE_OBJECTS)) | 1
    sample = _select(lambda kinds: map(operator.is_not, kinds, repeat(tuple)), stride)
    kinds = {id(kind): kind for kind in map(type, sample)}
    nodes = {key for key, kind in kinds.items() if graphs.is_node_type(kind)}
    counted = [each for each in sample if id(type(each)) not in nodes]
    counts: Counter[str] = Counter()
    for name, count in objgraph.typestats(counted, shortnames=False).items():
        if not is_guard(name):  # Its own records grow as the search goes on.
            counts[name.rpartition(".")[2]] += count * stride
    del sample, counted  # This frame may be among them, and would then keep them all.
    return counts, stride


def nameless_iterators() -> tuple[list[Any], list[Any]]:
    """The user's generators, and every `itertools.cycle`. A `for` loop holds them by no name."""
    wanted = {id(types.GeneratorType), id(cycle)}
    found = _select(lambda kinds: map(wanted.__contains__, map(id, kinds)))
    frames = ((each, each.gi_frame) for each in found if type(each) is types.GeneratorType)
    generators = [each for each, frame in frames if frame and is_users(frame.f_globals)]
    return generators, [each for each in found if type(each) is cycle]


def _select(test: Callable[[Iterator[type]], Iterator[bool]], stride: int = 1) -> list[Any]:
    """The objects whose types pass a test, which must be made of native functions only.

    The list of all objects refers to tuples that other threads are still filling, which makes
    those threads raise SystemError if they run. So it lives within one native call.
    """
    if sys.getallocatedblocks() > _MAX_BLOCKS:
        return []
    everything: list[Any] = []
    found: list[Any] = []
    filling = map(everything.extend, map(operator.methodcaller("get_objects"), [gc]))
    kinds = map(type, islice(everything, 0, None, stride))
    choosing = compress(islice(everything, 0, None, stride), test(kinds))
    with collector_paused():
        found.extend(chain(filling, choosing, map(list.clear, [everything])))
    chosen = found[1:-1]  # The first step and the last each give a None.
    found.clear()  # It may be among the objects itself.
    return chosen
