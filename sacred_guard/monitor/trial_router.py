"""Holds each record back until it is known which trial it belongs to, and then hands it over."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

from .. import journal
from ..journal.writer import JournalWriter
from ..model import MemorySnapshot, Window
from ..model.recorded.endings import RunState
from ..runtime import boundary
from .heap.watch import GrowthWatch
from .recording import Recording
from .trial_journal import TrialJournal
from .workers.roster import WorkerId

_MAX_EARLIER_SNAPSHOTS = 32


class HeldRecord(NamedTuple):
    began: float
    ended: float
    record: Window | MemorySnapshot
    worker: WorkerId | None = None


class ProcessHistory:
    """What the trials of one process have in common."""

    def __init__(self, now: Callable[[], float]) -> None:
        self.growth = GrowthWatch(clock=now)
        self.trials = 0
        self.snapshots: list[MemorySnapshot] = []
        self.last_writer: JournalWriter | None = None


class TrialRouter:
    def __init__(self, recording: Recording, history: ProcessHistory) -> None:
        self.held: list[HeldRecord] = []
        #: The present trial, once it has had something to record, and its latest snapshot.
        self.trial: TrialJournal | None = None
        self.snapshot: MemorySnapshot | None = None
        self._recording, self._history = recording, history
        self._problems_written: set[str] = set()

    def release(self, until: float, *, final: bool = False) -> bool:
        """Hand over what had ended by then. Returns whether a new trial has begun."""
        recording, has_begun = self._recording, False
        undecided = math.inf if final else recording.trials.undecided_since
        while recording.new_trials:
            trial, has_begun = recording.new_trials.popleft(), True
            self._hand_over(trial.since, trial.writer_before, trial.origin_before)
            self.end_trial(trial.writer_before, RunState("finished"))
        self._hand_over(min(until, undecided), None, recording.cutter.origin)
        return has_begun

    def write(self, writer: JournalWriter) -> None:
        """Add the guard's new problems to the journal, and flush it."""
        for place in boundary.problems.keys() - self._problems_written:
            self._problems_written.add(place)
            text, trace = boundary.problems[place], boundary.tracebacks.get(place, "")
            writer.add_line(journal.line_of("problem", text=text, traceback=trace))
        for probe in boundary.skipped - self._problems_written:
            self._problems_written.add(probe)
            writer.add_line(journal.line_of("skipped", probe=probe))
        writer.flush()

    def end_trial(self, writer: JournalWriter, state: RunState | None) -> None:
        trial, self.trial, history = self.trial, None, self._history
        if state:
            writer.add(state)
        if trial:
            history.snapshots += trial.close()
            if len(history.snapshots) > _MAX_EARLIER_SNAPSHOTS:
                del history.snapshots[1:-1:2]
            history.last_writer, history.trials = writer, history.trials + 1
            history.growth.begin_trial()
        self.write(writer)
        writer.close()
        self._problems_written = set()

    def _hand_over(self, until: float, writer: JournalWriter | None, origin: float) -> None:
        """Give the trial what had ended by then. What spans its start belongs to no trial."""
        ready = sorted((each for each in self.held if each.ended <= until), key=lambda e: e.ended)
        self.held = [each for each in self.held if each.ended > until]
        for began, _, record, worker in ready:
            if began < (self.trial.origin if self.trial else origin):
                continue
            trial = self.trial = self.trial or self._begin_trial(writer, origin)
            number = worker.number if worker else 0
            if worker:
                trial.add_worker(*worker)
            if isinstance(record, MemorySnapshot):
                trial.add_snapshot(dataclasses.replace(record, trial=self._history.trials), number)
                self.snapshot = self.snapshot if worker else record
            else:
                trial.add_window(record, number)
                if not worker:
                    trial.state(steps_left=self._recording.steps_left)
                    self._publish(record, trial)

    def _begin_trial(self, writer: JournalWriter | None, origin: float) -> TrialJournal:
        trial = TrialJournal(writer or self._recording.journal, origin, self._recording.clock.now())
        if self._history.last_writer:
            self._history.last_writer.note_successor()
        for snapshot in self._history.snapshots:
            trial.add_snapshot(snapshot)
        return trial

    def _publish(self, window: Window, trial: TrialJournal) -> None:
        for listener in self._recording.listeners:
            with boundary.Boundary("publishing curves"):
                listener(window, self.snapshot, trial.writer.folders)
