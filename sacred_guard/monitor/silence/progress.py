"""Tells from one look at a thread to the next whether it is getting anywhere.

A thread is taken to get somewhere unless the looks show otherwise. They do if it stays in one call
and hardly runs, or if it stays in a `while` loop and nothing that could end the loop advances.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from ...model.recorded.silence import Motion

#: A thread that uses this share of a core is computing. One that polls a queue uses far less.
BUSY_SHARE = 0.02
#: A loop that is seen on more stacks than this in so many looks does real work, as an episode does.
_MAX_STACKS_OF_A_SPIN, _RECENT_LOOKS = 10, 25


class Look(NamedTuple):
    """One sight of a thread. It refers to none of the program's objects."""

    cpu: float
    stack: Hashable  # Every frame's code and line.
    calls: Hashable  # The same for the user's frames alone, with their arguments.
    #: The `while` loops that it is in, each with whether a clock can end it.
    open_loops: Mapping[Hashable, bool]
    items: Mapping[Hashable, Hashable]  # Where each `for` loop has got to.
    counters: Mapping[Hashable, float]  # The numbers that the conditions of `open_loops` read.
    in_library: bool  # Its innermost frame is not the user's.
    ends_soon: bool = False  # It is in a call that is known to return, such as a short sleep.
    is_learning: bool = False  # It is in a model or an environment.
    spins_to_wait: bool = False  # It is in a call that may keep a core busy only by waiting.


class Progress:
    def __init__(self, first: Look) -> None:
        self.still_s, self.has_moved = 0.0, False
        self.motion: Motion = "blocked"
        self._last, self._has_run, self._keeps_running = first, False, False
        self._loops = set(first.open_loops)  # Those that it has not left while it has been still.
        self._directions: dict[Hashable, int] = {}  # Zero for a counter that has gone both ways.
        self._stacks = deque([first.stack], maxlen=_RECENT_LOOKS)

    def note(self, look: Look, seconds: float) -> None:
        """Take in a look that came so many seconds after the last one."""
        last, self._last = self._last, look
        self._loops &= look.open_loops.keys()
        self._stacks.append(look.stack)
        # A signal wakes a blocked thread for a moment, so running once shows nothing.
        had_run, self._has_run = self._has_run, look.cpu > last.cpu
        self._keeps_running = had_run and self._has_run
        if self._has_advanced(last, look) or not self._is_stuck(last, look, seconds):
            self.still_s, self.has_moved, self.motion = 0, True, "blocked"
            self._loops = set(look.open_loops)
            return
        self.still_s += seconds
        goes_round = self._keeps_running and (look.stack != last.stack or not look.in_library)
        if self._loops and (goes_round or look.ends_soon):
            self.motion = "looping"

    def _has_advanced(self, last: Look, look: Look) -> bool:
        """Whether a `for` has reached another item, or a counter has gone on in one direction."""
        has_advanced = any(last.items.get(key, item) != item for key, item in look.items.items())
        for key, number in look.counters.items():
            before = last.counters.get(key, number)
            if direction := (number > before) - (number < before):
                is_onward = self._directions.setdefault(key, direction) == direction
                self._directions[key] = direction * is_onward
                has_advanced |= is_onward
        return has_advanced

    def _is_stuck(self, last: Look, look: Look, seconds: float) -> bool:
        is_busy = look.cpu - last.cpu > BUSY_SHARE * seconds and not look.spins_to_wait
        if self._loops and (self._has_run or look.ends_soon):
            is_timed = all(look.open_loops[loop] for loop in self._loops)
            is_varied = len(set(self._stacks)) > _MAX_STACKS_OF_A_SPIN
            return not (is_timed or is_varied or (is_busy and look.is_learning))
        # A library wakes up to poll. The user's own line has run only if its call has returned.
        has_returned = self._keeps_running and not (look.in_library or look.spins_to_wait)
        return look.calls == last.calls and not (is_busy or has_returned or look.ends_soon)
