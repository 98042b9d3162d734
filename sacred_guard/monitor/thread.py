"""The monitor thread: it samples the stack, and in rounds collects and writes all the rest."""

from __future__ import annotations

import dataclasses
import math
import random
import sys
import threading
import time

from ..runtime import lifetime, threads
from ..runtime.boundary import Boundary
from ..stacks.reader import StackReader
from ..system import files, machine
from . import schedule
from .ending.peaks import EndingRecorder
from .library_use import LibraryWatch, with_loader_state
from .recording import Recording
from .reporter_link import ReporterLink
from .sampling.awaited import AwaitedThreads
from .sampling.rate import SamplingRate
from .sampling.sampler import StackSampler
from .sampling.window_builder import WindowBuilder
from .setup.recorder import SetupRecorder
from .silence.watch import SilenceWatch
from .trial_router import HeldRecord, ProcessHistory, TrialRouter
from .updates.clock import Trust
from .workers.messages import Notice
from .workers.roster import WorkerRoster

#: A snapshot waits this long for an update to follow it, which shows that training was not over.
_MAX_HOLD_SECONDS = 60.0
#: A run with no folder of its own gets one once it has gone on for this long.
_WORTH_A_FOLDER_SECONDS = 2.0
#: A thread that wakes this late after so few context switches was stopped, with its process.
#: Waiting for the GIL takes 200 switches a second.
_MIN_STOP_SECONDS, _MAX_SWITCHES_A_SECOND_IN_A_STOP = 2.0, 50

_history = lifetime.PerProcess(ProcessHistory)


def run_monitor(recording: Recording) -> None:
    """Measure until the recording ends. This is the whole work of its thread."""
    files.keep_open_for(recording)
    with threads.Task():
        monitor = Monitor(recording)
    recording.measured_threads.add(threading.get_native_id())
    jitter = random.Random(0)  # The global generator is the experiment's.
    while not recording.is_over:
        with threads.Task():
            monitor.do_what_is_due()
        with Boundary("sampling the stack"):
            monitor.sleep_and_sample(0.5 + jitter.random())
    with threads.Task(), Boundary("finishing the journal"):
        monitor.finish()


