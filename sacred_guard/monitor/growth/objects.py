"""Measures the user's objects through their types only, so that none of the user's code runs."""

from __future__ import annotations

import array
import collections
import functools
import gc
import io
import itertools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ...runtime.libraries import is_guard

T = TypeVar("T")

CONTAINERS = (list, dict, set, collections.deque, tuple)
ATOMS = frozenset({int, float, bool, complex, type(None), types.CodeType, range})
_BUFFERS = (str, bytes, bytearray, array.array, io.BytesIO)
_SHARED = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.FrameType)
_CACHE = type(functools.lru_cache(len))
_MOST_GRAPH_NODES = 8_000
_MOST_OBJECTS_AN_ITEM = 300
_MOST_FIELDS = 32
_GRAPH_NODE_BYTES = 500


def _class(module: str, name: str) -> Any:
    return getattr(sys.modules.get(module), name, ())


def _by_type(function: Callable[[Any], T]) -> Callable[[Any], T]:
    return functools.lru_cache(maxsize=4096)(function)


@_by_type
def base_of(kind: type) -> Any:
    """The built-in type through which objects of this type are measured, if there is one."""
    known = (*CONTAINERS, *_BUFFERS, io.StringIO, _CACHE)
    arrays = (_class("numpy", "ndarray"), _class("torch", "Tensor"))
    for base in (*known, *arrays, _class("pandas.core.generic", "NDFrame")):
        if issubclass(kind, base):
            return base
    return None


def is_array(value: object) -> bool:
    return issubclass(type(value), _class("numpy", "ndarray"))


@_by_type
def _fields_of(kind: type) -> tuple[Any, tuple[Any, ...]]:
    """The interpreter's own accessors for an instance's dict and slots."""
    namespaces = [vars(base) for base in type.__dict__["__mro__"].__get__(kind)]
    native = (types.GetSetDescriptorType, types.MemberDescriptorType)
    dicts = [each["__dict__"] for each in namespaces if type(each.get("__dict__")) in native]
    slots = [
        member
        for each in namespaces
        if "__slots__" in each
        for member in list(each.values())
        if type(member) is types.MemberDescriptorType
    ]
    return next(iter(dicts), None), tuple(slots)


def attributes(value: Any) -> dict[str, Any]:
    """A copy of an object's named references."""
    kind = type(value)
    if kind is types.MethodType:
        return {"__self__": value.__self__}
    if kind is types.FunctionType:
        cells = zip(value.__code__.co_freevars, value.__closure__ or ())
        found = {name: held[0] for name, cell in cells if (held := gc.get_referents(cell))}
        defaults = zip(
            value.__code__.co_varnames[: value.__code__.co_argcount][::-1],
            (value.__defaults__ or ())[::-1],
        )
        return {**found, **dict(defaults), **vars(value)}
    dict_field, slots = _fields_of(kind)
    try:
        found = dict(dict_field.__get__(value)) if dict_field else {}
    except Exception:  # An extension type's accessor can return or raise anything.
        found = {}
    for slot in slots:
        try:
            found[slot.__name__] = slot.__get__(value)
        except AttributeError:
            continue
    return found


def members(container: Any, base: Any, most: int, *, newest: bool = False) -> list[tuple[Any, Any]]:
    """Some (key, item) pairs, or none if another thread changes the container just then."""
    try:
        if base is dict:
            items = dict.items(container)
            return list(itertools.islice(reversed(items) if newest else items, most))
        if newest and base in (list, tuple):
            return list(enumerate(base.__getitem__(container, slice(-most, None))))
        source = base.__reversed__ if newest and base is collections.deque else base.__iter__
        return list(enumerate(itertools.islice(source(container), most)))
    except RuntimeError:
        return []


def extent(value: Any, base: Any) -> tuple[int, str] | None:
    """How long something is, and in what unit."""
    if base in CONTAINERS:
        return base.__len__(value), "items"
    if base in _BUFFERS:
        return base.__sizeof__(value), "bytes"
    if base is io.StringIO:
        return None if io.StringIO.closed.__get__(value) else (io.StringIO.tell(value), "bytes")
    if base is _CACHE:
        return _CACHE.cache_info(value).currsize, "items"
    if base.__name__ == "ndarray":
        return base.nbytes.__get__(value), "bytes"
    if base.__name__ == "NDFrame":
        return round(_weight((value,), set())), "bytes"
    if type(value) is not base:  # A subclass of Tensor can run code on any access.
        return None
    if value.grad_fn is None:
        return _tensor_bytes(value), "bytes"
    nodes = sum(1 for _ in _graph(value, set()))
    return (nodes, "graph nodes") if nodes < _MOST_GRAPH_NODES else None


