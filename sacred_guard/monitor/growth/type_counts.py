"""Counts live objects by type, for growth that no single container shows, such as a linked list."""

from __future__ import annotations

import gc
import operator
import sys
from itertools import chain, compress, islice, repeat, tee

import objgraph

_SAMPLE_OBJECTS = 20_000
#: On a larger heap, merely listing the objects would pause training for too long.
_MOST_BLOCKS = 3_500_000


def heap_is_small() -> bool:
    return sys.getallocatedblocks() <= _MOST_BLOCKS


def count_types() -> tuple[dict[str, int], int] | None:
    """Estimated counts, and how many objects each sampled one stands for.

    The collector does not see numbers, strings and arrays, and tuples are left out.
    """
    if not heap_is_small():
        return None
    stride = max(1, sys.getallocatedblocks() // (2 * _SAMPLE_OBJECTS)) | 1
    # The list of all objects refers to tuples that other threads are still filling, which makes
    # those threads raise SystemError if they run. So it lives within one native call, and the
    # collector, which could run Python code, is paused.
    everything = chain.from_iterable(map(operator.methodcaller("get_objects"), [gc]))
    sampled, judged = tee(islice(everything, 0, None, stride))
    no_tuples = compress(sampled, map(operator.is_not, map(type, judged), repeat(tuple)))
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        sample = list(no_tuples)
    finally:
        if was_enabled:
            gc.enable()
    return {name: count * stride for name, count in objgraph.typestats(sample).items()}, stride
