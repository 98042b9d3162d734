"""Makes a `Window` of each window, by adding what the monitor thread has measured meanwhile."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from ...model import Site, Window
from ...system.gpu import GpuWatch
from ..updates.cutter import Cut
from .contention import JobMeter, ProcessWatch, ThreadWatch, describe_process
from .sampler import StackReader
from .trimming import trimmed

if TYPE_CHECKING:
    from ..recording import Recording

_CONTENDED_SHARE = 0.08
_PROCESS_SCAN_SHARE = 0.002
_MAX_SIGHTINGS = 100_000


class WindowBuilder:
    def __init__(self, recording: Recording, reader: StackReader) -> None:
        self._recording, self._cutter = recording, recording.cutter
        self._threads, self._job = ThreadWatch(reader.describe), JobMeter()
        self._gpu = GpuWatch(describe_process)
        self._processes: ProcessWatch | None = None
        #: Seconds and counts of stack samples, by the start of their update and their site.
        self._sightings: dict[tuple[float, Site], tuple[float, int]] = {}
        self._next_scan = 0.0
        self._job.read(recording.clock.now(), 0, 1, set())

    def note(self, update_began: float, site: Site, seconds: float) -> None:
        if len(self._sightings) < _MAX_SIGHTINGS:
            total, count = self._sightings.get((update_began, site), (0, 0))
            self._sightings[update_began, site] = total + seconds, count + 1

    def windows_of(self, cuts: list[Cut], descendants: set[int]) -> list[Window]:
        if not cuts:
            return []
        trainer, now = self._cutter.trainer, self._recording.clock.now()
        seconds = sum(cut.tally.seconds for cut in cuts)
        job = self._job.read(now, seconds, len(trainer.cores()), descendants)
        longest = max(cuts, key=lambda cut: cut.tally.seconds)
        self._threads.count(longest.tally, {*self._recording.measured_threads, trainer.native_id})
        self._look_for_rivals(longest, now, {os.getpid(), *descendants})
        return [self._window(cut, job, cut.tally.seconds / seconds) for cut in cuts]

    def _window(self, cut: Cut, job: dict[str, float], share: float) -> Window:
        lines = self._recording.call_lines
        calls = dict(cut.tally.calls)
        fields: dict[str, Any] = {
            **vars(cut.tally),
            **cut.measured,
            **{name: amount * (1 if name == "cores" else share) for name, amount in job.items()},
            **self._take_sightings(cut),
            "call_sites": {
                Site("logging", *line, callee=label): seconds
                for label, seconds in calls.items()
                if (line := lines.get(label))
            },
        }
        return trimmed(Window(end=cut.closed, **fields))

    def _take_sightings(self, cut: Cut) -> dict[str, object]:
        """Take the samples of ended updates only, so what follows the last one is never pace."""
        stalled = set(self._recording.clock.stalled.copy()) if cut.tally.stalls else ()
        sites: dict[Site, float] = defaultdict(float)
        stall_sites: dict[Site, float] = defaultdict(float)
        total, sightings, self._sightings = 0, self._sightings, {}
        for (began, site), (seconds, count) in sightings.items():
            if began >= cut.closed:
                self._sightings[began, site] = seconds, count
            elif began >= cut.opened:
                total += count
                sites[site] += seconds
                if began in stalled:
                    stall_sites[site] += seconds
        return {"stack_samples": total, "sites": sites, "stall_sites": stall_sites}

    def _look_for_rivals(self, cut: Cut, now: float, own_pids: set[int]) -> None:
        if now < self._next_scan:
            return
        cpu, waited = time.thread_time(), float(cut.measured["cpu_wait"] or 0)
        cut.tally.gpu_rivals.update(self._gpu.rival_seconds(own_pids))
        if waited > _CONTENDED_SHARE * cut.tally.seconds:
            process = self._recording.journal.process
            is_part = process.rank is not None or bool(process.worker)
            self._processes = self._processes or ProcessWatch(is_part)
            self._processes.count(cut.tally, self._cutter.trainer, own_pids)
        self._next_scan = now + (time.thread_time() - cpu) / _PROCESS_SCAN_SHARE
