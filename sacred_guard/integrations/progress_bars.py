"""Counts the items of tqdm's bars as updates, and estimates from a bar how many are left."""

from __future__ import annotations

import functools
import math
import os
import sys
import weakref
from collections.abc import Iterator
from time import perf_counter
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any

from ..monitor import session
from ..monitor.updates.clock import Trust, is_number
from ..monitor.workers import worker_monitor
from ..runtime.libraries import Library
from ..runtime.patches import Patches
from ..runtime.settings import Settings
from ._marks import mark, marking

if TYPE_CHECKING:
    from ..monitor.recording import Recording

#: Items that come faster are marked several at a time, or marking would slow their loop.
_SHORTEST_MARK_SECONDS = 2e-4
#: A bar spans the run if it began within this first share of the time so far.
_EARLY_SHARE = 0.1


def _patch(module: ModuleType, patches: Patches, settings: Settings) -> None:
    iterating: set[int] = set()
    counts: dict[str, int] = {}  # Items so far, by the line of the loop.
    stock_iterate = module.tqdm.__iter__

    def mark_bar(bar: Any, name: str, step: float | None = None) -> None:
        """Mark a step, except in a worker, whose bar shows only a part of its parent's work."""
        if patches.active and not worker_monitor.is_reporting():
            mark(settings, Trust.PROGRESS_BAR, name, step)
            with marking:
                _StepsLeft.follow(bar, session.recording(settings))

    @functools.wraps(stock_iterate)
    def iterate(bar: Any) -> Iterator[Any]:
        name, items = _place_of_bar(sys._getframe()), stock_iterate(bar)
        stride, waiting, last_mark = 1, 0, -math.inf
        try:
            iterating.add(id(bar))
            for item in items:
                waiting += 1
                if waiting >= stride:
                    now = perf_counter()
                    seconds_each = max(now - last_mark, 1e-9) / waiting
                    stride = min(2 * stride, 1 + int(_SHORTEST_MARK_SECONDS / seconds_each))
                    counts[name] = counts.get(name, 0) + waiting
                    waiting, last_mark = 0, now
                    mark_bar(bar, name, counts[name])
                yield item
        finally:
            iterating.discard(id(bar))
            items.close()  # Closes the bar, as leaving the loop would.

    def update(original: Any, bar: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(bar, *args, **kwargs)
        if id(bar) not in iterating:
            step = None if getattr(bar, "disable", True) else bar.n
            mark_bar(bar, _place_of_bar(sys._getframe()), step)
        return result

    patches.replace(module.tqdm, "__iter__", iterate)
    patches.wrap(module.tqdm, "update", update)


def _place_of_bar(frame: FrameType | None) -> str:
    while frame and str(frame.f_globals.get("__name__")).startswith(("tqdm", "sacred_guard")):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""


class _StepsLeft:
    """Sets a recording's `steps_left` from a bar that has spanned the whole run so far."""

    def __init__(self, bar: Any, recording: Recording) -> None:
        self._bar, self._recording = weakref.ref(bar), recording
        self._began = recording.clock.now()
        self._steps, self._done = recording.cutter.steps, bar.n

    @classmethod
    def follow(cls, bar: Any, recording: Recording) -> None:
        if cls not in map(type, recording.pollers) and _has_items_left(bar):
            recording.pollers.append(cls(bar, recording))

    def __call__(self) -> None:
        bar: Any = self._bar()
        recording, origin = self._recording, self._recording.cutter.origin
        is_early = self._began - origin < _EARLY_SHARE * (recording.clock.now() - origin)
        recording.steps_left = None
        if not _has_items_left(bar):
            recording.pollers.remove(self)
        elif bar.n > self._done and is_early:
            steps_per_item = (recording.cutter.steps - self._steps) / (bar.n - self._done)
            recording.steps_left = float(round((bar.total - bar.n) * steps_per_item))


def _has_items_left(bar: Any) -> bool:
    """Whether the bar is open and shown, and has a total that it has not reached."""
    if getattr(bar, "disable", True) or not is_number(bar.total) or not is_number(bar.n):
        return False
    return bool(bar.total and bar.n < bar.total)


LIBRARIES = (Library("tqdm.std", _patch),)
