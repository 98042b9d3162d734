"""Tells when one trial has ended and the next has begun in the same process.

A writer on a new folder, or a new optimizer, makes a possible trial. The steps that follow
settle it: if they start again it was a new trial, and if they go on it was not.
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


class _PossibleTrial:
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
        self._possible: _PossibleTrial | None = None

    @property
    def undecided_since(self) -> float:
        possible = self._possible
        return possible.since if possible else math.inf

    def writer_opened(self, folder: str) -> None:
        if folder not in self._folders and self._has_begun():
            self.observe()
            possible = self._possible or self._suppose_new_trial()
            if possible.folder is None:
                possible.folder, possible.old_writers_are_closed = folder, not self._open
        self._folders.add(folder)
        self._open.add(folder)

    def writer_closed(self, folder: str) -> None:
        self._open.discard(folder)
        self.observe()
        if self._possible and self._possible.folder == folder:
            self._dismiss()

    def optimizer_stepped(self, optimizer: Any) -> None:
        known, possible = self._optimizers.get(id(optimizer)), self._possible
        if known is None or known() is not optimizer:
            self._meet(optimizer)
        elif possible and id(optimizer) in possible.optimizers:
            possible.optimizer_steps += 1
        elif possible and possible.optimizers:  # The new one works beside the old, as in a GAN.
            self._dismiss()

    def _meet(self, optimizer: Any) -> None:
        if len(self._optimizers) > _MAX_OPTIMIZERS:
            self._optimizers = {key: each for key, each in self._optimizers.items() if each()}
        is_first = not self._optimizers
        self._optimizers[id(optimizer)] = weakref.ref(optimizer)
        # A weak reference to a parameter would make `torch.utils.swap_tensors` refuse it.
        before = self._parameters
        self._parameters = tuple(map(id, optimizer.param_groups[0]["params"][:16]))
        possible, now = self._possible, self._clock.now()
        if is_first or not self._has_begun():
            return
        follows_closely = now - self._dismissed < _INNER_LOOP_SECONDS
        is_inner = possible.optimizer_steps > 0 if possible else follows_closely
        if is_inner and not (possible and possible.folder):
            self._dismiss()
        elif possible or self._parameters != before or self._cutter.step_axis.regular_logged():
            (possible or self._suppose_new_trial()).optimizers.add(id(optimizer))

    def observe(self) -> None:
        """Look at the steps that were logged since the last look. Any thread may call this."""
        if not (possible := self._possible):
            return
        if self._clock.last_tick > possible.since:
            possible.first_tick = min(possible.first_tick, self._clock.last_tick)
        steps = self._cutter.step_axis.logged()
        changed = {key: step for key, step in steps.items() if step != possible.seen.get(key)}
        known = [
            step < possible.reached[key] for key, step in changed.items() if key in possible.reached
        ]
        furthest = max(possible.reached.values(), default=0)
        if any(known):
            possible.restarts += 1 if possible.is_strong else 0.5
        elif possible.is_strong and changed and not known and max(changed.values()) < furthest:
            possible.restarts += 0.5  # Each trial may log under names of its own.
        elif known or (possible.is_strong and changed):
            self._dismiss()
            return
        possible.seen = steps
        waited = self._clock.now() - possible.since
        is_alone = possible.optimizer_steps > 2 and waited > _LONE_OPTIMIZER_SECONDS
        if possible.restarts >= 1 or (is_alone and (possible.folder or not possible.reached)):
            threads.sheltered(lambda: self._confirm(possible))
        elif waited > max(_PATIENCE_SECONDS, 3 * self._clock.usual_seconds):
            self._dismiss()

    def _has_begun(self) -> bool:
        """Whether a trial is under way. A progress bar may only have shown the loading of data."""
        sources = list(self._clock.sources.values())
        has_steps = any(each.steps for each in sources if each.trust > Trust.PROGRESS_BAR)
        return has_steps and self._cutter.updates >= self._updates_before

    def _suppose_new_trial(self) -> _PossibleTrial:
        regular = self._cutter.step_axis.regular_logged()
        self._possible = possible = _PossibleTrial(
            self._clock.now(), regular, self._cutter.step_axis.logged()
        )
        self._cutter.attend_soon()
        return possible

    def _dismiss(self) -> None:
        self._possible, self._dismissed = None, self._clock.now()

    def _confirm(self, possible: _PossibleTrial) -> None:
        if possible.confirming.acquire(
            blocking=False
        ):  # Two threads may reach the same conclusion.
            self._begin(
                possible.since, min(possible.first_tick, self._clock.now()), possible.folder
            )
            self._possible, self._updates_before = None, self._cutter.updates + 1
            if possible.folder:
                self._folders, self._open = {possible.folder}, self._open & {possible.folder}
