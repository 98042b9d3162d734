"""A breadth-first walk from known names, which notes how long each container is."""

from __future__ import annotations

import collections
import re
import sys
import time
import types
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...model import Holder
from ...runtime.libraries import is_guard, is_logger
from ..user_code import is_users
from . import objects
from .objects import ATOMS, CONTAINERS

_SMALL_DICT = 256
_FIRST_MEMBERS = 8
_DEEPEST = 14
_CAPACITY = re.compile(r"capacity|max_?(size|len(gth)?|items)|(buffer|memory|replay)_size", re.I)
_BUFFER = re.compile(
    r"buf|memory|storage|replay|cache|transition|experience|^_?(data|items)$", re.I
)
_SEQUENCES = (list, collections.deque, set)


class Item(NamedTuple):
    """A step into a container. Any other step is the name of an attribute."""

    key: object


#: The label of a namespace, a name in it, and the steps from there.
Path = tuple[Any, ...]


class Walk:
    """Holds the user's objects only while it runs."""

    def __init__(self) -> None:
        self.lengths: dict[Path, int] = {}
        self.first_of_type: dict[str, Path] = {}
        self.classes: dict[str, type] = {}
        self._seen: dict[int, object] = {}
        self._users_types: dict[type, bool] = {}
        # The user's objects come first, since a library's can use up all the time.
        self._near: collections.deque[tuple[Path, Any]] = collections.deque()
        self._far: collections.deque[tuple[Path, Any]] = collections.deque()

    def add(self, label: str, space: Mapping[str, Any], *, library: bool = False) -> None:
        for name, value in space.items():
            if type(value) in ATOMS or type(name) is not str or name.startswith("__"):
                continue
            if not library or not issubclass(type(value), (types.FunctionType, str)):
                self._offer((label, name), value, label if library else None)

    def run(self, deadline: float) -> None:
        while self._near or self._far:
            if time.perf_counter() > deadline:
                break
            self._visit(*(self._near or self._far).popleft())
        self._near.clear()
        self._far.clear()

    def release(self) -> None:
        self._seen.clear()

    def _offer(self, path: Path, value: Any, library: str | None = None, far: bool = False) -> None:
        kind = type(value)
        if kind in ATOMS or id(value) in self._seen or len(path) > _DEEPEST:
            return
        if kind is str and len(value) < 256:
            return
        if kind is types.FunctionType:
            if not is_users(value.__globals__):
                return
        elif issubclass(kind, type):  # A class is searched where it is defined.
            if not (self._is_users(value) or module_name(value) == library):
                return
        elif issubclass(kind, types.ModuleType) or is_guard(module_name(kind)):
            return
        self._seen[id(value)] = value
        near = self._is_users(kind) or (not far and objects.base_of(kind) is not None)
        (self._near if near else self._far).append((path, value))

    def _is_users(self, kind: type) -> bool:
        if kind not in self._users_types:
            module = sys.modules.get(module_name(kind))
            self._users_types[kind] = type(module) is types.ModuleType and is_users(vars(module))
        return self._users_types[kind]

    def _visit(self, path: Path, value: Any) -> None:
        kind = type(value)
        base, far = objects.base_of(kind), not self._near
        if module_name(kind) not in ("builtins", "weakref"):  # One of those stands for no other.
            self.first_of_type.setdefault(kind.__name__, path)
            self.classes.setdefault(kind.__name__, kind)
        if issubclass(kind, type):
            self.classes.setdefault(value.__name__, value)
        if base is not None and (length := _length(value, base)) is not None:
            self.lengths[path] = length[0]
        if base in CONTAINERS:
            small_dict = base is dict and dict.__len__(value) <= _SMALL_DICT
            some = objects.members(value, base, _SMALL_DICT if small_dict else _FIRST_MEMBERS)
            for key, item in some:
                if small_dict and type(item) in _SEQUENCES and not _holds_objects(item):
                    self._seen[id(item)] = item  # Counted with the dict.
                elif type(key) in (str, int) and base is not set:
                    self._offer((*path, Item(key)), item, far=far)
        elif base is None:
            for name, item in objects.attributes(value).items():
                if (type(name) is str and not name.startswith("__")) or name == "__self__":
                    self._offer((*path, name), item, far=far)


def module_name(kind: type) -> str:
    try:
        return str(vars(type)["__module__"].__get__(kind))
    except AttributeError:
        return ""


def _holds_objects(sequence: Any) -> bool:
    first = objects.members(sequence, type(sequence), 1)
    kind = type(first[0][1]) if first else int
    return kind not in ATOMS and objects.base_of(kind) is None and module_name(kind) != "numpy"


