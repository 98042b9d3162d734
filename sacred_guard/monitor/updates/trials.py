"""Tells when one trial has ended and the next has begun in the same process.

A writer on a new folder, or a new optimizer, raises a doubt. The steps that follow settle it: if
they start again it was a new trial, and if they go on it was not.
"""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Callable
from typing import Any

from ...runtime import threads
from .clock import Trust
from .cutter import WindowCutter
from .step_axis import Key

#: With no logged steps to ask, an optimizer has to work alone for this long to be a trial.
_LONE_OPTIMIZER_SECONDS = 2.0
#: Optimizers that follow each other faster than this belong to an inner loop.
_INNER_LOOP_SECONDS = 1.0
_PATIENCE_SECONDS = 120.0
_MAX_OPTIMIZERS = 64


class _Doubt:
    def __init__(self, since: float, steps: dict[Key, Any], all_steps: dict[Key, Any]) -> None:
        self.since = since
        self.reached = steps  # By the names that were logged regularly.
        self.seen = all_steps
        self.folder: str | None = None
        self.old_writers_are_closed = False
        self.optimizers: set[int] = set()
        self.optimizer_steps = 0
        self.confirming = threading.Lock()
        self.restarts = 0.0
        self.first_tick = math.inf

    @property
    def is_strong(self) -> bool:
        """Whether what logged before is over, so that lower steps cannot be a second curve's."""
        return self.old_writers_are_closed or bool(self.optimizers)


class Trials:
    def __init__(
        self, cutter: WindowCutter, begin: Callable[[float, float, str | None], None]
    ) -> None:
        """`begin` is given the times of a trial's first sign and first tick, and its folder."""
        self._cutter, self._clock, self._begin = cutter, cutter.clock, begin
        self._folders: set[str] = set()  # Of the present trial's writers.
        self._open: set[str] = set()
        self._optimizers: dict[int, weakref.ref[Any]] = {}
        self._parameters: tuple[int, ...] = ()
        self._dismissed = -math.inf
        self._updates_before = 0.0
        self._doubt: _Doubt | None = None

    @property
    def in_doubt_since(self) -> float:
        doubt = self._doubt
        return doubt.since if doubt else math.inf

    def writer_opened(self, folder: str) -> None:
        if folder not in self._folders and self._has_begun():
            self.observe()
            doubt = self._doubt or self._raise_doubt()
            if doubt.folder is None:
                doubt.folder, doubt.old_writers_are_closed = folder, not self._open
        self._folders.add(folder)
        self._open.add(folder)

    def writer_closed(self, folder: str) -> None:
        self._open.discard(folder)
        self.observe()
        if self._doubt and self._doubt.folder == folder:
            self._dismiss()

    def optimizer_stepped(self, optimizer: Any) -> None:
        known, doubt = self._optimizers.get(id(optimizer)), self._doubt
        if known is None or known() is not optimizer:
            self._meet(optimizer)
        elif doubt and id(optimizer) in doubt.optimizers:
            doubt.optimizer_steps += 1
        elif doubt and doubt.optimizers:  # The new one works beside the old, as in a GAN.
            self._dismiss()

    def _meet(self, optimizer: Any) -> None:
        if len(self._optimizers) > _MAX_OPTIMIZERS:
            self._optimizers = {key: each for key, each in self._optimizers.items() if each()}
        is_first = not self._optimizers
        self._optimizers[id(optimizer)] = weakref.ref(optimizer)
        # A weak reference to a parameter would make `torch.utils.swap_tensors` refuse it.
        before = self._parameters
        self._parameters = tuple(map(id, optimizer.param_groups[0]["params"][:16]))
        doubt, now = self._doubt, self._clock.now()
        if is_first or not self._has_begun():
            return
        follows_closely = now - self._dismissed < _INNER_LOOP_SECONDS
        is_inner = doubt.optimizer_steps > 0 if doubt else follows_closely
        if is_inner and not (doubt and doubt.folder):
            self._dismiss()
        elif doubt or self._parameters != before or self._cutter.step_axis.regular_logged():
            (doubt or self._raise_doubt()).optimizers.add(id(optimizer))

    def observe(self) -> None:
        """Look at the steps that were logged since the last look. Any thread may call this."""
        if not (doubt := self._doubt):
            return
        if self._clock.last_tick > doubt.since:
            doubt.first_tick = min(doubt.first_tick, self._clock.last_tick)
        steps = self._cutter.step_axis.logged()
        changed = {key: step for key, step in steps.items() if step != doubt.seen.get(key)}
        known = [step < doubt.reached[key] for key, step in changed.items() if key in doubt.reached]
        furthest = max(doubt.reached.values(), default=0)
        if any(known):
            doubt.restarts += 1 if doubt.is_strong else 0.5
        elif doubt.is_strong and changed and not known and max(changed.values()) < furthest:
            doubt.restarts += 0.5  # Each trial may log under names of its own.
        elif known or (doubt.is_strong and changed):
            self._dismiss()
            return
        doubt.seen = steps
        waited = self._clock.now() - doubt.since
        is_alone = doubt.optimizer_steps > 2 and waited > _LONE_OPTIMIZER_SECONDS
        if doubt.restarts >= 1 or (is_alone and (doubt.folder or not doubt.reached)):
            threads.sheltered(lambda: self._confirm(doubt))
        elif waited > max(_PATIENCE_SECONDS, 3 * self._clock.usual_seconds):
            self._dismiss()

    def _has_begun(self) -> bool:
        """A progress bar may only have shown the loading of data."""
        sources = list(self._clock.sources.values())
        has_steps = any(each.steps for each in sources if each.trust > Trust.PROGRESS_BAR)
        return has_steps and self._cutter.updates >= self._updates_before

    def _raise_doubt(self) -> _Doubt:
        regular = self._cutter.step_axis.regular_logged()
        self._doubt = doubt = _Doubt(self._clock.now(), regular, self._cutter.step_axis.logged())
        self._cutter.attend_soon()
        return doubt

    def _dismiss(self) -> None:
        self._doubt, self._dismissed = None, self._clock.now()

    def _confirm(self, doubt: _Doubt) -> None:
        if doubt.confirming.acquire(blocking=False):  # Two threads may reach the same conclusion.
            self._begin(doubt.since, min(doubt.first_tick, self._clock.now()), doubt.folder)
            self._doubt, self._updates_before = None, self._cutter.updates + 1
            if doubt.folder:
                self._folders, self._open = {doubt.folder}, self._open & {doubt.folder}
