"""The ratio of two runs' speeds on an equal machine, and how far it can be trusted."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...model import OWN_THREADS, OWN_WORKERS, Window
from ...model.changes import MachineChange, SpeedChange
from ...model.conclusions.time import Estimate, Stretch
from .. import policy
from ..fit import Array, student
from ..time.accounting import fills_its_cores
from ..time.series import calm_paces, filled, stalls_due
from .steps import ComparedRun


class _Measured(NamedTuple):
    """One run's pace. Times are seconds a step."""

    waited: float  # For a core that something outside the job had.
    net: float  # Without that wait.
    computing: float  # The share of that in which some thread of the job computes.
    probe: float | None
    variance: float  # Of the logarithm of `net`.
    freedom: int
    idle: float  # The time in which the training thread may have had nothing to do.
    delayed: float  # What else rivals may have cost: through other threads, workers or the GPU.
    uses_gpu: bool

    @property
    def wait_share(self) -> float:
        return self.waited / (self.waited + self.net)


def speed_change(
    before: ComparedRun, after: ComparedRun, tolerance: float
) -> tuple[SpeedChange, tuple[float, float]]:
    """Compare the speeds. Also give each run's seconds a step on the first one's idle machine."""
    old, new = _measure(before), _measure(after)
    slowness = new.probe / old.probe if old.probe and new.probe else None
    if _python_of(before) != _python_of(after):
        slowness = None  # The fixed task is Python, so it does not time the same work.

    computing = min(old.computing, new.computing)
    effect = _machine_effect(old, new, slowness)
    ratio = math.log(old.net / new.net) + computing * effect.value

    unknown = policy.UNPROBED_MARGIN if slowness is None else policy.RERUN_MARGIN
    chance, doubts = math.hypot(_noise(old, new), computing * unknown), _doubts(old, new)
    least, most = (
        ratio
        + side
        * (computing * effect.margin + math.hypot(chance, *(max(0, side * d) for d in doubts)))
        for side in (-1, 1)
    )
    seconds = before.whole.window.step_seconds, after.whole.window.step_seconds
    measured, machine = math.log(seconds[0] / seconds[1]), None
    if before.whole.window.cpu is not None and after.whole.window.cpu is not None:
        allowed = math.log1p(tolerance)
        is_the_difference = (
            abs(measured) > max(allowed, _noise(old, new))
            and max(least, -most) <= allowed
            and (measured - ratio) / measured > policy.MAJORITY
        )
        machine = MachineChange(old.wait_share, new.wait_share, slowness, is_the_difference)
    speed = SpeedChange(*seconds, math.exp(ratio), math.exp(least), math.exp(most), machine)
    return speed, (old.net, old.net / speed.speed_up)


def _doubts(old: _Measured, new: _Measured) -> list[float]:
    """How far the logarithm of the speed-up may lie from its estimate, each in one direction.

    A wait for a core cost nothing if the thread would have been idle in any case, so too much may
    have been taken out. Delays elsewhere in the job were not taken out, and may have cost time.
    """
    idle = max(old.idle, new.idle)
    hidden = min(max(old.waited - new.waited, -idle), idle)
    return [seconds / max(old.net, new.net) for seconds in (hidden, new.delayed - old.delayed)]


def _machine_effect(old: _Measured, new: _Measured, slowness: float | None) -> Estimate:
    """The logarithm of the factor by which the machine slowed the second run's computing.

    Work slows by some power of the probe's slowing. It also finds the caches cold after each wait
    for a core, which the small probe does not. Only the range of each effect is known.
    """
    least_power = 0 if old.uses_gpu or new.uses_gpu else policy.MIN_MACHINE_POWER
    half_probe = math.log(slowness or 1) / 2
    half_caches = policy.MAX_CACHE_COST * (new.wait_share - old.wait_share) / 2
    return Estimate(
        half_probe * (1 + least_power) + half_caches,
        abs(half_probe * (1 - least_power)) + abs(half_caches),
    )


def _python_of(run: ComparedRun) -> list[str]:
    return run.timeline.setup.python.split(".")[:2] if run.timeline.setup else []


def _noise(old: _Measured, new: _Measured) -> float:
    """The margin that the scatter of both runs gives, with Welch's degrees of freedom."""
    variance = old.variance + new.variance
    if not variance:
        return 0
    freedom = 1 / sum((each.variance / variance) ** 2 / each.freedom for each in (old, new))
    return student(freedom, policy.CHANGE_DEVIATIONS) * math.sqrt(variance)


