"""Describes a usual step in the terms that the rules for savings ask about."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

from ...model import OWN_THREADS, OWN_WORKERS, Site
from ...model.conclusions.job import JudgedProcess
from ...model.conclusions.time import Part, Stretch
from ...model.recorded.library_use import LibraryUse
from ...model.recorded.places import Activity, Framework, Mechanism
from ...model.tables import summed, top
from .. import policy
from ..activities import parts_by_activity

#: Parts of a step, each with its share of the step.
Shares = Mapping[Part, float]


class UsualStep:
    """All times are shares of a step, so that a rule's speed-up is one over the time it leaves."""

    def __init__(self, judged: JudgedProcess, stretch: Stretch, neighbours: int) -> None:
        """`neighbours` is how many processes of the job train on this machine, this one too."""
        window, timeline = stretch.window, judged.timeline
        self.window, self._is_observed = window, stretch is judged.observed
        self._windows = [w for w in judged.windows if stretch.start < w.end <= stretch.end]
        self._shares = {
            activity: {part: seconds / window.seconds for part, seconds in parts.items()}
            for activity, parts in parts_by_activity(stretch).items()
        }
        self.use = timeline.library_use or LibraryUse()
        self.uses_gpu = any(snapshot.cuda_bytes for snapshot in timeline.snapshots)
        self.torch_threads = timeline.setup.threads.get("torch", 0) if timeline.setup else 0
        #: The seconds of a step, which `attach` does not know of a job that has no log.
        self.seconds = judged.pacing.ends.late.window.step_seconds if judged.pacing else math.inf
        #: How many cores the training thread kept busy, and how many the whole job did.
        self.own_cpu = (window.cpu or 0) / window.seconds
        self.job_cpu = max(self.own_cpu, (window.job_cpu or 0) / window.seconds)
        own = (OWN_THREADS, OWN_WORKERS)
        taken = sum(t for name, t in window.rivals.items() if name not in own) / window.seconds
        self.cores = window.cores or 1
        self.free_cores = max(1.0, (self.cores - taken) / neighbours)
        frameworks = summed((site.purpose.framework, t) for site, t in window.sites.items())
        self.framework: Framework = top(frameworks) if frameworks else ""

    def in_activity(self, *activities: Activity) -> Shares:
        return {p: s for each in activities for p, s in self._shares.get(each, {}).items()}

    def in_mechanism(self, mechanism: Mechanism) -> Shares:
        return self.at_sites(lambda site: site.purpose.mechanism == mechanism)

    def at_sites(self, fits: Callable[[Site], bool]) -> Shares:
        every = self.in_activity(*self._shares)
        return {part: share for part, share in every.items() if part.site and fits(part.site)}

    def waiting_in(self, parts: Shares) -> float:
        """The time in which these parts wait and do not compute.

        Only the thread's total is measured, so the waits that are known to be elsewhere go first.
        """
        known = self.at_sites(lambda site: site.waits or site.kind in ("io", "subprocess"))
        elsewhere = sum(share for part, share in known.items() if part not in parts)
        threads = sum(self.window.user_threads.values()) + (self.window.steal or 0)
        blocked = (self.window.blocked - threads) / self.window.seconds
        return min(total(parts), max(0.0, blocked - elsewhere))

    def cold_caches_after(self, share: float, rest: float) -> float:
        """What the rest of the step loses when work of this share pushes it out of the caches."""
        return 0 if self.uses_gpu else policy.COLD_CACHE_SHARE * min(share, rest)

    def recurs(self, parts: Shares) -> bool:
        """Whether these parts come again and again, and were still coming near the end."""
        sites = {part.site for part in parts if part.site}
        if self._is_observed:
            counts = (self.use.interludes.get(site.purpose.interlude, 0) for site in sites)
            return max(counts, default=0) >= policy.MIN_CYCLES
        seen = [window for window in self._windows if not sites.isdisjoint(window.sites)]
        if len(seen) < policy.MIN_CYCLES:
            return False
        since = self._windows[-1].end - seen[-1].end
        return since < policy.RECENT_SHARE * self.window.seconds

    def surely_takes_time(self, parts: Shares) -> bool:
        """Whether the share of these parts is more than the error of the samples that gave it."""
        sampled = sum(share for part, share in parts.items() if part.site in self.window.sites)
        variance = max(0.0, sampled * (1 - sampled)) / max(1, self.window.stack_samples)
        return total(parts) >= policy.SURE_DEVIATIONS * math.sqrt(variance)


def total(parts: Shares) -> float:
    return sum(parts.values())
