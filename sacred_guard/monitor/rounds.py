"""The monitor thread: it samples the stack, and in rounds collects and writes all the rest."""

from __future__ import annotations

import dataclasses
import functools
import math
import random
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ..model import Finding, Reading, Sample
from ..runtime import lifetime, threads
from ..runtime.boundary import Boundary, warn
from . import machine, schedule
from .clock import Trust
from .completion import Completion
from .growth.watch import GrowthWatch
from .journal_writer import JournalWriter
from .messages import Notice
from .run_record import RunRecord, add_problems
from .stacks import StackReader, StackSampler
from .workers import Workers

if TYPE_CHECKING:
    from .recording import Recording

#: A reading waits this long for an update to follow it, which shows that training was not over.
_LONGEST_HOLD_SECONDS = 60.0
#: A run with no folder of its own gets one once it has gone on for this long.
_WORTH_A_FOLDER_SECONDS = 2.0
_SHORTEST_STOP_SECONDS = 2.0
_MOST_EARLIER_READINGS = 32
_NOTABLE_BYTES = 20e6


class _Held(NamedTuple):
    """A record that waits until it is known which trial it belongs to."""

    began: float
    ended: float
    record: Sample | Reading
    worker: tuple[int, int, str] | None = None  # Its number, pid and role.


class _Lineage:
    """What the trials of one process have in common."""

    def __init__(self, now: Callable[[], float]) -> None:
        self.growth = GrowthWatch(clock=now)
        self.trials = 0
        self.readings: list[Reading] = []
        self.last_writer: JournalWriter | None = None


_lineage = lifetime.PerProcess(_Lineage)


