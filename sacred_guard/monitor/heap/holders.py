"""Follows one family of like containers from look to look, and describes it as a `Holder`."""

from __future__ import annotations

import dataclasses
import dis
import re
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ...model.recorded.memory import Holder, Lines
from ...runtime.libraries import is_logger
from ...stacks.user_code import is_users, short_name
from . import objects, roots
from .classes import bases_of, name_of, namespace_of
from .objects import ATOMS, CONTAINERS, facts_of
from .roots import Root
from .source.lines import CAPACITY, HolderLines, Spelling, lines_of
from .source.methods import Methods, methods_using
from .source.statements import Amount
from .walk import Finder, Item, Route, is_name
from .weights import weigh

_MAX_MEMBERS, _WEIGHED_MEMBERS = 64, 4
#: Measuring a long autograd graph takes milliseconds.
_MAX_GRAPHS = 2
#: Items are weighed again once the length has changed by this factor.
_REWEIGH = 1.5
_MAX_NAME_PARTS = 3
#: Functions, generators and iterators hold variables, and not attributes.
_NAMELESS_OWNERS = ("builtins", "itertools")
_BUFFER = re.compile(
    r"buf|memory|storage|replay|cache|transition|experience|^_?(data|items|queue)$", re.I
)
#: Sacred's queue of metrics is emptied at each beat, though a short run may see none.
_DRAINED = "_logged_metrics"
#: Libraries spell "no bound" as the largest integer, as `multiprocessing.Queue` does.
_NO_BOUND = 2**31 - 1


class FollowedHolder:
    """A family that has grown. It keeps routes and numbers, and none of the user's objects."""

    def __init__(self, routes: Sequence[Route], growth: int, traits: tuple[str, ...] = ()) -> None:
        self.routes = list(routes)
        self.holder: Holder | None = None  # As last seen.
        self.gained = growth  # In units of its length, since it was first seen.
        self.idle_looks = 0
        #: Whether it has changed at any look but the one that found it.
        self.has_changed_again = False
        self._lines: HolderLines | None = None
        self._traits = traits
        self._spelling: Spelling | None = None
        self._weighed_at = 0.0

    @property
    def gained_bytes(self) -> float:
        return self.gained * self.holder.item_bytes if self.holder else 0

    def measure(self, find: Finder) -> Holder | None:
        """Return the holder as it is now, or None if no route leads to it at present."""
        before, members, tried = self.holder, list[_Member](), 0
        for route in self.routes[:_MAX_MEMBERS]:
            tried, member = tried + 1, _Member.at(route, find)
            if member and member.unit == (members[0] if members else member).unit:
                members.append(member)
                if member.unit == "graph nodes" and len(members) == _MAX_GRAPHS:
                    break
        if not members:
            self.idle_looks += 1
            return None
        scale = len(self.routes) / tried  # Those that are measured stand for the rest.
        length = round(scale * sum(member.length for member in members))
        holder = before
        is_weight_stale = length and not 1 / _REWEIGH < self._weighed_at / length < _REWEIGH
        if not holder or is_weight_stale:
            holder, self._weighed_at = self._describe(members), length
        bounds = self._lines.bounds if self._lines else ()
        limits = [member.limit(bounds, find) for member in members]
        self.holder = dataclasses.replace(
            holder,
            length=length,
            limit=None if None in limits else round(scale * sum(filter(None, limits))),
            containers=round(scale * len(members)),
        )
        if before:
            self.gained += length - int(before.length)
            self.idle_looks = self.idle_looks + 1 if length == before.length else 0
            self.has_changed_again |= not self.idle_looks
        return self.holder

    def _describe(self, members: list[_Member]) -> Holder:
        """Weigh the longest members, and name the holder after the one with the heaviest items."""
        longest = sorted(members, key=lambda member: -member.length)[:_WEIGHED_MEMBERS]
        weights = [weigh(each.chain[-1], each.base, each.unit) for each in longest]
        total = sum(weight.item_bytes * each.length for weight, each in zip(weights, longest))
        heaviest, first = max(zip(weights, longest), key=lambda pair: pair[0].item_bytes)
        traits = {*self._traits, *(trait for weight in weights for trait in weight.traits)}
        is_assigned = "inherited" in traits or first.unit != "items"
        if _DRAINED in first.route.steps:
            traits.add("drained")
        self._spelling = self._spelling or first.spelling()._replace(is_assigned=is_assigned)
        return Holder(
            name=self.holder.name if self.holder else first.name(len(self.routes) > 1),
            type=first.type_name(),
            length=0,
            unit=first.unit,
            item_bytes=round(total / max(1, sum(each.length for each in longest)), 1),
            chain=self.holder.chain if self.holder else _chain(first.route),
            logger=first.is_loggers(),
            used_at=first.callback(),
            library=first.library(),
            traits=tuple(sorted(traits)),
            bulk=heaviest.bulk,
        )

    def with_lines(self, holder: Holder, users_files: Callable[[], list[str]]) -> Holder | None:
        """Add its lines. Return None for a loop's variable, which holds one item at a time."""
        if self._lines is None and self._spelling:
            files = dict.fromkeys(filter(None, (*self._spelling.files, *users_files())))
            self._lines = lines_of(self._spelling._replace(files=tuple(files)))
        lines = self._lines or HolderLines()
        if lines.is_loop_variable:
            return None
        used_at = holder.used_at + lines.used_at
        traits = holder.traits + ("written",) * lines.is_written
        return dataclasses.replace(holder, added_at=lines.added_at, used_at=used_at, traits=traits)


