"""Notices when memory reaches a new high, so that a burst is on record before it kills the job.

Ordinary snapshots can be minutes apart, and wait for an update to follow them. A run whose memory
is steady pays nothing here: the monitor thread learns the kernel's high-water mark anyway.
"""

from __future__ import annotations

import dataclasses
import math
import os
import time
from typing import Any

from ...model import MemorySnapshot
from ...model.recorded.endings import PeakSnapshot, RunState
from ...model.recorded.places import Frame
from ...runtime.boundary import Boundary
from ...stacks.frames import stack_of, users_place
from ...system import gpu, processes
from ..recording import Recording

#: A new high is this share above the last, and this many bytes. So a run has few of them.
_NOTABLE_SHARE, _NOTABLE_BYTES = 0.05, 32e6
_MIN_SPACING_SECONDS = 0.25
#: An update is overdue after this long, and after this many usual ones.
_OVERDUE_SECONDS, _OVERDUE_UPDATES = 1.0, 3
#: While it is, memory is read at this share of the wait so far, within these bounds in seconds.
_POLL_SHARE, _MIN_POLL_SECONDS, _MAX_POLL_SECONDS = 0.05, 0.5, 3.0
#: A rise has stopped if no new high comes in this many times the wait for the last one.
_STOPPED_AFTER = 3


class _High:
    """The level of one measure at its last notable rise."""

    def __init__(self) -> None:
        self._level: float | None = None

    def is_passed_by(self, size: float) -> bool:
        level = self._level = size if self._level is None else self._level
        if is_passed := size > level + max(_NOTABLE_BYTES, _NOTABLE_SHARE * level):
            self._level = size
        return is_passed


class EndingRecorder:
    """Writes a recording's peaks, and completes its last state. Use it on the monitor thread."""

    def __init__(self, recording: Recording, *, is_first_trial: bool) -> None:
        #: The kernel's high-water mark, as the monitor thread last learnt it.
        self.mark_bytes = 0.0
        self._recording, self._clock = recording, recording.clock
        # The mark misses the GPU, and whatever stays below a high that the start-up reached.
        self._mark, self._polled, self._job = _High(), _High(), _High()
        self._next_poll = self._last_high = -math.inf
        self._check_at = math.inf  # When to record that the rise has stopped.
        self._is_wanted = False
        self._unwritten: MemorySnapshot | None = None  # The latest snapshot, if it was no peak.
        self._earlier_peak = 0.0
        if not is_first_trial or recording.is_block:
            self.begin_trial()

    def begin_trial(self) -> None:
        """Leave the process's peak so far to the runs before this one."""
        self._earlier_peak = processes.peak_bytes(os.getpid()) or 0

    def is_overdue(self, now: float) -> bool:
        waited = now - self._clock.last_tick
        return waited > max(_OVERDUE_SECONDS, _OVERDUE_UPDATES * self._clock.usual_seconds)

    def wants_snapshot(self, now: float) -> bool:
        """Whether memory has reached a new high, or has stopped rising after one."""
        if self._clock.paused or now < self._last_high + _MIN_SPACING_SECONDS:
            return False
        has_risen = bool(self.mark_bytes) and self._mark.is_passed_by(self.mark_bytes)
        if self.is_overdue(now) and now >= self._next_poll:
            with Boundary("reading memory between two updates"):
                has_risen |= self._polled.is_passed_by(self._poll(now))
        self._is_wanted = has_risen or now >= self._check_at
        if has_risen:
            self._note_high(now)
        elif self._is_wanted:
            self._check_at = math.inf
        return self._is_wanted

    def note(self, snapshot: MemorySnapshot) -> MemorySnapshot:
        """Take in every snapshot, write it at once if it is a peak, and give it with its step."""
        snapshot = dataclasses.replace(snapshot, step=self._recording.cutter.step_axis.users_step())
        self._polled.is_passed_by(snapshot.rss_bytes + (snapshot.cuda_bytes or 0))
        if is_high := self._job.is_passed_by(snapshot.job_bytes):  # Only this shows the workers.
            self._note_high(snapshot.at)
        is_peak, self._is_wanted = is_high or self._is_wanted, False
        self._unwritten = None if is_peak else snapshot
        if is_peak:
            self._write(snapshot, users_place(stack_of(self._recording.cutter.trainer.ident)))
        return snapshot

    def last_state(self) -> RunState | None:
        """The state for the end of the journal."""
        recording = self._recording
        if recording.state is None:
            return None
        if recording.state.kind == "out_of_memory" and self._unwritten:
            self._write(self._unwritten, None)  # No update followed it, so it would be dropped.
        step = recording.cutter.step_axis.users_step()
        return dataclasses.replace(
            recording.state, ended=time.time(), step=step, peak_bytes=self._own_peak()
        )

    def _poll(self, now: float) -> float:
        wait = _POLL_SHARE * (now - self._clock.last_tick)
        self._next_poll = now + min(max(wait, _MIN_POLL_SECONDS), _MAX_POLL_SECONDS)
        status = processes.status_of(os.getpid())
        return (status.rss_bytes if status else 0) + (gpu.cuda_memory()[0] or 0)

    def _note_high(self, now: float) -> None:
        if now > self._last_high:
            waited = now - self._last_high if self._check_at < math.inf else 0
            self._check_at = now + _STOPPED_AFTER * max(waited, _OVERDUE_SECONDS)
            self._last_high = now

    def _own_peak(self) -> float | None:
        """The process's peak, unless an earlier run in the same process may have reached it."""
        peak = processes.peak_bytes(os.getpid())
        return peak if peak and peak > self._earlier_peak else None

    def _write(self, snapshot: MemorySnapshot, place: Frame | None) -> None:
        recording = self._recording
        fields: dict[str, Any] = vars(snapshot) | {"at": snapshot.at - recording.cutter.origin}
        if recording.has_journal and fields["at"] >= 0:
            recording.journal.add(PeakSnapshot(**fields, place=place, peak_bytes=self._own_peak()))
            recording.journal.flush()