class Monitor:
    """Measures one recording. Each probe has its own boundary, so none takes another with it."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._cutter, self._clock = recording, recording.cutter, recording.clock
        now = recording.clock.now
        history = ProcessHistory(now) if recording.stands_apart else _history.get(now)
        self.growth, self._budget = history.growth, history.growth.budget
        self._reader = StackReader()
        self._sampler = StackSampler(self._reader, recording.nap, lambda: self._clock.beating)
        self._awaited = AwaitedThreads(self._reader, self._budget)
        self.builder = WindowBuilder(recording, self._reader, self._budget)
        self._rate = SamplingRate(recording.settings.sample_hz)
        self._workers = WorkerRoster()
        self._router = TrialRouter(recording, history)
        self._silence = SilenceWatch(recording)
        self._reporter = ReporterLink(recording, self._budget, self._silence)
        self._ending = EndingRecorder(recording, is_first_trial=not history.trials)
        self._setup = SetupRecorder()
        self._libraries = LibraryWatch(self._budget)
        self._stops: list[float] = []  # Moments at which the whole process was stopped.
        self._created = self._clock.now()
        self._next_round = self._next_snapshot = 0.0
        self._homeless_since = math.inf
        self._cpu_charged = time.thread_time()
        self._cutter.loop_readers.append(lambda: self._reader.note_loop(sys._getframe()))
        self._cutter.between_updates += [
            self._look_for_growth,
            self._setup.count_threads,
            self._libraries.look,
            self._reporter.start_reporter_if_needed,
        ]

    def do_what_is_due(self) -> None:
        now = self._clock.now()
        if now >= self._next_snapshot and not self._clock.paused:
            with Boundary("looking for growth"):
                self._take_snapshot(now)
        elif self._ending.wants_snapshot(now):
            with Boundary("recording a peak of memory"):
                self._take_peak(now)
        with Boundary("looking into a silence"):
            if self._silence.look_if_due(now):
                self._next_round = now
        if now >= self._next_round or self._recording.new_trials:
            with Boundary("measuring"):
                self._round(now)

    def sleep_and_sample(self, jitter: float) -> None:
        """Sleep until the next stack sample and take it, or with none to take until the round."""
        clock, hz, began = self._clock, self._sample_hz, self._clock.now()
        switches, self._ending.mark_bytes = machine.switches_and_peak()
        if not hz or clock.paused:
            delay = min(max(self._next_round - began, 0.01), 1)
            self._recording.nap(delay)
        else:
            delay, trainer = jitter / hz, self._cutter.trainer
            site, late = self._sampler.sample(delay, trainer.ident, native_id=trainer.native_id)
            if site and not clock.beating:
                update_began = min(clock.last_tick, began + delay)
                awaited = self._awaited.sites(site, trainer.ident)
                site = with_loader_state(site)
                self.builder.add_sample(update_began, site, 1 / hz + late, awaited)
        overslept = clock.now() - began - delay
        if switches is not None and overslept > _MIN_STOP_SECONDS:
            switches_since = (machine.voluntary_switches() or 0) - switches
            if switches_since < _MAX_SWITCHES_A_SECOND_IN_A_STOP * overslept:
                self._stops.append(began + delay + overslept / 2)

    def finish(self) -> None:
        """Write the remaining records, and drop snapshots taken after the last update.

        A program frees its memory as it ends, so those snapshots would hide a leak.
        """
        files.release(self._recording)
        self._take_windows()
        has_few_updates = self._cutter.updates < 3
        until = math.inf if has_few_updates else self._clock.last_counted
        self._router.release(until, final=True)
        if self._recording.hears_workers:
            self._workers.close()
        if self._recording.has_journal:
            state = self._ending.last_state()
            self._router.end_trial(self._recording.journal, state)
        self._reporter.close()

    @property
    def _sample_hz(self) -> float:
        hz, quiet_hz = self._rate.hz, self._rate.quiet_hz
        return hz if hz <= quiet_hz or self._budget.allows() else quiet_hz

    def _round(self, now: float) -> None:
        recording = self._recording
        if self._cutter.updates > 0 and not self._clock.paused:
            is_calm = self._rate.is_calm and self.growth.is_calm and not self.growth.child_pids
            self._next_round = now + schedule.round_seconds(now - self._cutter.origin, is_calm)
        else:
            self._next_round = now + schedule.idle_round_seconds(now - self._created)
        if not self._clock.paused and self._ending.is_overdue(now):
            self._rate.note_overdue(now - self._clock.last_tick)
        for poll in recording.pollers[:]:
            with Boundary("asking a library for its progress"):
                poll()
        self._cutter.step_axis.poll(self._cutter.updates)
        recording.trials.observe()
        while recording.loggers:
            if (logger := recording.loggers.popleft()()) is not None:
                self.growth.include(logger)
        self._take_windows()
        if recording.has_journal or self._cutter.updates:
            self._write_records(now)

    def _write_records(self, now: float) -> None:
        recording, trial = self._recording, self._router.trial
        if self._cutter.updates and not (trial and trial.has_windows):
            with Boundary("looking for the process's rank"):
                recording.update_rank()
        if recording.hears_workers:
            with Boundary("hearing from workers"):
                self._hear_workers()
        if self._router.release(max(self._clock.last_counted, now - _MAX_HOLD_SECONDS)):
            self._rate = SamplingRate(recording.settings.sample_hz)
            self._next_snapshot = 0
            self._ending.begin_trial()
        self._fall_back_if_homeless(now)
        if self._router.trial:
            with Boundary("recording the set-up"):
                self._setup.record(self._router.trial, self._reporter.pipe)
                self._router.trial.state(library_use=self._libraries.use)
        self._router.write(recording.journal)
        if self._clock.leader or self._silence.still_records:
            with Boundary("talking to the reporter"):
                self._reporter.exchange(now, self._rate, self._router.snapshot)
                # No update will start it if this thread counts them, or if they have stopped.
                if self._clock.leading_trust is Trust.INFO_LIST or self._silence.needs_reporter:
                    self._reporter.start_reporter_if_needed()

    def _take_windows(self) -> None:
        cpu_before, self._cpu_charged = self._cpu_charged, time.thread_time()
        self._budget.charge("trainer", self._cpu_charged - cpu_before)
        finished = self._cutter.finished
        cuts = [finished.popleft() for _ in range(len(finished))]
        windows = self.builder.windows_of(cuts, self.growth.child_pids)
        for cut, window in zip(cuts, windows):
            if not any(cut.opened < stop < cut.closed for stop in self._stops):
                self._router.held.append(HeldRecord(cut.opened, cut.closed, window))
                self._rate.note(window, self.growth.users_data_grows)
                self.growth.is_slower = self._rate.is_slower
            self._stops = [stop for stop in self._stops if stop > cut.closed]

    def _look_for_growth(self) -> None:
        if self.growth.look():
            self._cutter.end_window_soon()

    def _take_snapshot(self, now: float) -> None:
        self._next_snapshot = now + self.growth.seconds_to_next_snapshot(now - self._cutter.origin)
        snapshot = self.growth.read(now, self._cutter.updates, self._cutter.trainer.ident)
        if not self._recording.is_over:
            self._router.held.append(HeldRecord(now, now, self._ending.note(snapshot)))

    def _take_peak(self, now: float) -> None:
        """Take a snapshot out of turn. One between two updates is kept out of the run's curves."""
        if self._ending.is_overdue(now):
            self._ending.note(
                self.growth.read(now, self._cutter.updates, self._cutter.trainer.ident)
            )
        else:
            self._take_snapshot(now)

    def _hear_workers(self) -> None:
        recording = self._recording
        notice = Notice(
            job=recording.journal.process.job,
            folder=str(recording.folder or recording.journal.process.job_folder),
            trains=self._clock.leading_trust > Trust.PROGRESS_BAR,
            is_running=not self._clock.paused,
            sample_hz=self._sample_hz,
            is_slower=self._rate.is_slower,
            may_spend=self._budget.allows(),
        )
        for worker, report in self._workers.exchange(notice):
            self._budget.charge("workers", report.guard_cpu)
            if worker is None:
                continue
            window, held = report.window, self._router.held
            held.append(HeldRecord(window.end - window.seconds, window.end, window, worker))
            if report.snapshot:
                updates = self._updates_at(window.end)
                snapshot = dataclasses.replace(report.snapshot, updates=updates)
                held.append(HeldRecord(snapshot.at, snapshot.at, snapshot, worker))

    def _updates_at(self, moment: float) -> float:
        """Estimate the count of updates a moment ago, for a worker's snapshot that came late."""
        usual = self._clock.usual_seconds
        since = max(0.0, self._clock.last_counted - moment) / usual if usual else 0
        return max(0.0, self._cutter.updates - since)

    def _fall_back_if_homeless(self, now: float) -> None:
        if self._recording.journal.folders or not self._router.trial:
            self._homeless_since = math.inf
            return
        self._homeless_since = min(self._homeless_since, now)
        if self._clock.last_tick - self._homeless_since > _WORTH_A_FOLDER_SECONDS:
            self._homeless_since = math.inf
            self._recording.fall_back()
