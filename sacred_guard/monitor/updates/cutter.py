"""Cuts the run into windows of whole updates, on the thread that does them."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ...runtime import threads
from ...runtime.boundary import Boundary
from ...system import machine
from .. import schedule
from .clock import UpdateClock
from .collector import CollectorTimer
from .speed import SpeedProbe
from .step_axis import StepAxis
from .tally import Tally

#: The share of a window that may lie outside its updates, or be logged there, unnoticed.
_MAX_UNCOUNTED = 0.25
#: The meters are not read again after a pause of the guard's that is this share of a window.
_NEGLIGIBLE_SHARE = 0.002
_MAX_LOOP_READING_SECONDS = 2.0


class Cut(NamedTuple):
    """What the training thread knows of a window. The monitor thread adds the rest."""

    opened: float
    closed: float  # At the end of its last update.
    tally: Tally
    #: Further fields of a `Window`.
    measured: dict[str, Any]


class _Meters(NamedTuple):
    at: float
    cpu: float
    cpu_wait: float | None
    gc: float


class WindowCutter:
    """Closes a window at the first update after its time is up.

    Nothing here takes a lock, so a signal handler that raises costs one window at most.
    """

    def __init__(self, now: Callable[[], float]) -> None:
        self.clock = UpdateClock(self._attend, now)
        self.step_axis = StepAxis(self.clock)
        self.trainer = machine.ThreadMeter()
        #: When the first update of the present trial began. Windows lengthen from there.
        self.origin = math.inf
        self.finished: deque[Cut] = deque(maxlen=512)
        #: Called on the training thread after each window, and outside the time of any update.
        self.between_updates: list[Callable[[], object]] = []
        #: Called likewise, to read the stack at an update, but only after some of the windows.
        self.loop_readers: list[Callable[[], object]] = []
        #: Called at a few ticks within each window, and more often after `attend_soon`.
        self.observers: list[Callable[[], object]] = []
        self._counted = [0.0, 0.0]
        self._collector = CollectorTimer()
        self._speed = SpeedProbe()
        self._opened: _Meters | None = None
        self._axis = ""
        self._cut_due = self._probe_due = self._loop_due = 0.0
        self._alerted = -math.inf
        self._cuts_from_elsewhere = self._names_counted = 0
        self._closed = False

    @property
    def updates(self) -> float:
        return self._counted[0] + self.clock.tally.updates

    @property
    def steps(self) -> float:
        return self._counted[1] + self.clock.tally.steps

    def close(self) -> None:
        self._closed = True
        self._collector.close()

    def pause(self) -> None:
        """End the window, and count the time until the next tick for no update."""
        self.clock.paused = True
        self._cut(self.clock.now(), in_loop=False)

    def attend_soon(self) -> None:
        """End the window at the next tick, and call the observers at the ticks that follow."""
        self._alerted = self.clock.now()
        self._cut_due = self.clock.due = 0

    def end_window_soon(self) -> None:
        """Keep the window short, so that the work between updates gets another turn."""
        self._cut_due = min(self._cut_due, self.clock.now() + schedule.SHORT_WINDOW_SECONDS)

    def begin_trial(self, origin: float) -> None:
        self.origin = origin
        self.clock.start_afresh()
        self._cut_due = min(self._cut_due, origin + schedule.window_seconds(0))

    def _attend(self, now: float) -> None:
        clock = self.clock
        has_resumed, clock.due = clock.due == -math.inf, math.inf if self._closed else now
        if self._closed:
            return
        for observe in self.observers:
            observe()
        if has_resumed or now >= self._cut_due:
            self._cut(now, in_loop=not threads.is_guards_thread())
        elif now >= self._probe_due and threading.get_ident() == self.trainer.ident:
            self._probe_speed(now)
        since_alert = now - self._alerted
        clock.due = min(self._cut_due, max(self._probe_due, now), now + since_alert / 2)

    def _probe_speed(self, now: float) -> None:
        self._probe_due = now + schedule.probe_seconds(now - self.origin)
        self._speed.run()

    def _cut(self, now: float, *, in_loop: bool) -> None:
        clock = self.clock
        if not self.updates:
            self.origin = now
        self._cut_due = now + schedule.window_seconds(now - self.origin)
        opened, self._opened = self._opened, None
        tally, clock.tally = clock.tally, Tally()
        self._counted = [self._counted[0] + tally.updates, self._counted[1] + tally.steps]
        axis, self._axis = self._axis, clock.axis
        meters = self._meters()
        on_trainer = in_loop and self._is_trainer()
        probe, probes = None, 0
        if on_trainer:
            self._probe_speed(now)
            probe, probes = self._speed.take_mean()
        if opened and _describes_its_updates(tally, now - opened.at):
            used = _used(opened, meters, share=min(1, tally.seconds / (now - opened.at)))
            # A new name is evidence of new work only in the very window in which it begins.
            names, self._names_counted = self._names_counted, clock.logged_names
            tally.new_names = max(0, self._names_counted - names)
            fine_steps = self.step_axis.take_fine_steps()
            measured = {"axis": axis, "fine_steps": fine_steps, "probe": probe, "probes": probes}
            self.finished.append(Cut(opened.at, clock.last_counted, tally, measured | used))
        if on_trainer and tally.updates:
            self._work_between_updates(now)
        elif axis != clock.axis:  # Another loop may count the updates now.
            self._loop_due = 0
        # The guard's own pause is kept out of the next update.
        ended = clock.now()
        has_paused = ended - meters.at > _NEGLIGIBLE_SHARE * (self._cut_due - now)
        self._opened = self._meters() if has_paused else meters._replace(at=ended)
        if not clock.paused:
            clock.last_tick = self._opened.at

    def _work_between_updates(self, now: float) -> None:
        actions = self.between_updates
        if now >= self._loop_due:
            self._loop_due = now + min((now - self.origin) / 2, _MAX_LOOP_READING_SECONDS)
            actions = self.loop_readers + actions
        for action in actions:
            with Boundary("looking between two updates"):
                action()

    def _meters(self) -> _Meters:
        cpu, cpu_wait = self.trainer.times()
        return _Meters(self.clock.now(), cpu, cpu_wait, self._collector.seconds())

    def _is_trainer(self) -> bool:
        """Whether this is the training thread. One that keeps doing the updates becomes it."""
        if threading.get_ident() == self.trainer.ident:
            self._cuts_from_elsewhere = 0
            return True
        self._cuts_from_elsewhere += 1
        if self._cuts_from_elsewhere > 2 or not self.updates:
            self.trainer, self._cuts_from_elsewhere = machine.ThreadMeter(), 0
        return False

    def add_call(self, label: str, seconds: float) -> None:
        """Count the time of a log call, if the training thread made it."""
        if threading.get_ident() == self.trainer.ident:
            self.clock.tally.calls[label] += seconds

    @contextmanager
    def beat(self) -> Iterator[None]:
        clock, trainer = self.clock, self.trainer
        began, cpu = clock.now(), trainer.cpu()
        try:
            clock.beating = clock.met_beat = True
            yield
        finally:
            clock.beating = False
            clock.tally.beats += 1
            clock.tally.beat_seconds += clock.now() - began
            clock.tally.cpu_during_beats += trainer.cpu() - cpu


def _describes_its_updates(tally: Tally, open_seconds: float) -> bool:
    """Whether a tally is worth keeping, given the time for which its window was open.

    A window that a pause closes has a tail after its last update. Log calls and beats in a long
    tail cannot be told from those of the updates, so the window is kept only if they are slight.
    """
    has_short_tail = tally.seconds > (1 - _MAX_UNCOUNTED) * open_seconds
    logging_seconds = sum(tally.calls.values()) + tally.beat_seconds
    is_slight = logging_seconds < _MAX_UNCOUNTED * tally.seconds
    return tally.seconds > 0 and (has_short_tail or is_slight)


def _used(before: _Meters, after: _Meters, share: float) -> dict[str, Any]:
    """What the meters advanced by, of which the updates are given their share."""
    return {
        name: None if first is None or last is None else max(0.0, last - first) * share
        for name, first, last in zip(_Meters._fields[1:], before[1:], after[1:])
    }
