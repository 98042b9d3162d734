"""Estimates what a container's items weigh, from its newest few."""

from __future__ import annotations

import builtins
import gc
import types
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from . import graphs, objects
from .objects import ATOMS, BUFFERS, CACHE, CONTAINERS

_ITEMS = 6
_MAX_OBJECTS_AN_ITEM = 300
_MAX_MEMBERS = 8
_MAX_FIELDS = 32
#: A lighter field is not worth leaving out of a record.
_MIN_BULK_BYTES = 4_000
#: What a tensor weighs apart from its data.
_TENSOR_BYTES = 500
#: These belong to no one object.
SHARED = (type, types.FunctionType, types.BuiltinFunctionType)
#: The objects of these modules hold no memory that cannot be seen from Python.
_PLAIN_MODULES = ("numpy", "datetime", "weakref", "_thread", "re")


class Weight(NamedTuple):
    item_bytes: float
    traits: tuple[str, ...] = ()  # As in `Holder`.
    bulk: str = ""


def weigh(value: Any, base: Any, unit: str) -> Weight:
    """Return the mean bytes for each unit of a length, leaving out what the items share."""
    on_gpu = ("cuda",) if objects.is_tensor(value) and value.is_cuda else ()
    if unit == "graph nodes":
        nodes = graphs.weights(value, set())
        return Weight(sum(nodes) / max(1, len(nodes)), ("graph", "opaque", *on_gpu))
    if unit == "bytes":
        return Weight(1, on_gpu)
    if base is CACHE:
        tables = [each for each in gc.get_referents(value) if type(each) is dict]
        value, base = max(tables, key=len, default={}), dict
    weigher = _Weigher()
    weigher.seen.add(id(value))
    newest = objects.members(value, base, _ITEMS, newest=True)
    weights = [weigher.bytes_of(pair if base is dict else pair[1:]) for pair in newest]
    # The first one weighed is charged with all that the items have in common.
    own = weights[1:] or weights
    slot = 40 if base in (dict, set) else 8  # The container's own bytes for each item.
    # A fix for a lesser part of an item would leave the leak as it is.
    traits = weigher.traits | set(_majority(weigher.by_trait, sum(weights)))
    bulk = _bulk_of(newest[0][1]) if newest else ""
    return Weight(round(slot + sum(own) / max(1, len(own)), 1), tuple(sorted(traits)), bulk)


def _majority(weights: Mapping[str, float], total: float) -> Iterator[str]:
    return (name for name, weight in weights.items() if weight > total / 2)


def _bulk_of(item: Any) -> str:
    """Return the key or attribute that weighs most of a record, not counting autograd graphs."""
    facts, fields = objects.facts_of(type(item)), {}
    if facts.base is dict and dict.__len__(item) <= _MAX_FIELDS:
        fields = dict(pair for pair in objects.members(item, dict, _MAX_FIELDS) if _is_named(pair))
    elif facts.base is None and facts.is_users:
        fields = dict(islice(filter(_is_named, objects.attributes(item).items()), _MAX_FIELDS))
    arrays = {name: each for name, each in fields.items() if objects.base_of(each) is not None}
    weigher = _Weigher(with_graphs=False)
    weights = {name: weigher.bytes_of((each,)) for name, each in arrays.items()}
    total = sum(weights.values()) + _MIN_BULK_BYTES
    return next(_majority(weights, total), "") if len(fields) > 1 else ""


def _is_named(field: tuple[Any, Any]) -> bool:
    return type(field[0]) is str and field[0].isidentifier()


