"""Walks outwards from the roots, nearest first, and notes how long each container is."""

from __future__ import annotations

import heapq
import itertools
import types
import weakref
from collections import Counter
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

from ...runtime.libraries import is_guard
from ...stacks.user_code import is_users
from . import objects
from .classes import name_of
from .objects import ATOMS, CONTAINERS, ClassFacts, facts_of
from .roots import Root

_SMALL_DICT = 256
_FIRST_MEMBERS = 8
_MAX_STEPS = 14
_SHORT_TEXT = 256
#: How far a step leads away from the user's code. A library's objects could use up all the visits.
_NEAR, _FAR = 1, 3
#: Searching an autograd graph costs as much as this many visits.
_GRAPH_VISITS = 50

#: The owner or the variable, the last name on the way, and the number of steps from that name on.
Family = tuple[str, str, int]
#: Gives a root's names as they are now.
Finder = Callable[[Root], dict[str, Any]]


class Item(NamedTuple):
    """A step into a container. Any other step is the name of an attribute."""

    key: object


class Route(NamedTuple):
    """The way to an object. It keeps nothing alive."""

    root: Root
    steps: tuple[Any, ...]  # The first is a name in the root.
    #: The last of the user's objects on the way, whose class gives the holder its name.
    title: str = ""
    owner_depth: int = 0  # How many of the steps lead to that object.
    owner: weakref.ref[Any] | None = None

    @property
    def own_steps(self) -> tuple[Any, ...]:
        return self.steps[self.owner_depth :]

    @property
    def identity(self) -> int:
        """A key that stays from one walk to the next, by whichever name the owner was reached."""
        library = "" if self.root.is_users or self.root.function else self.root.label
        return hash((library, self.title or self.root.label, self.own_steps))

    @property
    def family(self) -> Family:
        """A key that like containers share, such as each layer's hooks or a buffer's columns."""
        steps = self.own_steps
        last = max((at for at, step in enumerate(steps) if is_name(step)), default=0)
        return self.title or f"{self.root.label} {steps[0]}", str(steps[last]), len(steps) - last

    def then(self, step: object) -> Route:
        return Route(self.root, (*self.steps, step), self.title, self.owner_depth, self.owner)

    def follow(self, start: Any) -> list[Any]:
        """Return the objects on the way from the owner or the root, or none if the way is gone."""
        chain = [start]
        try:
            steps: Any = self.own_steps if self.owner else (Item(self.steps[0]), *self.steps[1:])
            for step in steps:
                base = objects.base_of(chain[-1])
                if type(step) is not Item:
                    chain.append(objects.attributes(chain[-1])[step])
                elif base in CONTAINERS and base is not set:
                    # dict.get, so that a defaultdict gains no key.
                    read = dict.get if base is dict else base.__getitem__
                    chain.append(read(chain[-1], step.key))
                else:
                    return []
        except (LookupError, TypeError):
            return []
        return chain if self.owner else chain[1:]


#: For each container: the identity of its route, that route, and its length.
Lengths = list[tuple[int, Route, int]]


def is_name(step: object) -> bool:
    """Whether the step is one that code could spell as a variable or an attribute."""
    return type(step) is str and step.isidentifier()


