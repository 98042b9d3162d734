"""Finds what no name leads to, by counting objects and by passing over the whole heap."""

from __future__ import annotations

import gc
import heapq
import sys
import types
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, cycle, repeat
from operator import is_, methodcaller
from typing import Any

from ...runtime import boundary
from ...runtime.libraries import is_guard
from ...stacks.uninterrupted import run_uninterrupted, step
from ...stacks.user_code import is_users
from . import graphs, links
from .classes import module_of, name_of

_MAX_TYPES = 3
_MIN_GAIN = 100
_ITERATORS: dict[str, type] = {"yield": types.GeneratorType, "cycle": cycle}
_COUNTED_OBJECTS = 20_000
#: On a larger heap, merely listing the objects would pause training for too long.
_MAX_BLOCKS = 3_500_000

#: Empty, or with the list of all objects as its one item. A copy would touch each object again.
Heap = list[list[Any]]


class TypeCounts:
    """Counts objects by the name of their type, and gives the few types that have gained most."""

    def __init__(self) -> None:
        # A class has a plain weak reference already. A WeakValueDictionary would make new ones,
        # and those would be counted as the program's growth.
        self._classes: dict[str, weakref.ref[type]] = {}
        self._first_references: dict[str, int] = {}
        self._first_counts: dict[str, int] = {}
        self._gaining: list[str] = []
        #: How the objects of each class that has gained are linked, as in `Holder.traits`.
        self.traits: dict[str, tuple[str, ...]] = {}

    def include(self, classes: Mapping[str, weakref.ref[type]]) -> None:
        for name in classes.keys() - self._classes.keys():
            self._classes[name] = classes[name]
            self._first_references[name] = sys.getrefcount(classes[name]())

    def of_known_classes(self) -> dict[str, int]:
        """Count the classes that a walk has met, by the references that instances hold to them."""
        self._classes = {name: kind for name, kind in self._classes.items() if kind() is not None}
        counts = {name: sys.getrefcount(kind()) for name, kind in self._classes.items()}
        gainers = _gainers(counts, self._first_references, lambda _: _MIN_GAIN)
        self._gaining = list(gainers)
        return gainers

    def of_the_heap(self) -> dict[str, int]:
        """Count the other types and examine those that gain, which takes a pass over the heap."""
        counts, stride, examples = count_types([self._classes[name]() for name in self._gaining])
        for name in self._gaining:
            if like := [each for each in examples if name_of(type(each)) == name]:
                self.traits[name] = links.usual_traits(like)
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


def count_types(wanted: Iterable[object] = ()) -> tuple[dict[str, int], int, list[Any]]:
    """Estimate the objects of each type from every n-th one.

    Return the counts, that n, and the sampled objects of the `wanted` classes.
    The collector does not see numbers, strings and arrays, and tuples are left out.
    """
    stride = max(1, sys.getallocatedblocks() // (2 * _COUNTED_OBJECTS)) | 1
    kinds: list[type] = []
    is_wanted = set(map(id, wanted)).__contains__

    def choose(everything: Heap) -> Iterator[Any]:
        sample = methodcaller("__getitem__", slice(None, None, stride))
        types_of_sample = map(type, chain.from_iterable(map(sample, everything)))
        noting: Iterator[Any] = filter(None, step(kinds.extend, types_of_sample))
        again = chain.from_iterable(map(sample, everything))
        return chain(noting, compress(again, map(is_wanted, map(id, kinds))))

    examples = _from_heap(choose)
    kinds_by_id = {id(kind): kind for kind in kinds}
    counts: Counter[str] = Counter()
    for key, count in Counter(map(id, kinds)).items():
        kind = kinds_by_id[key]
        is_made_by_search = is_guard(module_of(kind)) or graphs.is_node_type(kind)
        if kind is not tuple and not is_made_by_search:
            counts[name_of(kind)] += count * stride
    return counts, stride, examples


def nameless_iterators(sources: Sequence[str]) -> tuple[list[Any], list[Any]]:
    """Return the user's generators and each `itertools.cycle`, which loops hold by no name.

    The heap is searched only for those kinds that the texts of the user's files can make.
    """
    wanted = [kind for word, kind in _ITERATORS.items() if any(word in text for text in sources)]

    def of_kind(everything: Heap, kind: type) -> Iterator[Any]:
        kinds = map(type, chain.from_iterable(everything))
        return compress(chain.from_iterable(everything), map(is_, kinds, repeat(kind)))

    def choose(everything: Heap) -> Iterator[Any]:
        return chain(*[of_kind(everything, kind) for kind in wanted])

    found = _from_heap(choose) if wanted else []
    frames = ((each, each.gi_frame) for each in found if type(each) is types.GeneratorType)
    generators = [each for each, frame in frames if frame and is_users(frame.f_globals)]
    return generators, [each for each in found if type(each) is cycle]


def _from_heap(choose: Callable[[Heap], Iterator[Any]]) -> list[Any]:
    """Return what a lazy iterator of native functions takes from the list of all objects.

    That list refers to tuples that other threads are still filling, which makes those threads
    raise SystemError if they run. So it is filled, read and emptied without interruption.
    """
    if sys.getallocatedblocks() > _MAX_BLOCKS:
        boundary.skipped.add("heap")
        return []
    everything: Heap = []
    fill, empty = map(everything.append, step(gc.get_objects)), map(list.clear, everything)
    return run_uninterrupted(chain(filter(None, fill), choose(everything), filter(None, empty)))
