"""The monitor thread: it samples the stack, and in rounds collects and writes all the rest."""

from __future__ import annotations

import dataclasses
import functools
import math
import random
import sys
import threading
from typing import TYPE_CHECKING

from ..model import Finding, MemorySnapshot
from ..runtime import lifetime, threads
from ..runtime.boundary import Boundary, warn
from ..system import machine
from . import schedule
from .sampling.rate import SamplingRate
from .sampling.sampler import StackReader, StackSampler
from .sampling.window_builder import WindowBuilder
from .trial_router import Held, Lineage, TrialRouter
from .updates.clock import Trust
from .workers.messages import Notice
from .workers.roster import Workers

if TYPE_CHECKING:
    from .recording import Recording

#: A reading waits this long for an update to follow it, which shows that training was not over.
_LONGEST_HOLD_SECONDS = 60.0
#: A run with no folder of its own gets one once it has gone on for this long.
_WORTH_A_FOLDER_SECONDS = 2.0
_SHORTEST_STOP_SECONDS = 2.0
_NOTABLE_BYTES = 20e6


_lineage = lifetime.PerProcess(Lineage)


class Monitor:
    def __init__(self, recording: Recording) -> None:
        self._recording, self._cutter, self._clock = recording, recording.cutter, recording.clock
        now = recording.clock.now
        lineage = Lineage(now) if recording.stands_apart else _lineage.get(now)
        self.growth, self._reader = lineage.growth, StackReader()
        self.sampler = StackSampler(self._reader, recording.nap)
        self.completion = WindowBuilder(recording, self._reader)
        self._attention = SamplingRate(recording.settings.sample_hz)
        self._workers = Workers()
        self._dispatch = TrialRouter(recording, lineage)
        self._stops: list[float] = []
        self._created = self._clock.now()
        self._next_round = self._next_snapshot = 0.0
        self._homeless_since = math.inf
        self._bytes_at_last_look = math.inf
        self._cutter.between_updates += [self._note_loop, self.growth.look]

    def run(self) -> None:
        self._recording.measured_threads.add(threading.get_native_id())
        jitter = random.Random(0)  # The global generator is the experiment's.
        while not self._recording.is_over:
            self.do_what_is_due()
            threads.stay_unlisted()
            with Boundary("sampling the stack"):
                self._sample(jitter.uniform(0.5, 1.5))
        with Boundary("finishing the journal"):
            self.finish()

    def do_what_is_due(self) -> None:
        now = self._clock.now()
        if now >= self._next_snapshot and not self._clock.paused:
            with Boundary("looking for growth"):
                self._take_snapshot(now)
        if now >= self._next_round or self._recording.new_trials:
            with Boundary("measuring"):
                self._round(now)

    def _note_loop(self) -> None:
        self._reader.note_loop(sys._getframe())

    def _sample(self, jitter: float) -> None:
        clock, hz, began = self._clock, self._attention.hz, self._clock.now()
        switches = machine.voluntary_switches()
        if not hz or clock.paused:
            delay = min(max(self._next_round - began, 0.01), 1)
            self._recording.nap(delay)
        else:
            delay, trainer = jitter / hz, self._cutter.trainer
            # A beat distorts where the GIL passes, and a short interval would hide its cost.
            may_hurry = not (self._recording.settings.watch_only or clock.beating)
            site, late = self.sampler.sample(
                delay, trainer.ident, may_hurry=may_hurry, native_id=trainer.native_id
            )
            if site and not clock.beating:
                update_began = min(clock.last_tick, began + delay)
                self.completion.note(update_began, site, 1 / hz + late)
        # Waiting that long for the GIL takes hundreds of switches, and being stopped takes one.
        is_late = switches is not None and clock.now() - began - delay > _SHORTEST_STOP_SECONDS
        if is_late and (machine.voluntary_switches() or 0) - (switches or 0) < 20:
            self._stops.append((began + delay + clock.now()) / 2)

    def _round(self, now: float) -> None:
        recording, elapsed = self._recording, now - self._cutter.origin
        is_running = self._cutter.updates > 0 and not self._clock.paused
        pause = schedule.round_seconds if is_running else schedule.idle_round_seconds
        self._next_round = now + pause(elapsed if is_running else now - self._created)
        for poll in recording.pollers[:]:
            poll()
        self._cutter.step_axis.poll(self._cutter.updates)
        recording.trials.observe()
        while recording.loggers:
            if (logger := recording.loggers.popleft()()) is not None:
                self.growth.include(logger)
        self._take_windows()
        if recording.has_journal or self._cutter.updates:
            with Boundary("hearing from workers"):
                self._hear_workers()
            if self._dispatch.release(max(self._clock.last_counted, now - _LONGEST_HOLD_SECONDS)):
                self._attention = SamplingRate(recording.settings.sample_hz)
                self._next_snapshot = 0
            self._find_a_home(now)
            with Boundary("judging the live run"):
                self._warn(now)
            self._dispatch.write(recording.journal)

    def finish(self) -> None:
        """A program that has ended has freed its memory, so later readings would hide a leak."""
        self._take_windows()
        has_few_updates = self._cutter.updates < 3
        until = math.inf if has_few_updates else self._clock.last_counted
        self._dispatch.release(until, final=True)
        if self._recording.leads:
            self._workers.close()
        if self._recording.has_journal or self._recording.is_block:
            self._dispatch.end_trial(self._recording.journal)

    def _take_windows(self) -> None:
        finished = self._cutter.finished
        cuts = [finished.popleft() for _ in range(len(finished))]
        windows = self.completion.windows_of(cuts, self.growth.child_pids)
        for cut, window in zip(cuts, windows):
            if not any(cut.opened < stop < cut.closed for stop in self._stops):
                self._dispatch.held.append(Held(cut.opened, cut.closed, window))
                self._attention.note(window, self.growth.users_data_grows)
                self.growth.is_slower = self._attention.is_slower
            self._stops = [stop for stop in self._stops if stop > cut.closed]

    def _take_snapshot(self, now: float) -> None:
        self._next_snapshot = now + self.growth.seconds_to_next_snapshot(now - self._cutter.origin)
        snapshot = self.growth.read(now, self._cutter.updates, self._cutter.trainer.ident)
        if not self._recording.is_over:
            self._dispatch.held.append(Held(now, now, snapshot))

    def _hear_workers(self) -> None:
        if not self._recording.leads:
            return
        recording, leader = self._recording, self._clock.leader
        notice = Notice(
            job=recording.journal.process.job,
            folder=str(recording.folder or recording.journal.process.job_folder),
            trains=bool(leader and leader[0].trust > Trust.PROGRESS_BAR),
            is_running=not self._clock.paused,
            sample_hz=self._attention.hz,
            is_slower=self._attention.is_slower,
        )
        for number, report in self._workers.exchange(notice):
            window, worker = report.window, (number, report.pid, report.role)
            self._dispatch.held.append(
                Held(window.end - window.seconds, window.end, window, worker)
            )
            if report.snapshot:
                snapshot = dataclasses.replace(
                    report.snapshot, updates=self._updates_at(window.end)
                )
                self._dispatch.held.append(Held(snapshot.at, snapshot.at, snapshot, worker))

    def _updates_at(self, moment: float) -> float:
        """A worker's reading arrives a little late."""
        usual = self._clock.usual_seconds
        since = max(0.0, self._clock.last_counted - moment) / usual if usual else 0
        return max(0.0, self._cutter.updates - since)

    def _find_a_home(self, now: float) -> None:
        if self._recording.journal.folders or not self._dispatch.trial:
            self._homeless_since = math.inf
            return
        self._homeless_since = min(self._homeless_since, now)
        if self._clock.last_tick - self._homeless_since > _WORTH_A_FOLDER_SECONDS:
            self._homeless_since = math.inf
            self._recording.fall_back()

    def _warn(self, now: float) -> None:
        record, settings = self._dispatch.trial, self._recording.settings
        if not (record and self._recording.warns):
            return
        held = _job_bytes(self._dispatch.snapshot)
        self._bytes_at_last_look = min(self._bytes_at_last_look, held or math.inf)
        has_grown = held > self._bytes_at_last_look + _NOTABLE_BYTES
        is_amiss, is_worsening = self._attention.is_amiss, self._attention.is_worsening or has_grown
        if record.live.is_due(now - record.origin, is_amiss, is_worsening):
            self._bytes_at_last_look = math.inf
            with self.growth.own_work():
                findings = record.look(now, settings.horizon)
            for finding in findings:
                if not settings.quiet:
                    warn(_warning_of(finding))
                if settings.on_finding:
                    call = functools.partial(settings.on_finding, finding)
                    threads.start("on_finding", call, runs_programs_code=True)


def _warning_of(finding: Finding) -> str:
    return f"{finding.symptom}: {finding.culprit}. {finding.summary} {finding.advice}"


def _job_bytes(snapshot: MemorySnapshot | None) -> float:
    if snapshot is None:
        return 0
    children = sum(each.rss_bytes for each in snapshot.children)
    return snapshot.rss_bytes + children + (snapshot.cuda_bytes or 0)
