"""Findings about costs that the guard measures directly: logging, collection and contention."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from ..model import OWN_THREADS, OWN_WORKERS, Cause, Finding, Note, Sample, Symptom, merge
from ..units import duration, number
from . import series, trend
from .accounting import Account, Comparison, account, summed, top
from .thresholds import LIMITS

_LEAST_BEATS = 3
_EVENT_WRITERS = ("tensorboard background", "tensorboardX background", "queue feeder")


def measured_findings(blocks: Sequence[Sample], watch_only: bool) -> Iterator[Finding | Note]:
    logging, threads = list(_logging(blocks, watch_only)), list(_user_threads(blocks))
    yield from (*logging, *threads)
    yield from _contention(blocks, bool(logging), bool(threads))
    yield from _gpu_contention(blocks)
    if cost := _Cost.of(blocks, lambda a: a.collection, LIMITS.collection_share):
        yield cost.finding(
            "other",
            "garbage collection",
            "garbage collection",
            "Each full collection visits every live object. Keep fewer small objects (use "
            "arrays), call gc.freeze() after loading, and remove any gc.collect() from the loop.",
        )


def _user_threads(blocks: Sequence[Sample]) -> Iterator[Finding]:
    """Steady work on other threads may be the program's purpose, so only a rise counts."""
    cost = _Cost.of(blocks, _lost_to_threads, LIMITS.contention_share)
    if cost and cost.is_rising:
        gains = cost.pair.gains(cost.pair.early.user_threads, cost.pair.late.user_threads)
        yield cost.finding(
            "other",
            f"another thread of this program: {top(gains)}",
            "waiting for that thread or for the GIL",
            "Move that thread's work to a process, or make it cheaper.",
        )


def _lost_to_threads(parts: Account) -> float:
    return sum(parts.user_threads.values()) + parts.cpu_wait_for_threads


