"""Makes a `Sample` of each window, by adding what the monitor thread has measured meanwhile."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from ..model import Sample, Site
from .gpu import GpuWatch
from .rivals import JobMeter, ProcessWatch, ThreadWatch, describe_process
from .stacks import StackReader
from .trimming import trimmed
from .windows import Window

if TYPE_CHECKING:
    from .recording import Recording

_CONTENDED_SHARE = 0.08
_PROCESS_SCAN_SHARE = 0.002
_MOST_SIGHTINGS = 100_000


class Completion:
    def __init__(self, recording: Recording, reader: StackReader) -> None:
        self._recording, self._windows = recording, recording.windows
        self._threads, self._job = ThreadWatch(reader.describe), JobMeter()
        self._gpu = GpuWatch(describe_process)
        self._processes: ProcessWatch | None = None
        #: Seconds and counts of stack samples, by the start of their update and their site.
        self._sightings: dict[tuple[float, Site], tuple[float, int]] = {}
        self._next_scan = 0.0
        self._job.read(recording.clock.now(), 0, 1, set())

    def note(self, update_began: float, site: Site, seconds: float) -> None:
        if len(self._sightings) < _MOST_SIGHTINGS:
            total, count = self._sightings.get((update_began, site), (0, 0))
            self._sightings[update_began, site] = total + seconds, count + 1

    def samples_of(self, windows: list[Window], descendants: set[int]) -> list[Sample]:
        if not windows:
            return []
        trainer, now = self._windows.trainer, self._recording.clock.now()
        seconds = sum(window.tally.seconds for window in windows)
        job = self._job.read(now, seconds, len(trainer.cores()), descendants)
        longest = max(windows, key=lambda window: window.tally.seconds)
        self._threads.count(longest.tally, {*self._recording.measured_threads, trainer.native_id})
        self._look_for_rivals(longest, now, {os.getpid(), *descendants})
        return [self._sample(window, job, window.tally.seconds / seconds) for window in windows]

    def _sample(self, window: Window, job: dict[str, float], share: float) -> Sample:
        lines = self._recording.call_lines
        calls = dict(window.tally.calls)
        fields: dict[str, Any] = {
            **vars(window.tally),
            **window.measured,
            **{name: amount * (1 if name == "cores" else share) for name, amount in job.items()},
            **self._take_sightings(window),
            "call_sites": {
                Site("logging", *line, callee=label): seconds
                for label, seconds in calls.items()
                if (line := lines.get(label))
            },
        }
        return trimmed(Sample(end=window.closed, **fields))

    def _take_sightings(self, window: Window) -> dict[str, object]:
        """Take the samples of ended updates only, so what follows the last one is never pace."""
        stalled = set(self._recording.clock.stalled.copy()) if window.tally.stalls else ()
        sites: dict[Site, float] = defaultdict(float)
        stall_sites: dict[Site, float] = defaultdict(float)
        total, sightings, self._sightings = 0, self._sightings, {}
        for (began, site), (seconds, count) in sightings.items():
            if began >= window.closed:
                self._sightings[began, site] = seconds, count
            elif began >= window.opened:
                total += count
                sites[site] += seconds
                if began in stalled:
                    stall_sites[site] += seconds
        return {"stack_samples": total, "sites": sites, "stall_sites": stall_sites}

    def _look_for_rivals(self, window: Window, now: float, own_pids: set[int]) -> None:
        if now < self._next_scan:
            return
        cpu, waited = time.thread_time(), float(window.measured["cpu_wait"] or 0)
        self._gpu.count(window.tally, own_pids)
        if waited > _CONTENDED_SHARE * window.tally.seconds:
            process = self._recording.journal.process
            is_part = process.rank is not None or bool(process.worker)
            self._processes = self._processes or ProcessWatch(is_part)
            self._processes.count(window.tally, self._windows.trainer, own_pids)
        self._next_scan = now + (time.thread_time() - cpu) / _PROCESS_SCAN_SHARE