class _Weigher:
    """Weighs objects with what they refer to, and counts nothing twice."""

    def __init__(self, *, with_graphs: bool = True) -> None:
        self.seen: set[Any] = set()
        self.traits: set[str] = set()
        #: The bytes that are kept only by way of a "graph" or a "view".
        self.by_trait: dict[str, float] = defaultdict(float)
        self._with_graphs = with_graphs
        self._stands_for = 1.0  # How many objects the one that is being measured stands for.
        self._in_graphs: list[tuple[Any, float]] = []

    def bytes_of(self, roots: tuple[Any, ...]) -> float:
        """Weigh the graphs last, so that they are not charged with what an item holds itself."""
        total = self._bytes_without_graphs(roots)
        for tensor, stands_for in self._in_graphs if self._with_graphs else ():
            behind = stands_for * sum(graphs.weights(tensor, self.seen))
            self.by_trait["graph"] += behind
            total += behind
        self._in_graphs.clear()
        return total

    def _bytes_without_graphs(self, roots: tuple[Any, ...]) -> float:
        total, queue = 0.0, deque((root, 1.0) for root in roots)
        for _ in range(_MAX_OBJECTS_AN_ITEM):
            if not queue:
                return total
            value, stands_for = queue.popleft()
            kind = type(value)
            is_skipped = objects.facts_of(kind).is_skipped and id(kind) not in ATOMS
            if id(value) in self.seen or is_skipped or issubclass(kind, SHARED):
                continue
            self.seen.add(id(value))
            self._stands_for = stands_for
            size, inner, share = self._measure(value)
            total += size * stands_for
            queue.extend((each, stands_for * share) for each in inner)
        self.traits.add("opaque")
        return total

    def _measure(self, value: Any) -> tuple[float, list[Any], float]:
        """Return its own bytes, what it refers to, and how many each of those stands for."""
        facts = objects.facts_of(type(value))
        base = facts.base
        if base in CONTAINERS:
            some = objects.members(value, base, _MAX_MEMBERS)
            inner = [part for pair in some for part in (pair if base is dict else pair[1:])]
            return base.__sizeof__(value) + 16, inner, base.__len__(value) / max(1, len(some))
        if base in BUFFERS:
            return base.__sizeof__(value), [], 1
        if base is not None and base.__name__ == "ndarray":
            whole = base.base.__get__(value)
            if objects.base_of(whole) is base and id(whole) not in self.seen:
                self._note_view(base.nbytes.__get__(value), base.nbytes.__get__(whole))
            return base.__sizeof__(value), [whole], 1
        if base is not None and base.__name__ == "Tensor":
            return self._tensor_bytes(value) if objects.is_tensor(value) else 0, [], 1
        if id(type(value)) in ATOMS:
            return object.__sizeof__(value) + 8, [], 1
        if type(value) is types.FrameType:
            self.traits.add("traceback")
            return value.__sizeof__(), _variables_of(value), 1
        inner = _references_of(value)
        is_plain = facts.module in _PLAIN_MODULES or hasattr(builtins, facts.name) or facts.is_users
        if not is_plain and all(each is type(value) for each in inner):
            self.traits.add("opaque")  # An extension's object, which may own native memory.
        return object.__sizeof__(value) + 56 + 8 * len(inner), inner, 1

    def _tensor_bytes(self, tensor: Any) -> int:
        size = _TENSOR_BYTES
        self.traits.add("tensors")
        if tensor.grad_fn is not None:
            self.traits.add("opaque")
            self._in_graphs.append((tensor, self._stands_for))
        if tensor.is_cuda:
            self.traits.add("cuda")
        try:
            storage = tensor.untyped_storage()  # A view keeps all of it alive.
            place, stored = storage.data_ptr(), storage.nbytes()
        except (RuntimeError, NotImplementedError, AttributeError):  # Sparse, or an old torch.
            return size
        if place in self.seen:
            return size
        self.seen.add(place)
        if not tensor.is_cuda and storage.is_shared():
            self.traits.add("shared")
        self._note_view(tensor.numel() * tensor.element_size(), stored)
        return int(size + stored)

    def _note_view(self, own_bytes: int, whole_bytes: int) -> None:
        if whole_bytes > 4 * own_bytes:
            self.by_trait["view"] += self._stands_for * (whole_bytes - own_bytes)


def _variables_of(frame: types.FrameType) -> list[Any]:
    """Return what an ended call still holds, without its module and the calls around it."""
    shared = {id(frame.f_globals), id(frame.f_builtins)}
    held = gc.get_referents(frame)
    return [each for each in held if id(each) not in shared and type(each) is not types.FrameType]


def _references_of(value: Any) -> list[Any]:
    """Return its attributes, and an extension type's fields, which only the collector sees."""
    fields = [each for each in gc.get_referents(value)[:_MAX_FIELDS] if type(each) is not dict]
    everything = (*objects.attributes(value).values(), *fields)
    return list({id(each): each for each in everything if not objects.is_empty(each)}.values())
