"""Notices a process in which no Python code can run, and records that silence on its behalf."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence

import psutil

from .. import journal
from ..model import Timeline
from ..model.errors import InputError
from ..model.live import RunStatus
from ..model.recorded.silence import Silence, ThreadState
from ..stacks.loops import Place, is_in_loop
from ..system import machine
from . import policy


class HeldGilWatch:
    """Follows the monitor thread of one process, once its status is overdue.

    A thread that waits for the GIL wakes at each switch interval to ask for it. One that is
    stopped, traced, frozen with its cgroup or stuck on a disk does not wake at all.
    """

    def __init__(self, pid: int, now: float) -> None:
        self._pid = pid
        self.hear(now)

    def hear(self, now: float) -> None:
        """Note a sign that Python code runs in the process."""
        self._heard = self._read_at = now
        self._since = now  # From when the GIL is known to have been held.
        self._wakings: int | None = None
        self._held_when_recorded = 0.0

    def is_worth_recording(self, status: RunStatus, now: float) -> bool:
        if now - self._heard < policy.OVERDUE_SECONDS or now - self._read_at < 1:
            return False
        before, self._wakings = self._wakings, machine.wakings(self._pid, status.monitor_thread)
        seconds, self._read_at = now - self._read_at, now
        if before is None or (self._wakings or 0) - before < policy.MIN_GIL_REQUESTS * seconds:
            self._since, self._held_when_recorded = now, 0
        held = now - self._since
        if held - self._held_when_recorded < max(policy.RECORD_SECONDS, policy.RECORD_SHARE * held):
            return False
        self._held_when_recorded = held
        return True

    def record(self, status: RunStatus, timeline: Timeline, now: float) -> None:
        """Append the silence to each copy of the journal, which its owner cannot do now."""
        windows, held = timeline.windows, now - self._since
        trainer, places = self._trainer(status)
        loop = [Place(*each) for each in status.loop]
        silence = Silence(
            at=max(now - status.origin, held),
            seconds=now - max(self._heard, status.origin + windows[-1].end if windows else 0),
            trainer=dataclasses.replace(trainer, still_s=held, motion="holds_gil"),
            in_loop=is_in_loop(loop, places) if places else bool(loop) and status.is_updating,
            usual_s=windows[-1].seconds / windows[-1].updates if windows else 0,
            longest_s=max((window.longest for window in windows), default=0),
        )
        for path in {status.journal, *status.copies}:
            with contextlib.suppress(OSError), open(path, "ab", buffering=0) as file:
                file.write(journal.line_of("facts", silence=silence))

    def _trainer(self, status: RunStatus) -> tuple[ThreadState, Sequence[Place]]:
        """Read where the GIL is held, and the training thread's frames, if the system allows it."""
        from ..spying import spy
        from ..spying.calls import Program

        with contextlib.suppress(spy.SpyError, InputError, psutil.Error, OSError):
            threads, process = spy.snapshot(self._pid), psutil.Process(self._pid)
            stacks = [each.stacks[0] for each in threads if each.id == self._pid]
            program = Program(process.cwd(), process.create_time(), stacks)
            loop = [Place(*each) for each in status.loop]
            every = [program.places_of(each.stacks[0]) for each in threads]
            places = max(every, key=lambda each: (is_in_loop(loop, each), len(each)), default=())
            for holder in (each for each in threads if each.holds_gil):
                return program.state_of(holder.name, holder.stacks[0]), places
        return ThreadState("", 0), ()