@dataclasses.dataclass
class _Member:
    """One container, with the objects that lead to it. It lasts for one measurement."""

    route: Route
    chain: list[Any]
    base: Any
    length: int
    unit: str

    @staticmethod
    def at(route: Route, find: Finder) -> _Member | None:
        chain = route.follow(route.owner() if route.owner else find(route.root))
        base = objects.base_of(chain[-1]) if chain else None
        extent = objects.extent(chain[-1], base) if base else None
        return _Member(route, chain, base, *extent) if extent else None

    @property
    def _owner(self) -> Any:
        """The nearest object on the way that is no container itself."""
        return next((each for each in self.chain[-2::-1] if objects.base_of(each) is None), None)

    @property
    def _owners_classes(self) -> tuple[type, ...]:
        owner = self._owner
        if owner is None:
            return ()
        return bases_of(owner if issubclass(type(owner), type) else type(owner))

    def _newest(self) -> Any:
        is_container = self.base in CONTAINERS
        some = objects.members(self.chain[-1], self.base, 1, newest=True) if is_container else []
        return some[0][1] if some else None

    def name(self, is_family: bool) -> str:
        """Return the name that its author would search for: `Owner.attribute`, or the variable."""
        route, steps = self.route, list(self.route.own_steps)
        while is_family and len(steps) > 1 and type(steps[-1]) is Item:
            steps.pop()
        start = route.title or ("" if route.root.function else _prefix(route.root))
        names = [at for at, step in enumerate(steps) if is_name(step)]
        if len(names) > _MAX_NAME_PARTS and self._owners_classes:  # Deep inside a library.
            start, steps = name_of(self._owners_classes[0]), steps[names[-1] :]
        return f"{start}{_spell(steps)}".lstrip(".")

    def type_name(self) -> str:
        # The list inside an iterator has no name, so the iterator stands for it.
        is_hidden = str(self.route.steps[-1]).startswith("<")
        name = facts_of(type(self.chain[-2 if is_hidden else -1])).name.strip("_")
        item = type(self._newest())
        is_plain = id(item) in ATOMS or facts_of(item).base in (str, tuple, list)
        return name if is_plain else f"{name} of {facts_of(item).name}"

    def library(self) -> str:
        modules = [
            facts.module for facts in map(facts_of, self._owners_classes) if not facts.is_users
        ]
        packages = (module.partition(".")[0] for module in modules)
        return next((name for name in packages if name not in ("builtins", "abc", "typing")), "")

    def is_loggers(self) -> bool:
        modules = [facts_of(kind).module for kind in self._owners_classes]
        modules = modules or [self.route.root.module]
        # The user's own objects are reached through Sacred's experiment and configuration.
        passes_on = modules[0].startswith(("sacred.experiment", "sacred.config"))
        return any(map(is_logger, modules)) and not passes_on

    def callback(self) -> tuple[Lines, ...]:
        """Return the lines of its newest item, if that is a function of the user's.

        Time in such a function is time spent going through the container.
        """
        item = self._newest()
        function = item.__func__ if type(item) is types.MethodType else item
        if type(function) is not types.FunctionType or not is_users(function.__globals__):
            return ()
        code = function.__code__
        last = max(line or 0 for _, line in dis.findlinestarts(code))
        return (Lines(short_name(code.co_filename), code.co_firstlineno, last),)

    def spelling(self) -> Spelling:
        """Collect the names, scopes and files under which the user's source may mention it."""
        route, classes = self.route, self._owners_classes
        names = tuple(filter(is_name, route.own_steps)) or (route.title or "cycle",)
        owner = self._owner
        is_instance = classes and not issubclass(type(owner), type)
        methods = methods_using(type(owner), names[-1]) if is_instance else Methods({}, {})
        methods.adders.update(dict.fromkeys(roots.REGISTRIES.get(route.root.label, ()), 0))
        classes_on_the_way = (base for each in self.chain[:-1] for base in bases_of(type(each)))
        users = [base for base in classes_on_the_way if facts_of(base).is_users]
        scopes = [route.title, *map(name_of, users)]
        if route.root.is_users:
            scopes.append(route.root.function or "<module>")
        elif not users:
            scopes = []
        return Spelling(
            names=names,
            scopes=tuple(filter(None, scopes)),
            files=(*_files_of(users), route.root.file if route.root.is_users else ""),
            methods=methods,
            is_attribute=bool(classes) and facts_of(classes[0]).module not in _NAMELESS_OWNERS,
        )

    def limit(self, bounds: Sequence[tuple[str, Amount]], find: Finder) -> int | None:
        """Return the least of its known bounds, leaving out any that it has passed already."""
        if self.unit != "items":
            return None
        if (own := objects.limit_of(self.chain[-1], self.base)) is not None:
            return own if own < _NO_BOUND else None
        names = [step for step in self.route.steps if is_name(step)]
        is_buffer = names and _BUFFER.search(names[-1])
        if not bounds and not is_buffer:
            return None
        owner = self._owner
        beside = find(self.route.root) if owner is None else objects.attributes(owner)
        amounts = [self._value_of(amount, file, beside, find) for file, amount in bounds]
        if is_buffer and not bounds:  # Its code cannot be read, or keeps the bound in another way.
            amounts = [each for key, each in beside.items() if CAPACITY.search(str(key))]
        numbers = [each for each in amounts if type(each) is int or type(each) is float]
        # Some code appends first, and cuts back afterwards.
        ahead = (int(each) for each in numbers if self.length - 1 <= each < _NO_BOUND)
        return min(ahead, default=None)

    def _value_of(self, amount: Amount, file: str, beside: dict[str, Any], find: Finder) -> Any:
        """Look up the present value of a bound that the source spells as `self.size` or so."""
        if isinstance(amount, int):
            return amount
        if amount[0] == "self":
            value, names = self._owner, amount[1:]
        else:
            spaces = (beside, find(self.route.root), *_globals_of(file))
            value = next((space[amount[0]] for space in spaces if amount[0] in space), None)
            names = amount[1:]
        for name in names:
            classes = bases_of(type(value))
            spaces = (objects.attributes(value), *map(namespace_of, classes))
            value = next((space[name] for space in spaces if name in space), None)
        return value


def _files_of(classes: Sequence[type]) -> Iterator[str]:
    """Yield the files of the classes' methods, since a class in a notebook has no file itself."""
    for kind in classes:
        for member in namespace_of(kind).values():
            if type(member) is types.FunctionType and is_users(member.__globals__):
                yield member.__code__.co_filename


def _globals_of(file: str) -> Iterator[dict[str, Any]]:
    for module in sys.modules.copy().values():
        if type(module) is types.ModuleType and vars(module).get("__file__") == file:
            yield vars(module)
    yield roots.of_module("__main__")[1]


def _spell(steps: Sequence[Any]) -> str:
    def spelled(step: Any) -> str:
        if type(step) is Item:
            return f"[{step.key!r:.40}]"
        if step.startswith("<"):  # A reference that has no name.
            return ""
        return f"[{step}]" if step.isdigit() else f".{step}"

    return "".join(map(spelled, steps))


def _prefix(root: Root) -> str:
    return "" if root.label in ("__main__", "__mp_main__", "") else root.label


def _chain(route: Route) -> str:
    start, steps = _prefix(route.root), _spell(route.steps)
    return f"{start}: {steps[1:]}" if route.root.function else f"{start}{steps}".lstrip(".")
