"""Measures the autograd graph behind a tensor.

torch makes a Python object for each node that is asked for, and may keep it for as long as the
node lives. So only a bounded part of a graph is ever visited, and such objects are never counted.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections import deque
from collections.abc import Iterator
from typing import Any

from .classes import by_type, view_of

#: What a node weighs before the tensors that it saved.
_NODE_BYTES = 900
_MAX_WEIGHED_NODES = 200
#: No single forward pass is this many nodes deep along its shortest way back.
_MAX_VISITS = 1_500
#: After this many visits that find no older node, the graph's beginning has been found.
_MAX_FRUITLESS_VISITS = 200
_MAX_COUNTED_NODES = 20_000


def is_node_type(kind: type) -> bool:
    return "next_functions" in view_of(kind)


def length(tensor: Any) -> int:
    """Return how many nodes were made from the oldest node of a tensor's graph to its newest.

    Nodes are numbered as they are made, so the search goes for low numbers and need not see the
    rest. A graph too deep to search is taken to go back to the first node, which keeps its rate.
    """
    root = tensor.grad_fn
    if not hasattr(root, "_sequence_nr"):  # Before torch 2.1.
        return sum(1 for _ in itertools.islice(_nodes(root, set()), _MAX_VISITS))
    newest = oldest = root._sequence_nr()
    waiting, seen, found_at = [(newest, root)], {newest}, 0
    for visit in range(_MAX_VISITS):
        if not waiting or visit - found_at > _MAX_FRUITLESS_VISITS:
            return int(newest - oldest + 1)
        number, node = heapq.heappop(waiting)
        if number < oldest:
            oldest, found_at = number, visit
        for earlier, _ in node.next_functions:
            if earlier is not None and (number := earlier._sequence_nr()) not in seen:
                seen.add(number)
                heapq.heappush(waiting, (number, earlier))
    return int(newest + 1)


def weights(tensor: Any, seen: set[Any]) -> list[int]:
    """Return the bytes of each of the newest nodes, with what it saved for the backward pass."""
    nodes = itertools.islice(_nodes(tensor.grad_fn, seen), _MAX_WEIGHED_NODES)
    return [_NODE_BYTES + _saved_bytes(node, type(tensor), seen) for node in nodes]


def gradient_sizes(tensor: Any) -> list[int]:
    """Return how many values each gradient has that a backward pass from this tensor computes."""
    nodes = itertools.islice(_nodes(tensor.grad_fn, set()), _MAX_COUNTED_NODES)
    edges = (edge for node in nodes for edge in node.next_functions if edge[0] is not None)
    inputs = (earlier._input_metadata[index] for earlier, index in edges)
    return [math.prod(each.shape) for each in inputs if not each.is_nested_tensor]


def _nodes(root: Any, seen: set[Any]) -> Iterator[Any]:
    queue = deque([root])
    while queue:
        node = queue.popleft()
        if node is not None and node not in seen:
            seen.add(node)
            queue.extend(earlier for earlier, _ in node.next_functions)
            yield node


def _saved_bytes(node: Any, tensor_type: Any, seen: set[Any]) -> int:
    """Weigh a node's saved tensors by their raw fields, as unpacking runs the user's hooks."""
    total = 0
    for name in _saved_names(type(node)):
        try:
            saved: Any = getattr(getattr(node, name), "data", None)
            if issubclass(type(saved), tensor_type) and (place := saved.data_ptr()) not in seen:
                seen.add(place)
                total += saved.numel() * saved.element_size()
        except RuntimeError:  # A backward pass has freed it.
            continue
    return total


@by_type
def _saved_names(kind: type) -> list[str]:
    return [name for name in vars(kind) if name.startswith("_raw_saved_")]