class Monitor:
    def __init__(self, recording: Recording) -> None:
        self._recording, self._windows, self._clock = recording, recording.windows, recording.clock
        now = recording.clock.now
        self._lineage = _Lineage(now) if recording.stands_apart else _lineage.get(now)
        self.growth, self._reader = self._lineage.growth, StackReader()
        self.sampler = StackSampler(self._reader, recording.nap)
        self.completion = Completion(recording, self._reader)
        self._attention = schedule.Attention(recording.settings.sample_hz)
        self._workers = Workers()
        self._record: RunRecord | None = None
        self._held: list[_Held] = []
        self._stops: list[float] = []
        self._problems_written: set[str] = set()
        self._created = self._clock.now()
        self._next_round = self._next_reading = 0.0
        self._homeless_since = math.inf
        self._reading: Reading | None = None
        self._bytes_at_last_look = math.inf
        self._windows.between_updates += [self._note_loop, self.growth.look]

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
        if now >= self._next_reading and not self._clock.paused:
            with Boundary("looking for growth"):
                self._take_reading(now)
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
            delay, trainer = jitter / hz, self._windows.trainer.ident
            # A beat distorts where the GIL passes, and a short interval would hide its cost.
            may_hurry = not (self._recording.settings.watch_only or clock.beating)
            site, late = self.sampler.sample(delay, trainer, may_hurry=may_hurry)
            if site and not clock.beating:
                update_began = min(clock.last_tick, began + delay)
                self.completion.note(update_began, site, 1 / hz + late)
        # Waiting that long for the GIL takes hundreds of switches, and being stopped takes one.
        is_late = switches is not None and clock.now() - began - delay > _SHORTEST_STOP_SECONDS
        if is_late and (machine.voluntary_switches() or 0) - (switches or 0) < 20:
            self._stops.append((began + delay + clock.now()) / 2)

    def _round(self, now: float) -> None:
        recording, elapsed = self._recording, now - self._windows.origin
        is_running = self._windows.updates > 0 and not self._clock.paused
        pause = schedule.round_seconds if is_running else schedule.idle_round_seconds
        self._next_round = now + pause(elapsed if is_running else now - self._created)
        for poll in recording.pollers[:]:
            poll()
        self._windows.election.poll(self._windows.updates)
        recording.trials.observe()
        while recording.loggers:
            self.growth.include(recording.loggers.popleft())
        self._take_windows()
        if recording.has_journal or self._windows.updates:
            with Boundary("hearing from workers"):
                self._hear_workers()
            self._release(until=max(self._clock.last_counted, now - _LONGEST_HOLD_SECONDS))
            self._find_a_home(now)
            with Boundary("judging the live run"):
                self._warn(now)
            self._write(recording.journal)

    def finish(self) -> None:
        """A program that has ended has freed its memory, so later readings would hide a leak."""
        self._take_windows()
        has_few_updates = self._windows.updates < 3
        self._release(until=math.inf if has_few_updates else self._clock.last_counted, final=True)
        if self._recording.leads:
            self._workers.close()
        if self._recording.has_journal or self._recording.is_block:
            self._end_record(self._recording.journal)

    def _take_windows(self) -> None:
        finished = self._windows.finished
        windows = [finished.popleft() for _ in range(len(finished))]
        samples = self.completion.samples_of(windows, self.growth.child_pids)
        for window, sample in zip(windows, samples):
            if not any(window.opened < stop < window.closed for stop in self._stops):
                self._held.append(_Held(window.opened, window.closed, sample))
                self._attention.note(sample, self.growth.users_data_grows)
                self.growth.is_slower = self._attention.is_slower
            self._stops = [stop for stop in self._stops if stop > window.closed]

    def _take_reading(self, now: float) -> None:
        self._next_reading = now + self.growth.seconds_to_next_reading(now - self._windows.origin)
        reading = self.growth.read(now, self._windows.updates, self._windows.trainer.ident)
        if not self._recording.is_over:
            self._held.append(_Held(now, now, reading))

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
        self._workers.post(notice)
        for number, report in self._workers.reports():
            sample, worker = report.sample, (number, report.pid, report.role)
            self._held.append(_Held(sample.end - sample.seconds, sample.end, sample, worker))
            if report.reading:
                reading = dataclasses.replace(report.reading, updates=self._updates_at(sample.end))
                self._held.append(_Held(reading.at, reading.at, reading, worker))

    def _updates_at(self, moment: float) -> float:
        """A worker's reading arrives a little late."""
        usual = self._clock.usual_seconds
        since = max(0.0, self._clock.last_counted - moment) / usual if usual else 0
        return max(0.0, self._windows.updates - since)

    def _release(self, until: float, *, final: bool = False) -> None:
        """Hand each record to its trial. What spans the start of a trial belongs to neither."""
        doubt = math.inf if final else self._recording.trials.in_doubt_since
        while self._recording.new_trials:
            trial = self._recording.new_trials.popleft()
            self._hand_over(trial.since, trial.writer_before, trial.origin_before)
            self._end_record(trial.writer_before)
            self._attention = schedule.Attention(self._recording.settings.sample_hz)
            self._next_reading = 0
        if not self._recording.new_trials:
            self._hand_over(min(until, doubt), None, self._windows.origin)

    def _hand_over(self, until: float, writer: JournalWriter | None, origin: float) -> None:
        ready = sorted((each for each in self._held if each.ended <= until), key=lambda e: e.ended)
        self._held = [each for each in self._held if each.ended > until]
        for began, _, content, worker in ready:
            if began < (self._record.origin if self._record else origin):
                continue
            record = self._record = self._record or self._begin_record(writer, origin)
            number = worker[0] if worker else 0
            if worker:
                record.add_worker(*worker)
            if isinstance(content, Reading):
                record.add_reading(dataclasses.replace(content, trial=self._lineage.trials), number)
                self._reading = self._reading if worker else content
            else:
                record.add_sample(content, number)
                if not worker:
                    record.state(steps_left=self._recording.steps_left)
                    self._publish(content)

    def _publish(self, sample: Sample) -> None:
        for listener in self._recording.listeners:
            with Boundary("publishing curves"):
                listener(sample, self._reading)

    def _begin_record(self, writer: JournalWriter | None, origin: float) -> RunRecord:
        record = RunRecord(writer or self._recording.journal, origin, self._clock.now())
        if self._lineage.last_writer:
            self._lineage.last_writer.note_successor()
        for reading in self._lineage.readings:
            record.add_reading(reading)
        return record

    def _end_record(self, writer: JournalWriter) -> None:
        record, self._record, lineage = self._record, None, self._lineage
        if record:
            lineage.readings += record.close()
            if len(lineage.readings) > _MOST_EARLIER_READINGS:
                del lineage.readings[1:-1:2]
            lineage.last_writer, lineage.trials = writer, lineage.trials + 1
            self.growth.begin_trial()
        add_problems(writer, self._problems_written)
        writer.close()
        self._problems_written, self._homeless_since = set(), math.inf

    def _write(self, writer: JournalWriter) -> None:
        add_problems(writer, self._problems_written)
        writer.flush()

    def _find_a_home(self, now: float) -> None:
        if self._recording.journal.folders or not self._record:
            self._homeless_since = math.inf
            return
        self._homeless_since = min(self._homeless_since, now)
        if self._clock.last_tick - self._homeless_since > _WORTH_A_FOLDER_SECONDS:
            self._homeless_since = math.inf
            self._recording.fall_back()

    def _warn(self, now: float) -> None:
        record, settings = self._record, self._recording.settings
        if not (record and self._recording.warns):
            return
        held = _job_bytes(self._reading)
        self._bytes_at_last_look = min(self._bytes_at_last_look, held or math.inf)
        is_amiss = self._attention.is_amiss or held > self._bytes_at_last_look + _NOTABLE_BYTES
        if record.live.is_due(now - record.origin, is_amiss):
            self._bytes_at_last_look = math.inf
            for finding in record.look(now, settings.horizon):
                if not settings.quiet:
                    warn(_warning_of(finding))
                if settings.on_finding:
                    threads.start("on_finding", functools.partial(settings.on_finding, finding))


def _warning_of(finding: Finding) -> str:
    return f"{finding.symptom}: {finding.culprit}. {finding.summary} {finding.advice}"


def _job_bytes(reading: Reading | None) -> float:
    if reading is None:
        return 0
    children = sum(each.rss_bytes for each in reading.children)
    return reading.rss_bytes + children + (reading.cuda_bytes or 0)