def _inner_sequences(value: Any, base: Any) -> list[Any]:
    """A small dict of lists counts as one container."""
    if base is not dict or dict.__len__(value) > _SMALL_DICT:
        return []
    items = [item for _, item in objects.members(value, dict, _SMALL_DICT)]
    return [item for item in items if type(item) in _SEQUENCES and not _holds_objects(item)]


def _length(value: Any, base: Any) -> tuple[int, str] | None:
    extent = objects.extent(value, base)
    inner = _inner_sequences(value, base)
    return (extent[0] + sum(map(len, inner)), extent[1]) if extent and inner else extent


def follow(path: Path, space: Mapping[str, Any]) -> list[Any]:
    """The objects along a path, or none if it no longer leads anywhere."""
    try:
        chain = [space[path[1]]]
        for step in path[2:]:
            base = objects.base_of(type(chain[-1]))
            if type(step) is not Item:
                chain.append(objects.attributes(chain[-1])[step])
            elif base in CONTAINERS and base is not set:
                # dict.get, so that a defaultdict gains no key.
                chain.append((dict.get if base is dict else base.__getitem__)(chain[-1], step.key))
            else:
                return []
    except (LookupError, TypeError):
        return []
    return chain


def spell(path: Path) -> str:
    steps = "".join(
        f"[{step.key!r:.40}]" if type(step) is Item else f".{step}" for step in path[2:]
    )
    label = "" if path[0] in ("__main__", "") else f"{path[0]}{': ' if '(' in path[0] else '.'}"
    return f"{label}{path[1]}{steps}"


def is_loggers(path: Path, chain: list[Any]) -> bool:
    """Whether the nearest owner on the way is a logger."""
    owners = [type(each) for each in chain[:-1] if objects.base_of(type(each)) is None]
    if not owners:
        return is_logger(path[0])
    return any(
        is_logger(module_name(base)) for base in type.mro(owners[-1]) if base is not object
    ) and not any(
        module_name(owners[-1]).startswith(name) for name in ("sacred.experiment", "sacred.config")
    )


def describe(path: Path, space: Mapping[str, Any]) -> Holder | None:
    chain = follow(path, space)
    base = objects.base_of(type(chain[-1])) if chain else None
    length = _length(chain[-1], base) if base else None
    if length is None:
        return None
    value, unit = chain[-1], length[1]
    weighed = max(_inner_sequences(value, base), key=len, default=value)
    if unit == "items":
        weight = objects.item_bytes(weighed, objects.base_of(type(weighed)))
    else:
        weight = 1 if unit == "bytes" else objects.node_bytes(value)
    limit = objects.limit_of(weighed, objects.base_of(type(weighed)))
    if limit is not None and weighed is not value:
        limit = (limit + 1) * len(_inner_sequences(value, base))
    name, neighbours = _name_and_neighbours(path, chain, space)
    newest = (
        objects.members(weighed, objects.base_of(type(weighed)), 1, newest=True)
        if base in CONTAINERS
        else []
    )
    content = type(newest[0][1]) if newest else int
    kind = type(value).__name__.strip("_")
    if content not in ATOMS and objects.base_of(content) not in (*CONTAINERS, str):
        kind += f" of {content.__name__}"
    return Holder(
        name=name,
        type=kind,
        length=length[0],
        unit=unit,
        item_bytes=round(weight, 1),
        chain=spell(path),
        limit=limit or _stated_capacity(name, neighbours, length[0]),
        logger=is_loggers(path, chain),
    )


def _name_and_neighbours(
    path: Path, chain: list[Any], space: Mapping[str, Any]
) -> tuple[str, Mapping[str, Any]]:
    """`Owner.attribute` for the last attribute on the way, and the owner's other attributes."""
    for position in range(len(path) - 1, 1, -1):
        if type(path[position]) is not Item:
            owner = chain[position - 2]
            if type(owner) is types.FunctionType or issubclass(type(owner), type):
                title = owner.__name__
            else:
                title = type(owner).__name__
            if title in ("Queue", "LifoQueue", "SimpleNamespace"):  # Its own name says nothing.
                break
            return spell(("", title, *path[position:])), objects.attributes(owner)
    return spell(("" if "(" in path[0] else path[0], *path[1:])), space


def _stated_capacity(name: str, neighbours: Mapping[str, Any], length: int) -> int | None:
    """A buffer written by hand usually keeps its bound beside it."""
    if not _BUFFER.search(name.rpartition(".")[2]):
        return None
    bounds = [
        value
        for key, value in neighbours.items()
        if type(value) is int and value >= length and type(key) is str and _CAPACITY.search(key)
    ]
    return min(bounds, default=None)