def _measure(run: ComparedRun) -> _Measured:
    whole, outside = run.whole.window, _outside_share(run.whole)
    steps = np.array([each.steps for each in run.windows], float)
    seconds = np.array([each.seconds for each in run.windows], float)
    waits = outside * _core_waits(run)
    nets = np.maximum(seconds - waits, policy.MIN_OWN_SHARE * seconds)
    net, waited = float(nets.sum()), float(waits.sum())
    cpu = whole.cpu or 0
    others = max(0.0, (whole.job_cpu or 0) - cpu)
    computing = 1.0 if whole.cpu is None else min(1.0, (cpu + others) / net)

    probe, probes = None, np.array([each.probe or 0 for each in run.windows], float)
    if probes.any():
        logs = np.log(filled(probes))
        furthest = math.log(policy.MAX_PROBE_RATIO)
        logs = np.clip(logs, np.median(logs) - furthest, np.median(logs) + furthest)
        probe = float(np.average(np.exp(logs), weights=steps))
        nets = nets * (np.exp(logs) / probe) ** -computing

    count = min(policy.CHANGE_BLOCKS, len(steps))
    variance = _variance(run.windows, nets / nets.sum(), count)
    variance += (run.timeline.resolution / whole.seconds) ** 2

    uses_gpu = any(each.cuda_bytes for each in run.timeline.snapshots)
    in_workers = [sum(w.cpu_wait or 0 for w in run.windows_of(each)) for each in run.workers]
    delayed = waited * min(1.0, others / cpu) if cpu else 0
    delayed += outside * min(max(in_workers, default=0), whole.blocked)
    delayed += min(sum(whole.gpu_rivals.values()), net)
    idle = net if uses_gpu else whole.blocked  # A thread spins as it waits for a GPU.
    return _Measured(
        waited / whole.steps,
        net / whole.steps,
        computing,
        probe,
        variance,
        max(1, count - 1),
        idle / whole.steps,
        delayed / whole.steps,
        uses_gpu,
    )


def _variance(windows: Sequence[Window], shares: Array, blocks: int) -> float:
    """The variance of the logarithm of a run's pace, given each window's share of its time.

    Neighbouring windows move together, so the scatter is taken from a few long blocks. Regular
    stalls fall unevenly into those, but their count over the whole run is off by less than one.
    """
    if blocks < 2:
        return 1
    steps, seconds, stalls = np.array([(w.steps, w.seconds, w.stalls) for w in windows], float).T
    misses, at_the_ends = shares - steps / steps.sum(), 0.0
    if (due := stalls_due(windows)) is not None:
        a_stall = (1 - (steps * calm_paces(windows)).sum() / seconds.sum()) / stalls.sum()
        misses -= (stalls - due) * a_stall
        at_the_ends = a_stall**2 / 6  # Each end cuts a cycle, with a variance of a twelfth.
    firsts = np.linspace(0, len(windows), blocks, endpoint=False).astype(int)
    scatter = float((np.add.reduceat(misses, firsts) ** 2).sum()) * blocks / (blocks - 1)
    return scatter + at_the_ends


def _core_waits(run: ComparedRun) -> Array:
    """Each window's wait for a core. Stolen time is read too rarely, so it goes by blocked time."""
    total = run.whole.seconds_in(("core_wait",))
    queued = np.array([each.cpu_wait or 0 for each in run.windows], float)
    blocked = np.array([each.blocked for each in run.windows], float)
    in_queue = min(total, float(queued.sum()))
    return np.asarray(
        in_queue * queued / (queued.sum() or 1)
        + (total - in_queue) * blocked / (blocked.sum() or 1)
    )


def _outside_share(whole: Stretch) -> float:
    """The share of the wait for a core that the job did not cause with its own threads."""
    window, waited = whole.window, whole.seconds_in(("core_wait",))
    if rivals := sum(window.rivals.values()):
        own = sum(window.rivals.get(name, 0) for name in (OWN_THREADS, OWN_WORKERS)) / rivals
    else:
        own = float(fills_its_cores(window))
    # The job's other threads cannot have had a core for longer than they ran.
    others = max(0.0, (window.job_cpu or 0) - (window.cpu or 0))
    return 1 - min(own, others / waited) if waited else 1
