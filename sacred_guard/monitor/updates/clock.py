"""Infers updates from the steps that a program logs.

Each logger notes the last step of every name. One name leads, and each change of its step ends an
update. `step_axis.py` decides which name that is.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from enum import IntEnum
from time import perf_counter
from typing import Any

from ...model.counting import JITTER_SECONDS, stall_threshold
from ...runtime.boundary import is_guards_own, report_error
from .tally import Tally

NOBODY: Any = object()
MAX_NAMES = 2_000
#: A counter has leapt, as on resuming, if it advances by more than this many times the usual...
_LEAP_ADVANCE = 200.0
#: ...in an update that is not this many times longer. That counts as a usual advance.
_LEAP_GAP = 20


class Trust(IntEnum):
    """How well a source's steps stand for the work done."""

    INFO_LIST = 0
    PROGRESS_BAR = 1
    OPTIMIZER = 2
    LOGGED = 3
    MARKED = 4


class StepSource:
    """Holds the last step of each name that one logger has logged.

    A logger calls `mark`. One that cannot afford the call sets `steps[name]` itself, and then
    calls `tick(step)` if `name == lead`.
    """

    def __init__(self, title: str, trust: Trust, clock: UpdateClock) -> None:
        self.title, self.trust, self.tick = title, trust, clock.tick
        self.steps: dict[Any, Any] = {}
        self.lead: Any = NOBODY
        self._clock = clock

    def mark(self, name: Any, step: Any = None) -> None:
        """Note the step of a name. If it has none, its calls are counted."""
        steps = self.steps
        if type(step) is not int and type(step) is not float:
            step = steps.get(name, -1) + 1
        if name not in steps:
            if len(steps) >= MAX_NAMES:
                return
            # The very first update need not wait for `StepAxis`, and neither need the user's own.
            if self._clock.leader is None or (self.trust is Trust.MARKED and not steps):
                self._clock.take_lead(self, name)
        steps[name] = step
        if name == self.lead:
            self.tick(step)

    def catch_up(self, name: Any, count: int) -> None:
        """Count an update for each unit by which a polled counter has advanced."""
        self.steps[name] = count
        if name == self.lead:
            self.tick(count, polled=True)


class UpdateClock:
    """Times the updates, and adds them to the tally of the present window."""

    def __init__(self, attend: Callable[[float], None], now: Callable[[], float] = perf_counter):
        """`attend` is called with the time of the first tick after `due`, and of a fresh start."""
        self.now = now
        self.tally = Tally()
        self.sources: dict[str, StepSource] = {}
        self.leader: tuple[StepSource, Any] | None = None
        self.axis = ""
        self.step: Any = NOBODY
        #: While this is set, the time that passes belongs to no update.
        self.paused = True
        self.last_tick = self.last_counted = -math.inf
        self.due = 0.0
        self.beating = self.met_beat = False
        #: When each of the latest stalled updates began.
        self.stalled: deque[float] = deque(maxlen=4096)
        self._attend = attend
        self._usual_gap = self._usual_advance = self._usual_pace = 0.0

    def source(self, title: str, trust: Trust) -> StepSource:
        known = self.sources.get(title)
        return known or self.sources.setdefault(title, StepSource(title, trust, self))

    def tick(self, step: Any, polled: bool = False) -> None:
        """End an update, if the step of the leading name has changed."""
        try:
            if step == self.step:
                return
            now, began, previous = self.now(), self.last_tick, self.step
            self.last_tick, self.step = now, step
            if self.paused:
                self.paused, self.due = False, -math.inf
            elif now > began:
                are_whole = type(step) is int and type(previous) is int
                advance = float(step - previous if are_whole else advance_of(previous, step))
                self._count(began, now, advance)
                if polled:
                    self.tally.updates += max(0, advance - 1)
            self.met_beat = self.beating
            if now >= self.due:
                self._attend(now)
        except Exception as error:  # A `Boundary` would double the cost of a tick.
            if not is_guards_own(error):
                raise
            report_error("counting an update", error)

    def _count(self, began: float, now: float, advance: float) -> None:
        """Add one update to the tally, and learn from it what a usual one is like.

        All its numbers are floats, since Python is slower where it mixes them with ints.
        """
        tally, usual, gap = self.tally, self._usual_advance, now - began
        if advance <= 0.0:  # A counter that was reset.
            advance = usual or 1.0
        elif usual and advance > _LEAP_ADVANCE * usual and gap < _LEAP_GAP * self._usual_gap:
            advance, self._usual_advance = usual, 4 * usual
        else:
            self._usual_advance = advance if not usual else 0.9 * usual + 0.1 * advance
        self.last_counted = now
        self._usual_gap = 0.9 * (self._usual_gap or gap) + 0.1 * gap
        tally.seconds += gap
        tally.updates += 1.0
        tally.steps += advance
        if self.met_beat:
            tally.overlapped_seconds += gap
            tally.overlapped_steps += advance
        if gap > tally.longest:
            tally.longest = gap
        # A long episode is more work and no stall, so the measure is the time for a step.
        pace = self._usual_pace or gap / advance
        if gap > JITTER_SECONDS and gap > stall_threshold(pace * max(advance, usual)):
            tally.stalls += 1
            tally.stall_seconds += gap
            tally.stall_steps += advance
            self.stalled.append(began)
        # This follows the median, which stalls do not drag upwards.
        self._usual_pace = pace * (1.1 if gap > pace * advance else 0.91)

    @property
    def leading_trust(self) -> Trust:
        """That of the source which counts the updates, or the lowest while none does."""
        return self.leader[0].trust if self.leader else min(Trust)

    @property
    def logged_names(self) -> int:
        logged = (each for each in list(self.sources.values()) if each.trust is Trust.LOGGED)
        return sum(min(len(each.steps), MAX_NAMES) for each in logged)

    @property
    def usual_seconds(self) -> float:
        """The time that a recent update has usually taken."""
        return self._usual_gap

    def take_lead(self, source: StepSource, name: Any) -> None:
        """Hand the lead to a name. It keeps the axis if it is at about the same step."""
        step, previous = source.steps.get(name, NOBODY), self.step
        is_same_axis = (
            self.leader is not None
            and self.leader[0] is source
            and is_number(step)
            and is_number(previous)
            and abs(step - previous) <= 0.05 * abs(previous) + 3 * self._usual_advance
        )
        for other in list(self.sources.values()):
            other.lead = NOBODY
        if not is_same_axis:
            self.axis = f"{source.title}: {name}"[:120]
        self.start_afresh()
        self.paused, self.step = True, step
        self.leader, source.lead = (source, name), name

    def start_afresh(self) -> None:
        """Forget what a usual update is like."""
        self._usual_gap = self._usual_advance = self._usual_pace = 0


def is_number(step: Any) -> bool:
    return type(step) is int or (type(step) is float and math.isfinite(step))


def advance_of(before: Any, after: Any) -> float:
    difference: float = after - before if is_number(before) and is_number(after) else 1
    return difference
