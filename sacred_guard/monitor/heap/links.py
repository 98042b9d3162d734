"""Tells whether objects that pile up outside any container form a chain or reference cycles."""

from __future__ import annotations

import gc
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any

from . import objects
from .weights import SHARED

_MAX_OBJECTS, _MAX_REFERENCES = 500, 32
#: Objects of one class at this many distances from the first are no siblings, but a chain.
_MIN_LINKS = 5
_EXAMPLES = 5


def usual_traits(like: Sequence[object]) -> tuple[str, ...]:
    """Return how most of these objects are linked.

    One alone would not do: the oldest of a chain have no links, and the heap is in no order.
    """
    spread = [like[len(like) * n // _EXAMPLES] for n in range(_EXAMPLES)]
    return Counter(map(_traits_of, spread)).most_common(1)[0][0]


def _traits_of(first: object) -> tuple[str, ...]:
    """Return "chain" if it leads to a series of its like, or "cycle" if it leads back to itself."""
    waiting, seen = deque([(first, 0)]), {id(first)}
    distances, is_in_cycle = set[int](), False
    while waiting and len(seen) < _MAX_OBJECTS:
        value, distance = waiting.popleft()
        for each in _references_of(value):
            is_in_cycle |= each is first
            is_shared = objects.facts_of(type(each)).is_skipped or issubclass(type(each), SHARED)
            if id(each) not in seen and not is_shared and gc.is_tracked(each):
                seen.add(id(each))
                waiting.append((each, distance + 1))
                if type(each) is type(first):
                    distances.add(distance)
    return ("chain",) if len(distances) >= _MIN_LINKS else ("cycle",) if is_in_cycle else ()


def _references_of(value: Any) -> list[Any]:
    if (base := objects.base_of(value)) in objects.CONTAINERS:  # It may have millions.
        return [item for _, item in objects.members(value, base, _MAX_REFERENCES)]
    return gc.get_referents(value)[:_MAX_REFERENCES]
