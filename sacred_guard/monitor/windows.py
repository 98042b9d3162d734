"""Cuts the run into windows of whole updates, on the thread that does them."""

from __future__ import annotations

import gc
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from ..model import Holder, Sample
from ..runtime import threads
from ..runtime.boundary import Boundary
from . import machine, schedule
from .clock import UpdateClock
from .growth.census import Census
from .speed import SpeedProbe
from .stacks import StackSampler
from .tally import Tally


class Windows:
    def __init__(self, sampler: StackSampler) -> None:
        self.began = perf_counter()
        self.clock = UpdateClock(self.cut, self._probe_speed)
        self.trainer = machine.ThreadMeter()
        self.census = Census(sampler.functions)
        self.memory_is_rising = False
        self.updates = 0.0
        #: Finished windows, each with what the census then saw, for the monitor thread.
        self.finished: deque[tuple[Sample, float, tuple[Holder, ...] | None]] = deque(maxlen=512)
        self._sampler = sampler
        self._speed = SpeedProbe()
        self._opened: tuple[float, float | None] | None = None
        self._axis = ""
        self._cuts_from_elsewhere = 0
        self._next_census = 0.0
        self._gc_began = 0.0
        self._cutting = threading.Lock()
        gc.callbacks.append(self._time_collection)

    def close(self) -> None:
        self.clock.window_due = self.clock.probe_due = float("inf")
        if self._time_collection in gc.callbacks:
            gc.callbacks.remove(self._time_collection)

    def _time_collection(self, phase: str, info: object) -> None:
        if phase == "start":
            self._gc_began = time.thread_time()
        else:
            self.clock.tally.gc += time.thread_time() - self._gc_began
            if (now := perf_counter()) >= self.clock.probe_due:  # The only chance within an update.
                self._probe_speed(now)

    def _probe_speed(self, now: float) -> None:
        if threading.get_ident() == self.trainer.ident:
            self.clock.probe_due = now + schedule.probe_seconds(now - self.began)
            self._speed.run()

    def cut(self, now: float, *, in_loop: bool = True) -> None:
        if self._cutting.acquire(blocking=False):
            try:
                self._cut(now, in_loop and not threads.is_guards_thread())
            finally:
                self._cutting.release()

    def _cut(self, now: float, in_loop: bool) -> None:
        if self._opened is None:
            self.began = max(self.began, now - schedule.MOST_START_UP_SECONDS)
        clock, elapsed = self.clock, now - self.began
        tally, clock.tally = clock.tally, Tally()
        clock.window_due = now + schedule.window_seconds(elapsed)
        opened, (cpu, cpu_wait) = self._opened, self.trainer.times()
        axis, self._axis = self._axis, clock.axis
        holders, probe, probes = None, None, 0
        if in_loop and self._is_trainer():
            self._sampler.note_loop(sys._getframe())
            self._probe_speed(now)
            probe, probes = self._speed.take_mean()
            if elapsed >= self._next_census:
                self._next_census = elapsed + schedule.census_seconds(elapsed)
                with Boundary("looking for growth"):
                    holders = self.census.look(elapsed, self.memory_is_rising)
        self.updates += tally.updates
        if opened and tally.updates:
            sample = Sample(
                end=elapsed,
                axis=axis,
                fine_steps=clock.take_fine_steps(),
                cpu=cpu - opened[0],
                cpu_wait=None if cpu_wait is None or opened[1] is None else cpu_wait - opened[1],
                probe=probe,
                probes=probes,
                **tally.totals(),
            )
            self.finished.append((sample, self.updates, holders))
        # The guard's own pause is kept out of the next update, and reported apart.
        self._opened = self.trainer.times()
        clock.last_tick = perf_counter()
        clock.tally.guard += clock.last_tick - now

    def _is_trainer(self) -> bool:
        """The training thread is the one that keeps doing the updates."""
        if threading.get_ident() == self.trainer.ident:
            self._cuts_from_elsewhere = 0
            return True
        self._cuts_from_elsewhere += 1
        if self._cuts_from_elsewhere > 2 or self._opened is None:
            self.trainer, self._cuts_from_elsewhere = machine.ThreadMeter(), 0
        return False

    def add_call(self, label: str, seconds: float) -> None:
        """Time in a log call. On another thread it is no direct loss to training."""
        if threading.get_ident() == self.trainer.ident:
            self.clock.tally.calls[label] += seconds

    @contextmanager
    def beat(self) -> Iterator[None]:
        clock, trainer = self.clock, self.trainer
        began, cpu = perf_counter(), trainer.cpu()
        clock.beating = clock.met_beat = True
        self._sampler.restore_interval()
        try:
            yield
        finally:
            clock.beating = False
            clock.tally.beats += 1
            clock.tally.beat_seconds += perf_counter() - began
            clock.tally.cpu_during_beats += trainer.cpu() - cpu
