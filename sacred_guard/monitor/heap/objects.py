"""Looks into the user's objects through their types only, so that none of the user's code runs."""

from __future__ import annotations

import array
import collections
import functools
import gc
import io
import itertools
import sys
import types
from typing import Any, NamedTuple

from ...runtime.libraries import is_guard
from ...stacks.user_code import is_users
from . import graphs, inline
from .classes import bases_of, by_type, module_of, name_of, namespace_of, view_of
from .variables import locals_of

CONTAINERS = (list, dict, set, collections.deque, tuple)
BUFFERS = (str, bytes, bytearray, array.array, io.BytesIO)
CACHE = type(functools.lru_cache(len))
#: By id, because hashing a class would run the code of its metaclass.
ATOMS = frozenset(map(id, (int, float, bool, complex, type(None), types.CodeType, range)))


def library_class(module: str, name: str) -> Any:
    """Return a class for `issubclass`, or `()`, which matches nothing, if it is not loaded."""
    loaded = sys.modules.get(module)
    return vars(loaded).get(name, ()) if issubclass(type(loaded), types.ModuleType) else ()


class ClassFacts(NamedTuple):
    """What the search needs to know about a class."""

    name: str
    module: str
    #: The built-in or library type through which its objects are measured, if there is one.
    base: Any
    is_users: bool
    is_skipped: bool


@by_type
def facts_of(kind: type) -> ClassFacts:
    module = module_of(kind)
    home = sys.modules.get(module)
    measured = (
        *(*CONTAINERS, *BUFFERS, io.StringIO, CACHE),
        library_class("numpy", "ndarray"),
        library_class("torch", "Tensor"),
        library_class("pandas.core.generic", "NDFrame"),
    )
    # IPython keeps each cell's text and result, and leads to every name of the notebook.
    is_foreign = is_guard(module) or is_notebooks(module)
    return ClassFacts(
        name=name_of(kind),
        module=module,
        base=next((base for base in measured if issubclass(kind, base)), None),
        is_users=type(home) is types.ModuleType and is_users(vars(home)),
        is_skipped=is_foreign or id(kind) in ATOMS or issubclass(kind, types.ModuleType),
    )


def is_notebooks(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in ("IPython", "ipykernel")


def base_of(value: object) -> Any:
    return facts_of(type(value)).base


def is_empty(value: Any) -> bool:
    base = base_of(value)
    return base in CONTAINERS and not base.__len__(value)


class _Fields(NamedTuple):
    has_dict: bool
    slots: tuple[str, ...]
    is_torch_module: bool
    is_native_wrapper: bool


@by_type
def _fields_of(kind: type) -> _Fields:
    """Describe a class by names only, since a descriptor would keep its class alive."""
    namespaces = list(map(namespace_of, bases_of(kind)))
    slots = [
        name
        for each in namespaces
        if "__slots__" in each
        for name, member in each.items()
        if type(member) is types.MemberDescriptorType
    ]
    is_iterator = any("__next__" in each for each in namespaces)
    return _Fields(
        has_dict=_descriptor(kind, "__dict__") is not None,
        slots=tuple(slots),
        is_torch_module=issubclass(kind, library_class("torch.nn.modules.module", "Module")),
        is_native_wrapper=kind is functools.partial
        or (is_iterator and facts_of(kind).module in ("builtins", "itertools")),
    )


def _descriptor(kind: type, name: str) -> Any:
    """Return the interpreter's own accessor for a field, whatever a subclass has put there."""
    for base in bases_of(kind):
        member = view_of(base).get(name)
        if type(member) is types.GetSetDescriptorType or type(member) is types.MemberDescriptorType:
            return member
    return None


def attributes(value: Any) -> dict[str, Any]:
    """Return a copy of an object's references. Those that have no name get one such as `<0>`."""
    kind = type(value)
    if kind is types.MethodType:
        return {"<self>": value.__self__}
    if kind is types.FunctionType:
        return _function_attributes(value)
    if kind is types.GeneratorType:
        return locals_of(frame) if (frame := value.gi_frame) else {}
    fields = _fields_of(kind)
    if fields.is_native_wrapper:
        return {f"<{number}>": each for number, each in enumerate(gc.get_referents(value))}
    slots = {}
    for name in fields.slots:
        try:
            slots[name] = _descriptor(kind, name).__get__(value)
        except AttributeError:
            continue
    found = _beside_slots(value, slots) | slots if fields.has_dict else slots
    if fields.is_torch_module:  # Its users write `net.head`, not `net._modules['head']`.
        for table in found.get("_modules"), found.pop("_buffers", None):
            found.update(dict.copy(table) if issubclass(type(table), dict) else ())  # type: ignore[arg-type]
    return found


def _beside_slots(value: Any, slots: dict[str, Any]) -> dict[str, Any]:
    # A container's referents are its items, which may be millions.
    found = inline.attributes(value, slots.values()) if base_of(value) is None else None
    try:
        return dict(_descriptor(type(value), "__dict__").__get__(value)) if found is None else found
    except Exception:  # An extension type's accessor can return or raise anything.
        return {}


def _function_attributes(function: types.FunctionType) -> dict[str, Any]:
    """Return a function's closure, its default arguments and what was set on it."""
    code = function.__code__
    cells = zip(code.co_freevars, function.__closure__ or ())
    closure = {name: held[0] for name, cell in cells if (held := gc.get_referents(cell))}
    defaults = zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1])
    return {**closure, **dict(defaults), **vars(function)}