class _Cost:
    """One measured part that matters, because it is large or because it rose."""

    def __init__(self, blocks: Sequence[Sample], part: Callable[[Account], float]) -> None:
        early, late = series.early_and_late(blocks)
        self.whole = merge(blocks)
        if sum(account(late).heartbeat.values()) > part(account(late)) / 2:
            # One beat in a short stretch says nothing of its cost over a whole interval.
            longer = (late, merge(blocks[len(blocks) // 2 :]))
            late = next((s for s in longer if s.beats >= _LEAST_BEATS), self.whole)
        self.pair = Comparison(early, late)
        self._blocks, self._part = blocks, part
        self._early, self._late = account(early), account(late)
        self.gain = self.pair.gain(part(self._early), part(self._late))
        self.early_share = part(self._early) / early.seconds
        self.late_share = part(self._late) / late.seconds
        self.share = part(account(self.whole)) / self.whole.seconds
        self.rose = (
            self.gain > 1.3 * (LIMITS.slowdown - 1) * early.step_seconds
            and self.pair.ratio > LIMITS.slowdown
            and self.late_share > 1.3 * self.early_share
            and self.pair.share(self.gain) > 0.25
        )

    @classmethod
    def of(
        cls,
        blocks: Sequence[Sample],
        part: Callable[[Account], float],
        limit: float,
        margin: Callable[[Sample], float] = lambda _: 0,
    ) -> _Cost | None:
        cost = cls(blocks, part)
        late = cost.late_share - margin(cost.pair.late) if cost.is_rising else 0
        return cost if max(cost.share - margin(cost.whole), late) >= limit else None

    @property
    def is_rising(self) -> bool:
        return self.rose or self._share_climbs

    @property
    def judged(self) -> Sample:
        return self.pair.late if self.is_rising else self.whole

    @functools.cached_property
    def _share_climbs(self) -> bool:
        """This shows a rise that the machine's changes of speed hide in the update times."""
        if 1 - self.early_share < LIMITS.confirmed_slowdown * (1 - self.late_share):
            return False
        shares = [self._part(account(block)) / block.seconds for block in self._blocks]
        return trend.steadiness(shares) >= LIMITS.steadiness

    def detail(self, table: Callable[[Account], Mapping[str, float]]) -> Mapping[str, float]:
        if self.rose:
            return self.pair.gains(table(self._early), table(self._late))
        return {key: t / self.judged.steps for key, t in table(account(self.judged)).items()}

    def finding(
        self, cause: Cause, culprit: str, subject: str, advice: str, *, stalls: bool = False
    ) -> Finding:
        symptom: Symptom = "slowdown" if self.is_rising else "stalls" if stalls else "overhead"
        if self.rose:
            evidence = self.pair.evidence(self.gain)
            share = evidence["explained"]
            summary = f"{self.pair.sentence()}; {subject} explains {share:.0%} of the rise."
            severity = min(self.late_share, self.gain / self.pair.late.step_seconds)
        elif self.is_rising:
            evidence = self.pair.evidence(self.gain) | {"early_share": round(self.early_share, 2)}
            summary = (
                f"At first {subject} took {self.early_share:.0%} of an update, and now it takes "
                f"{self.late_share:.0%}."
            )
            severity = max(self.share, self.late_share - self.early_share)
        else:
            update = self.whole.seconds / self.whole.updates
            evidence = {"update_ms": round(1000 * update, 3)}
            summary = (
                f"An update takes {duration(update)}, and {subject} takes {self.share:.0%} of it."
            )
            severity = self.share
        evidence["share"] = round(self.late_share if self.is_rising else self.share, 2)
        return Finding(symptom, cause, culprit, summary, advice, evidence, severity)


def _sampling_error(sample: Sample) -> float:
    """Loggers that are not timed are known from stack samples, of which a short run has few.

    The margin puts the true share surely above two thirds of the limit.
    """
    hits = sum(seconds for site, seconds in sample.sites.items() if site.kind == "logging")
    share = hits / sum(sample.sites.values()) if hits else 0
    error = math.sqrt(share * max(0.0, 1 - share) / max(1, sample.stack_samples))
    return max(0.0, 3 * error - LIMITS.logging_share / 3)


def _busiest_call(calls: Mapping[str, float]) -> str:
    """With its tag, if one tag is most of it."""
    added = {label: seconds for label, seconds in calls.items() if ".add_" in label}
    if added and top(calls).startswith(_EVENT_WRITERS):
        calls = added  # Those threads only write what these calls hand them.
    methods = summed((label.partition("(")[0], seconds) for label, seconds in calls.items())
    method = top(methods)
    label = top({k: v for k, v in calls.items() if k.partition("(")[0] == method})
    return label if calls[label] > 0.6 * methods[method] else method


def _logging(blocks: Sequence[Sample], watch_only: bool) -> Iterator[Finding]:
    cost = _Cost.of(blocks, lambda a: a.logging, LIMITS.logging_share, _sampling_error)
    if cost is None:
        return
    beats, calls = cost.detail(lambda a: a.heartbeat), cost.detail(lambda a: a.calls)
    if beats and sum(beats.values()) >= sum(calls.values()):
        part, whole = top(beats), cost.whole
        advice = "Make that part cheaper, or raise --beat-interval."
        if watch_only and part.startswith(("FileStorage", "Mongo", "captured output")):
            advice = "Run without --watch-only, or add `import sacred_guard.patch`."
        stalls = whole.beat_seconds / max(1, whole.beats) > 3 * whole.seconds / whole.updates
        yield cost.finding("logging", f"Sacred heartbeat: {part}", "logging", advice, stalls=stalls)
    elif calls:
        culprit = _busiest_call(calls)
        advice = "Make that call less often, such as every 100th update, or give it less data."
        if watch_only and "scalar" in culprit.partition("(")[0]:
            advice += " Without --watch-only the guard also makes scalars cheaper."
        stalls = cost.whole.stall_seconds > 0.7 * cost.share * cost.whole.seconds
        yield cost.finding("logging", culprit, "logging", advice, stalls=stalls)


def _contention(
    blocks: Sequence[Sample], logging_is_heavy: bool, threads_are_named: bool
) -> Iterator[Finding | Note]:
    """A busy logger wakes threads, and the wait that this brings is not a fault of its own."""
    cost = _Cost.of(
        blocks,
        lambda a: a.cpu_wait - a.cpu_wait_for_threads * threads_are_named,
        LIMITS.contention_share,
    )
    if cost is None:
        return
    sample = cost.judged
    waited, cores = account(sample).cpu_wait, number(sample.cores or 1)
    rivals = dict(sample.rivals or cost.whole.rivals)
    if (sample.job_cpu or math.inf) - (sample.cpu or 0) < waited / 2:
        rivals.pop(OWN_THREADS, None)  # They ran too little, so the scans missed the true rival.
    outsiders = {name: t for name, t in rivals.items() if name not in (OWN_THREADS, OWN_WORKERS)}
    share = max(cost.share, cost.late_share * cost.is_rising)
    if waited > 2 * (sample.cpu_wait or 0):
        if logging_is_heavy:
            return
        if sample.seconds < LIMITS.steal_spell_seconds and share < LIMITS.steal_spell_share:
            summary = f"The host took {share:.0%} of the time (steal time). Such spells often pass."
            yield Note("machine_speed", summary)
            return
        culprit = "CPU contention with other virtual machines on the host (steal time)"
        advice = "Move the job to a host with dedicated cores."
    elif (sample.throttled or 0) > waited / 2:
        culprit = f"CPU throttling by the cgroup quota of {cores} cores"
        advice = "Raise the quota, or use no more threads and workers than it has cores."
    elif sum(outsiders.values()) < sum(rivals.values()) / 2:
        if logging_is_heavy or share < LIMITS.own_contention_share:
            return
        kind = "threads" if top(rivals) == OWN_THREADS else "worker processes"
        culprit = f"CPU oversubscription: more busy {kind} than the job has cores ({cores})"
        advice = "Lower OMP_NUM_THREADS, torch.set_num_threads() or the number of workers."
    else:
        who = f" ({top(outsiders)})" if outsiders else ""
        culprit = f"CPU contention with another process{who}"
        advice = "Give each job its own cores (taskset), or run fewer jobs at once."
    yield cost.finding("other", culprit, "waiting for a CPU", advice)


def _gpu_contention(blocks: Sequence[Sample]) -> Iterator[Finding]:
    whole = merge(blocks)
    share = sum(whole.gpu_rivals.values()) / whole.seconds
    if share >= LIMITS.gpu_rival_share:
        yield Finding(
            "overhead",
            "other",
            f"GPU contention with another process ({top(whole.gpu_rivals)})",
            f"Other processes kept this job's GPU busy for {share:.0%} of the time.",
            "Give each job its own GPU (CUDA_VISIBLE_DEVICES).",
            {"share": round(share, 2)},
            min(share, 1.0),
        )