class Walk:
    """One walk. It holds some containers until `let_go`, and never an array or a tensor."""

    def __init__(self, find: Finder, *, graphs: bool = False) -> None:
        self.lengths: Lengths = []
        self._totals: Counter[int] = Counter()
        self.classes: dict[str, weakref.ref[type]] = {}
        self.visits = 0
        self._graphs = graphs
        self._seen: set[int] = set()
        self._waiting: list[tuple[int, int, Route]] = []
        self._held: dict[int, Any] = {}  # The waiting objects, by their place in `_order`.
        self._find = find
        self._spaces: dict[Root, dict[str, Any]] = {}
        self._order = itertools.count()

    def add(self, root: Root, space: dict[str, Any]) -> None:
        """Queue the values of a root, and empty its copy so that the caller holds none of them."""
        for name, value in space.items():
            if type(name) is str and not name.startswith("__"):
                # A container waits, so that it is named after its owner if it has one.
                distance = _FAR if objects.base_of(value) in CONTAINERS else 0
                self._offer(Route(root, (name,)), value, distance + (0 if root.is_users else _FAR))
        space.clear()

    def run(self, visits: int) -> Generator[None, None, bool]:
        """Visit at most so many objects, and return whether that was all. It yields after each."""
        until = self.visits + visits
        while self._waiting and self.visits < until:
            self._visit_nearest()
            yield
        was_enough = not self._waiting
        self._waiting.clear()
        self.let_go()
        return was_enough

    def let_go(self) -> None:
        """Drop the user's objects, so that the program can go on. Their routes find them again."""
        self._held.clear()
        self._spaces.clear()

    def take_lengths(self) -> tuple[Lengths, Counter[int]]:
        """Return what was measured since the last call, and the sums of that by identity."""
        taken = self.lengths, self._totals
        self.lengths, self._totals = [], Counter()
        return taken

    def _visit_nearest(self) -> None:
        distance, order, route = heapq.heappop(self._waiting)
        value = self._held.pop(order, None)
        if value is None:
            value = self._found_again(route)
        if _leads_further(value) and id(value) not in self._seen:
            self._seen.add(id(value))
            self._visit(route, value, distance)

    def _found_again(self, route: Route) -> Any:
        if not route.owner and route.root not in self._spaces:
            space = self._find(route.root).items()
            self._spaces[route.root] = {name: each for name, each in space if _leads_further(each)}
        chain = route.follow(route.owner() if route.owner else self._spaces[route.root])
        return chain[-1] if chain else None

    def _note(self, route: Route, length: int) -> None:
        self.lengths.append((identity := route.identity, route, length))
        self._totals[identity] += length

    def _offer(self, route: Route, value: Any, distance: int) -> None:
        """Measure an array or the like at once, and queue anything that can lead further."""
        facts = facts_of(type(value))
        if facts.is_skipped or id(value) in self._seen or len(route.steps) > _MAX_STEPS:
            return
        if facts.base is not None and facts.base not in CONTAINERS:
            self._seen.add(id(value))
            self._measure(route, value, facts.base)
        elif facts.base is not None or _is_worth_a_visit(value, route.root):
            distance += _NEAR if facts.is_users or facts.base else _FAR
            distance += _FAR * (type(value) is types.FunctionType)  # Variables name things better.
            order = next(self._order)
            self._held[order] = value
            heapq.heappush(self._waiting, (distance, order, route))

    def _measure(self, route: Route, value: Any, base: Any) -> None:
        if base is str and str.__len__(value) < _SHORT_TEXT:
            return
        if base.__name__ == "Tensor" and objects.is_tensor(value) and value.grad_fn is not None:
            if not self._graphs:
                return
            self.visits += _GRAPH_VISITS
        if extent := objects.extent(value, base):
            self._note(route, extent[0])

    def _visit(self, route: Route, value: Any, distance: int) -> None:
        self.visits += 1
        facts = facts_of(type(value))
        if facts.base is None:
            self._visit_attributes(route, value, facts, distance)
            return
        length = facts.base.__len__(value)
        if facts.base is dict and dict.__contains__(value, "__spec__"):  # A module's globals.
            return
        self._note(route, length)
        is_table = facts.base is dict and length <= _SMALL_DICT
        if facts.base is set:  # No step leads to an item of a set.
            return
        limit = _SMALL_DICT if is_table else _FIRST_MEMBERS
        for key, item in objects.members(value, facts.base, limit):
            if id(type(item)) in ATOMS or not (type(key) is str or type(key) is int):
                continue
            # An array in a list is an item, and one in a table is a holder in its own right.
            if is_table or objects.base_of(item) in (None, *CONTAINERS):
                self._offer(route.then(Item(key)), item, distance)

    def _visit_attributes(self, route: Route, value: Any, facts: ClassFacts, distance: int) -> None:
        is_class = issubclass(type(value), type)
        if is_class:
            self.classes.setdefault(name_of(value), weakref.ref(value))
        elif facts.module not in ("builtins", "weakref") and facts.name not in self.classes:
            self.classes[facts.name] = weakref.ref(type(value))
        if title := _title(route, value, facts, is_class):
            route = Route(route.root, route.steps, title, len(route.steps), _weakly(value))
        for name, item in objects.attributes(value).items():
            if id(type(item)) in ATOMS or type(name) is not str or name.startswith("__"):
                continue
            # A model is mostly parameters and empty containers, which would use up the visits.
            if (title or not objects.is_empty(item)) and name != "_parameters":
                self._offer(route.then(name), item, distance)


def _leads_further(value: object) -> bool:
    facts = facts_of(type(value))
    return not facts.is_skipped and facts.base in (None, *CONTAINERS)


def _is_worth_a_visit(value: Any, root: Root) -> bool:
    if type(value) is types.FunctionType:
        if is_guard(value.__globals__.get("__name__")):  # Its own buffers are capped.
            return "__wrapped__" in vars(value)
        return is_users(value.__globals__) or (root.is_users and value.__closure__ is not None)
    if issubclass(type(value), type):  # A class is searched where it is defined.
        return facts_of(value).is_users or facts_of(value).module == root.label
    return type(value) is not types.BuiltinFunctionType


def _title(route: Route, value: Any, facts: ClassFacts, is_class: bool) -> str:
    """Return the name for what this object holds, or nothing if the route's says more."""
    if is_class:
        return name_of(value)
    if type(value) is types.FunctionType:
        return value.__name__ if is_users(value.__globals__) else ""
    # A framework's own variables are called `self` and the like.
    is_frameworks = not route.root.is_users and route.root.function and len(route.steps) == 1
    return facts.name if facts.is_users or is_frameworks else ""


def _weakly(value: Any) -> weakref.ref[Any] | None:
    try:
        return weakref.ref(value)
    except TypeError:
        return None