def members(
    container: Any, base: Any, limit: int, *, newest: bool = False
) -> list[tuple[Any, Any]]:
    """Return some (key, item) pairs, or none if another thread changes the container just then."""
    try:
        if base is dict:
            items = dict.items(container)
            return list(itertools.islice(reversed(items) if newest else items, limit))
        if newest and base in (list, tuple):
            return list(enumerate(base.__getitem__(container, slice(-limit, None))[::-1]))
        source = base.__reversed__ if newest and base is collections.deque else base.__iter__
        return list(enumerate(itertools.islice(source(container), limit)))
    except RuntimeError:
        return []


def is_tensor(value: Any) -> bool:
    """Whether its class is one of torch's own. A subclass can run code on any access."""
    own_classes = library_class("torch", "Tensor"), library_class("torch.nn", "Parameter")
    return any(type(value) is each for each in own_classes)


def extent(value: Any, base: Any) -> tuple[int, str] | None:
    """Return how long something is and in what unit, or None if it cannot be measured."""
    if base in CONTAINERS:
        return base.__len__(value), "items"
    if base in BUFFERS:
        return base.__sizeof__(value), "bytes"
    if base is io.StringIO:
        return None if io.StringIO.closed.__get__(value) else (io.StringIO.tell(value), "bytes")
    if base is CACHE:
        return CACHE.cache_info(value).currsize, "items"
    if base.__name__ == "ndarray":
        return base.nbytes.__get__(value), "bytes"
    if base.__name__ == "NDFrame":
        return _table_bytes(value), "bytes"
    if not is_tensor(value):
        return None
    if value.grad_fn is None:
        return value.numel() * value.element_size(), "bytes"
    return graphs.length(value), "graph nodes"


def _table_bytes(table: Any) -> int:
    """Weigh the columns of a pandas table, without its index or the objects in its cells."""
    blocks = getattr(attributes(table).get("_mgr"), "blocks", ())
    return sum(block.values.nbytes for block in blocks if base_of(block.values) is not None)


def limit_of(value: Any, base: Any) -> int | None:
    if base is collections.deque:
        return base.maxlen.__get__(value)  # type: ignore[no-any-return]
    return CACHE.cache_info(value).maxsize if base is CACHE else None
