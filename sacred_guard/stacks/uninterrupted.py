"""Runs a series of native steps during which no other thread and no finalizer can run."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, compress, starmap
from operator import itemgetter
from typing import Any, TypeVar

T = TypeVar("T")


def step(function: Callable[..., T], *arguments: Any) -> Iterator[T]:
    """Return an iterator that makes this one call when it is advanced, and gives the result."""
    return starmap(function, [arguments])


def run_uninterrupted(steps: Iterable[T]) -> list[T]:
    """Return the items of an iterator that is made only of functions written in C.

    The GIL changes hands only in Python code, so one call of `list` keeps it throughout. But
    before Python 3.12 any allocation can start a collection, which runs finalizers. So there the
    same call sets the collector's threshold to 0, and sets it back. The switch that `gc.disable`
    and `gc.enable` turn belongs to the program, and is never touched.
    """
    if sys.version_info >= (3, 12):
        return list(steps)
    thresholds: list[tuple[int, int, int]] = []
    pause = chain(map(thresholds.append, step(gc.get_threshold)), step(gc.set_threshold, 0))
    # Whoever finds the threshold at 0 already has nothing to set back.
    resume = starmap(gc.set_threshold, compress(thresholds, map(itemgetter(0), thresholds)))
    try:
        return list(chain(filter(None, pause), steps, filter(None, resume)))
    finally:
        list(resume)  # It is used up by now, unless a step has raised.
