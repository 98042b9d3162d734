"""One run's measurements in one process, and the thread that takes and writes them."""

from __future__ import annotations

import dataclasses
import os
import random
import threading
import time
from collections.abc import Callable, Hashable
from pathlib import Path
from time import perf_counter
from typing import Any

from .. import journal
from ..model import Reading, Sample
from ..runtime import boundary, threads
from ..runtime.boundary import Boundary
from ..runtime.settings import Settings
from . import identity, machine, schedule
from .gpu import GpuWatch
from .growth.resources import Resources
from .journal_writer import JournalWriter
from .live import LiveWarning
from .rivals import Deltas, ProcessWatch, ThreadWatch
from .stacks import LEAD_SECONDS, StackSampler
from .windows import Windows

_ROUNDS_HZ = 4
#: A program with no logger folder gets a journal once it has made updates for this long.
_WORTH_A_FOLDER_SECONDS = 2.0
_CONTENDED_SHARE = 0.08
_PROCESS_SCAN_SHARE = 0.005
_RISING_BYTES, _RISING_BLOCKS = 2e6, 20_000


class Recording:
    def __init__(self, settings: Settings, *, own_run: bool = False) -> None:
        self.settings = settings
        self._cgroup = machine.Cgroup()
        self.process = identity.identify(settings, own_run=own_run)
        self.sampler = StackSampler()
        self.windows = Windows(self.sampler)
        self.clock = self.windows.clock
        self.journal = JournalWriter(self.process)
        self.folder: Path | None = None
        #: Threads whose work is measured where it is done.
        self.measured_threads: set[Hashable] = set()
        #: Called on the monitor thread, at each round and with each window.
        self.pollers: list[Callable[[], None]] = []
        self.listeners: list[Callable[[Sample, Reading | None], None]] = []
        self._resources = Resources(self._cgroup)
        self._threads = ThreadWatch(self.sampler.describe)
        self._processes, self._gpu, self._deltas = ProcessWatch(), GpuWatch(), Deltas()
        self._live = LiveWarning(self.process)
        self._rate = schedule.SampleRate(settings.sample_hz)
        self._recent_readings: list[Reading] = []
        self._next_scan = 0.0
        self._problems_written: set[str] = set()
        self._stopped = False
        self._writing = threading.RLock()
        self._announce(Path(self.process.job_folder))
        threads.start("monitor", self._monitor)

    def place(self, folder: Path, *, own_run: bool = False) -> None:
        """Offer a home for the journal. The first one is taken, and each Sacred run's as well."""
        with self._writing:
            if self.settings.out:
                folder = Path(self.settings.out)
            if self.folder is None or own_run:
                self.folder = folder.absolute()
                self.journal.add_folder(self.folder)
                if self.process.rank is not None or self.process.worker:  # Where they all meet.
                    self.journal.add_folder(Path(self.process.job_folder))
                self._announce(self.folder)

    def note_call(self, label: str, frame: object) -> None:
        pass

    def describe(self, **facts: Any) -> None:
        self.journal.write(journal.line_of("facts", **facts))

    def _announce(self, folder: Path) -> None:
        if not self.process.worker:
            os.environ[identity.JOB_VARIABLE] = self.process.job
            os.environ[identity.FOLDER_VARIABLE] = str(folder)

    def finish(self) -> None:
        with self._writing:
            if self._stopped:
                return
            self._stopped = True
            self.sampler.restore_interval()
            with Boundary("finishing the journal"):
                self.windows.cut(min(self.clock.last_tick, perf_counter()), in_loop=False)
                self._write_windows()
                if self.settings.out and self.windows.updates and not self.process.worker:
                    self.place(Path(self.settings.out))
            self.windows.close()
            self.journal.write(journal.END)
            self.journal.close()
            if (
                not self.process.worker
                and os.environ.get(identity.JOB_VARIABLE) == self.process.job
            ):
                del os.environ[identity.JOB_VARIABLE], os.environ[identity.FOLDER_VARIABLE]

    def abandon(self) -> None:
        """In a forked child, where the recording is the parent's and its threads are gone."""
        self._stopped = True
        self.sampler.restore_interval()
        self.windows.close()
        identity.note_fork_from_a_run()

    def _monitor(self) -> None:
        self.measured_threads.add(threading.get_native_id())
        jitter = random.Random(0)  # Its own: the global generator is the experiment's.
        moment = last_round = perf_counter()
        while not self._stopped:
            hz = self._rate.hz if self.settings.sample_hz else 0
            moment += jitter.uniform(0.5, 1.5) / (hz or _ROUNDS_HZ)
            time.sleep(max(0, moment - LEAD_SECONDS - perf_counter()))
            with Boundary("sampling the stack"):
                moment = self._sample(moment, hz)
            pause = schedule.round_seconds(last_round - self.windows.began)
            if moment >= last_round + pause or not self.clock.axis:
                last_round = moment
                with self._writing, Boundary("measuring"):
                    if not self._stopped:
                        self._round()

    def _sample(self, moment: float, hz: float) -> float:
        """Returns the time up to which the run has been sampled."""
        clock = self.clock
        # A beat distorts where the GIL passes.
        if not hz or self._stopped or not clock.axis or clock.beating:
            time.sleep(max(0, moment - perf_counter()))
            return perf_counter()
        site = self.sampler.sample_at(moment, self.windows.trainer.ident)
        now = perf_counter()
        # A native call that holds the GIL makes the sample late, and is where that time went.
        late = now - moment if now - moment > LEAD_SECONDS else 0
        if site and not clock.beating:
            clock.tally.stack_samples += 1
            clock.tally.sites[site] += 1 / hz + late
            if now - clock.last_tick > clock.stall_after:
                clock.tally.stall_sites[site] += 1 / hz + late
        return moment + late

    def _round(self) -> None:
        for poll in self.pollers:
            poll()
        self.clock.elect()
        if self.windows.finished:
            self._threads.count(
                self.clock.tally, {*self.measured_threads, self.windows.trainer.native_id}
            )
        self._write_windows()

    def _write_windows(self) -> None:
        lines = []
        while self.windows.finished:
            sample, updates, holders = self.windows.finished.popleft()
            self._rate.note(sample, self.windows.census.users_data_grows)
            reading = None
            # Once the program has ended it has freed its memory, which would hide any leak.
            if (holders is not None or sample.probe is None) and not self._stopped:
                reading = self._resources.read(sample.end, updates, holders or ())
                self._judge_memory(reading)
            sample = dataclasses.replace(sample, **self._process_totals())
            self._look_for_rivals(sample)
            lines += [journal.encode(sample), journal.encode(reading) if reading else b""]
            if sample.end > _WORTH_A_FOLDER_SECONDS and self.folder is None:
                self.place(Path(self.process.job_folder))
            if not (
                self._live.warned or self.settings.quiet or self.process.worker or self._stopped
            ):
                with Boundary("judging the live run"):
                    self._live.add(sample, reading)
            for listener in self.listeners:
                with Boundary("publishing curves"):
                    listener(sample, reading)
        for place in boundary.problems.keys() - self._problems_written:
            self._problems_written.add(place)
            lines.append(journal.encode_problem(boundary.problems[place]))
        if lines:
            self.journal.write(b"".join(lines))

    def _process_totals(self) -> dict[str, Any]:
        totals = {
            "job_cpu": time.process_time() + self._resources.children_cpu,
            "steal": machine.steal_seconds(),
            "throttled": self._cgroup.throttled_seconds(),
            "io_bytes": machine.io_bytes(),
        }
        measured = {name: total for name, total in totals.items() if total is not None}
        return (
            dict.fromkeys(measured, 0)
            | self._deltas.of(measured)
            | {"cores": self._cgroup.usable_cores(len(self.windows.trainer.cores()))}
        )

    def _judge_memory(self, reading: Reading) -> None:
        self._recent_readings = [*self._recent_readings[-7:], reading]
        if len(self._recent_readings) > 2:
            first, middle = self._recent_readings[0], self._recent_readings[-3]
            grew = min(
                reading.rss_bytes - first.rss_bytes, reading.reserved_bytes - first.reserved_bytes
            )
            self.windows.memory_is_rising = (
                (grew > _RISING_BYTES and reading.rss_bytes > middle.rss_bytes)
                or (
                    reading.python_blocks - first.python_blocks > _RISING_BLOCKS
                    and reading.python_blocks > middle.python_blocks
                )
                or (reading.cuda_bytes or 0) > (first.cuda_bytes or 0) + _RISING_BYTES
            )

    def _look_for_rivals(self, sample: Sample) -> None:
        began, children = perf_counter(), self._resources.children
        if began < self._next_scan:
            return
        cpu = time.thread_time()
        self._gpu.count(self.clock.tally, {os.getpid(), *children})
        if (sample.cpu_wait or 0) > _CONTENDED_SHARE * sample.seconds:
            self._processes.count(self.clock.tally, self.windows.trainer, children)
        self._next_scan = began + (time.thread_time() - cpu) / _PROCESS_SCAN_SHARE