def limit_of(value: Any, base: Any) -> int | None:
    if base is collections.deque:
        return base.maxlen.__get__(value)  # type: ignore[no-any-return]
    return _CACHE.cache_info(value).maxsize if base is _CACHE else None


def _tensor_bytes(tensor: Any) -> int:
    return int(tensor.numel() * tensor.element_size())


def _graph(tensor: Any, seen: set[Any]) -> Iterator[Any]:
    queue = collections.deque([tensor.grad_fn])
    while queue and len(seen) < _MOST_GRAPH_NODES:
        node = queue.popleft()
        if node is not None and node not in seen:
            seen.add(node)
            queue.extend(following for following, _ in node.next_functions)
            yield node


def _graph_bytes(tensor: Any, seen: set[Any]) -> int:
    """What a graph saved for its backward pass, where torch shows that without unpacking it."""
    total = 0
    for node in itertools.islice(_graph(tensor, seen), _MOST_OBJECTS_AN_ITEM):
        total += _GRAPH_NODE_BYTES
        for name in _saved_names(type(node)):
            try:
                saved: Any = getattr(getattr(node, name), "data", None)
                if type(saved) is type(tensor) and (place := saved.data_ptr()) not in seen:
                    seen.add(place)
                    total += _tensor_bytes(saved)
            except RuntimeError:  # A backward pass has freed it.
                continue
    return total


@_by_type
def _saved_names(kind: type) -> list[str]:
    return [name for name in vars(kind) if name.startswith("_raw_saved_")]


def item_bytes(container: Any, base: Any) -> float:
    """The mean weight of the newest items, leaving out what they share with an older one."""
    if base is _CACHE:
        held = [each for each in gc.get_referents(container) if type(each) is dict and each]
        return max((item_bytes(each, dict) for each in held), default=0)
    newest = members(container, base, 6, newest=True)
    seen: set[Any] = {id(container)}
    weights = [_weight(pair if base is dict else pair[1:], seen) for pair in newest]
    return 8 + sum(weights[1:]) / (len(weights) - 1) if len(weights) > 1 else sum(weights)


def _weight(roots: tuple[Any, ...], seen: set[Any]) -> float:
    total, queue = 0.0, collections.deque((root, 1.0) for root in roots)
    for _ in range(_MOST_OBJECTS_AN_ITEM):
        if not queue:
            break
        value, stands_for = queue.popleft()
        kind = type(value)
        if id(value) in seen or issubclass(kind, _SHARED) or is_guard(kind.__module__):
            continue
        seen.add(id(value))
        base = base_of(kind)
        inner: list[Any] = []
        share = stands_for
        if base in CONTAINERS:
            size, some = base.__sizeof__(value) + 16, members(value, base, 8)
            inner = [part for pair in some for part in (pair if base is dict else pair[1:])]
            share *= base.__len__(value) / max(1, len(some))
        elif base is not None and base.__name__ == "ndarray":
            size, inner = base.__sizeof__(value), [base.base.__get__(value)]
        elif base is not None and base.__name__ == "Tensor":
            size = _tensor_weight(value, seen) if kind is base else 0
        elif base in _BUFFERS:
            size = base.__sizeof__(value)
        else:
            size = object.__sizeof__(value) + 8
            if kind not in ATOMS:
                inner = _references_of(value)
                size += 48 + 8 * len(inner) if inner else 0
        total += size * stands_for
        queue.extend((each, share) for each in inner)
    return total


def _references_of(value: Any) -> list[Any]:
    """Its attributes, and the fields of an extension type, which only the collector sees."""
    fields = [
        each
        for each in gc.get_referents(value)[:_MOST_FIELDS]
        if type(each) is not dict and each is not type(value)
    ]
    return list({id(each): each for each in (*attributes(value).values(), *fields)}.values())


def _tensor_weight(tensor: Any, seen: set[Any]) -> int:
    size = _GRAPH_NODE_BYTES + (_graph_bytes(tensor, seen) if tensor.grad_fn is not None else 0)
    try:
        storage = tensor.untyped_storage()  # A view keeps all of it alive.
        place, stored = storage.data_ptr(), storage.nbytes()
    except (RuntimeError, NotImplementedError, AttributeError):  # Sparse, or an old torch.
        return size
    if place in seen:
        return size
    seen.add(place)
    return int(size + stored)


def node_bytes(tensor: Any) -> float:
    """The mean weight of the newest nodes of a tensor's graph."""
    seen: set[Any] = set()
    total = _graph_bytes(tensor, seen)
    return total / max(1, sum(type(each) is not int for each in seen))
