"""Holds each record back until it is known which trial it belongs to, and then hands it over."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from .. import journal
from ..journal.writer import JournalWriter
from ..model import MemorySnapshot, Window
from ..runtime import boundary
from .heap.watch import GrowthWatch
from .trial_journal import TrialJournal

if TYPE_CHECKING:
    from .recording import Recording

_MAX_EARLIER_SNAPSHOTS = 32


class Held(NamedTuple):
    began: float
    ended: float
    record: Window | MemorySnapshot
    worker: tuple[int, int, str] | None = None  # Its number, pid and role.


class Lineage:
    """What the trials of one process have in common."""

    def __init__(self, now: Callable[[], float]) -> None:
        self.growth = GrowthWatch(clock=now)
        self.trials = 0
        self.snapshots: list[MemorySnapshot] = []
        self.last_writer: JournalWriter | None = None


class TrialRouter:
    def __init__(self, recording: Recording, lineage: Lineage) -> None:
        self.held: list[Held] = []
        #: The present trial, once it has had something to record, and its latest reading.
        self.trial: TrialJournal | None = None
        self.snapshot: MemorySnapshot | None = None
        self._recording, self._lineage = recording, lineage
        self._problems_written: set[str] = set()

    def release(self, until: float, *, final: bool = False) -> bool:
        """Hand over what had ended by then. Returns whether a new trial has begun."""
        recording, has_begun = self._recording, False
        doubt = math.inf if final else recording.trials.in_doubt_since
        while recording.new_trials:
            trial, has_begun = recording.new_trials.popleft(), True
            self._hand_over(trial.since, trial.writer_before, trial.origin_before)
            self.end_trial(trial.writer_before)
        self._hand_over(min(until, doubt), None, recording.cutter.origin)
        return has_begun

    def write(self, writer: JournalWriter) -> None:
        for place in boundary.problems.keys() - self._problems_written:
            self._problems_written.add(place)
            text, trace = boundary.problems[place], boundary.tracebacks.get(place, "")
            writer.add_line(journal.line_of("problem", text=text, traceback=trace))
        writer.flush()

    def end_trial(self, writer: JournalWriter) -> None:
        trial, self.trial, lineage = self.trial, None, self._lineage
        if trial:
            lineage.snapshots += trial.close()
            if len(lineage.snapshots) > _MAX_EARLIER_SNAPSHOTS:
                del lineage.snapshots[1:-1:2]
            lineage.last_writer, lineage.trials = writer, lineage.trials + 1
            lineage.growth.begin_trial()
        self.write(writer)
        writer.close()
        self._problems_written = set()

    def _hand_over(self, until: float, writer: JournalWriter | None, origin: float) -> None:
        """What spans the start of a trial belongs to neither that trial nor the one before."""
        ready = sorted((each for each in self.held if each.ended <= until), key=lambda e: e.ended)
        self.held = [each for each in self.held if each.ended > until]
        for began, _, record, worker in ready:
            if began < (self.trial.origin if self.trial else origin):
                continue
            trial = self.trial = self.trial or self._begin_trial(writer, origin)
            number = worker[0] if worker else 0
            if worker:
                trial.add_worker(*worker)
            if isinstance(record, MemorySnapshot):
                trial.add_snapshot(dataclasses.replace(record, trial=self._lineage.trials), number)
                self.snapshot = self.snapshot if worker else record
            else:
                trial.add_window(record, number)
                if not worker:
                    trial.state(steps_left=self._recording.steps_left)
                    self._publish(record)

    def _begin_trial(self, writer: JournalWriter | None, origin: float) -> TrialJournal:
        trial = TrialJournal(writer or self._recording.journal, origin, self._recording.clock.now())
        if self._lineage.last_writer:
            self._lineage.last_writer.note_successor()
        for snapshot in self._lineage.snapshots:
            trial.add_snapshot(snapshot)
        return trial

    def _publish(self, window: Window) -> None:
        for listener in self._recording.listeners:
            with boundary.Boundary("publishing curves"):
                listener(window, self.snapshot)
