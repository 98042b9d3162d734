"""Makes a `Window` of each cut, by adding what the monitor thread has measured meanwhile."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ...model import Site, Window
from ...model.tables import summed
from ...runtime.boundary import Boundary
from ...runtime.budget import CpuBudget
from ...stacks.reader import StackReader
from ...system.gpu import GpuWatch
from ..recording import Recording
from ..updates.cutter import Cut
from .contention import JobMeter, ProcessWatch, ThreadWatch, describe_process
from .trimming import trimmed

#: Rivals are looked for once the training thread waits for a core this share of the time.
_CONTENDED_SHARE = 0.08
_MAX_SAMPLES = 100_000


class WindowBuilder:
    def __init__(self, recording: Recording, reader: StackReader, budget: CpuBudget) -> None:
        self._budget = budget
        self._recording, self._cutter = recording, recording.cutter
        self._threads, self._job = ThreadWatch(reader.describe), JobMeter(budget)
        self._gpu = GpuWatch(describe_process)
        self._processes: ProcessWatch | None = None
        #: Seconds and counts of stack samples, by the start of their update and their site.
        self._samples: dict[tuple[float, Site], tuple[float, int]] = {}
        #: The same seconds, by the line of the thread that was waited for.
        self._awaited: dict[tuple[float, Site], float] = defaultdict(float)
        self._job.read(recording.clock.now(), 0, 1, set())

    def add_sample(
        self, update_began: float, site: Site, seconds: float, awaited: Sequence[Site] = ()
    ) -> None:
        if len(self._samples) < _MAX_SAMPLES:
            total, count = self._samples.get((update_began, site), (0, 0))
            self._samples[update_began, site] = total + seconds, count + 1
            for each in awaited:
                self._awaited[update_began, each] += seconds / len(awaited)

    def windows_of(self, cuts: list[Cut], descendants: set[int]) -> list[Window]:
        if not cuts:
            return []
        trainer, now = self._cutter.trainer, self._recording.clock.now()
        seconds = sum(cut.tally.seconds for cut in cuts)
        longest = max(cuts, key=lambda cut: cut.tally.seconds)
        own_pids = {os.getpid(), *descendants}
        job: dict[str, float] = {}
        with Boundary("measuring the job's use of the machine"):
            job = self._job.read(now, seconds, len(trainer.cores()), descendants)
        with Boundary("measuring other threads"):
            measured_elsewhere = {*self._recording.measured_threads, trainer.native_id}
            self._threads.count([cut.tally for cut in cuts], measured_elsewhere)
        with Boundary("looking for rivals for the GPU"):
            self._count_gpu_rivals(longest, own_pids)
        with Boundary("looking for rivals for the cores"):
            self._count_core_rivals(longest, own_pids)
        return [self._window(cut, job, cut.tally.seconds / seconds) for cut in cuts]

    def _window(self, cut: Cut, job: dict[str, float], share: float) -> Window:
        lines = self._recording.call_lines
        calls = dict(cut.tally.calls)
        fields: dict[str, Any] = {
            **vars(cut.tally),
            **cut.measured,
            **{name: amount * (1 if name == "cores" else share) for name, amount in job.items()},
            **self._take_samples(cut),
            "awaited_sites": self._take_awaited(cut),
            "call_sites": {
                Site("logging", *line, callee=label): seconds
                for label, seconds in calls.items()
                if (line := lines.get(label))
            },
        }
        return trimmed(Window(end=cut.closed, **fields))

    def _take_samples(self, cut: Cut) -> dict[str, object]:
        """Take the samples of ended updates only, so what follows the last one is never pace."""
        stalled = set(self._recording.clock.stalled.copy()) if cut.tally.stalls else ()
        sites: dict[Site, float] = defaultdict(float)
        stall_sites: dict[Site, float] = defaultdict(float)
        total, samples, self._samples = 0, self._samples, {}
        for (began, site), (seconds, count) in samples.items():
            if began >= cut.closed:
                self._samples[began, site] = seconds, count
            elif began >= cut.opened:
                total += count
                sites[site] += seconds
                if began in stalled:
                    stall_sites[site] += seconds
        return {"stack_samples": total, "sites": sites, "stall_sites": stall_sites}

    def _take_awaited(self, cut: Cut) -> dict[Site, float]:
        ended = [key for key in self._awaited if key[0] < cut.closed]
        taken = [(began, site, self._awaited.pop((began, site))) for began, site in ended]
        return summed((site, seconds) for began, site, seconds in taken if began >= cut.opened)

    def _count_gpu_rivals(self, cut: Cut, own_pids: set[int]) -> None:
        if self._budget.allows("asking NVML"):
            with self._budget.timing("asking NVML"):
                cut.tally.gpu_rivals.update(self._gpu.rival_seconds(own_pids))

    def _count_core_rivals(self, cut: Cut, own_pids: set[int]) -> None:
        waited = float(cut.measured["cpu_wait"] or 0)
        if waited > _CONTENDED_SHARE * cut.tally.seconds and self._budget.allows():
            process = self._recording.journal.process
            is_part = process.rank is not None or bool(process.worker)
            self._processes = self._processes or ProcessWatch(self._budget, is_part)
            self._processes.count(cut.tally, self._cutter.trainer, own_pids)
