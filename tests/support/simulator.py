"""Seeded runs of any length, with noise, recurring work, pauses and planted faults.

A `Plan` says what a run is like, and `simulate` gives the timeline that would be recorded of it.
A fault maps progress, from 0 to 1, to the time that it adds, as a share of a healthy update.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, Optional

import numpy as np

from sacred_guard.model import Process, Site, Timeline, Window
from sacred_guard.model.counting import stall_threshold

MINUTE, HOUR, DAY = 60, 3_600, 86_400
TRAIN = Site("learner", "train_step", "train.py", 10, "backward")
LOAD = Site("code", "load_batch", "train.py", 20, "")
EVALUATE = Site("code", "evaluate", "train.py", 30, "", hint="evaluation")
_MAX_WINDOWS = 400


def drift(size):
    return lambda x: size * x


def step(size, at=0.5):
    return lambda x: size * (x > at)


def ramp(size, at=0.5):
    return lambda x: size * np.clip((x - at) / 0.1, 0, 1)


def spell(size, at=0.5):
    return lambda x: size * ((at < x) & (x < at + 0.15))


def late_drift(size, at=0.7):
    return lambda x: size * np.maximum(x - at, 0) / (1 - at)


@dataclasses.dataclass(frozen=True)
class Plan:
    seconds: float = DAY
    updates: int = 3_000
    seed: int = 0
    guarded: bool = False
    fault: Optional[Callable] = None  # Its time goes to `LOAD`.
    stall_growth: float = 0  # By how many times its first length an evaluation grows.

    scatter: float = 0.05  # Of single updates.
    correlated: float = 0.03  # Noise that lasts for about ten updates.
    wander: float = 0  # The range within which the machine moves.
    wander_seconds: float = HOUR
    wanders_in_steps: bool = False  # As when neighbours come and go.

    evaluate_every: int = 0
    evaluation_updates: float = 0  # The length of an evaluation.
    sorted_epochs: int = 0  # In each, the batches go from short to long.
    warm_up: float = 0  # The share of the updates that is three times as slow.
    collection: float = 0  # The share of the updates that comes before learning starts.
    speed_up: float = 0
    pause_seconds: float = 0

    def but(self, **changes):
        return dataclasses.replace(self, **changes)


class Simulated(NamedTuple):
    timeline: Timeline
    onset_s: float
    lost_s: float


def healthy_plan(seed):
    """A run of 20 s to 30 days, with a random mix of everything that is no fault."""
    random = np.random.default_rng([seed, 1])

    def log_uniform(low, high):
        return float(np.exp(random.uniform(np.log(low), np.log(high))))

    def sometimes(chance, value):
        return value if random.random() < chance else 0

    seconds, updates = log_uniform(20, 30 * DAY), int(log_uniform(12, 4_000))
    evaluate_every = int(log_uniform(10, 400))
    return Plan(
        seconds=seconds,
        updates=updates,
        seed=seed,
        guarded=random.random() < 0.5,
        scatter=random.uniform(0, 0.2) * min(1, updates / 300) ** 0.5,
        correlated=random.uniform(0.01, 0.06) * min(1, updates / 300) ** 0.5,
        wander=sometimes(0.4, random.uniform(0.1, 0.25)),
        wander_seconds=log_uniform(HOUR / 2, 4 * HOUR),
        wanders_in_steps=random.random() < 0.5,
        evaluate_every=sometimes(0.5 * (updates > 5 * evaluate_every), evaluate_every),
        evaluation_updates=random.uniform(0.02, 0.3) * evaluate_every,
        sorted_epochs=sometimes(0.1 * (updates > 500), int(random.integers(4, 30))),
        warm_up=sometimes(0.3, random.uniform(0, 0.05)),
        collection=sometimes(0.2 * (updates > 100), random.uniform(0.02, 0.3)),
        speed_up=sometimes(0.1, random.uniform(0, 0.3)),
        pause_seconds=sometimes(0.2, seconds * log_uniform(0.1, 3) * max(1, 100 / updates)),
    )


def simulate(plan):
    random, count = np.random.default_rng(plan.seed), plan.updates
    usual, x = plan.seconds / count, (np.arange(count) + 0.5) / count
    noise = random.normal(0, plan.scatter, count) + plan.correlated * _correlated(random, count, 10)
    machine = _wander(random, plan)
    speed, probes = np.exp(noise + machine), _probes(plan, machine)
    work = usual * speed * (1 - plan.speed_up * x)
    work *= np.where(x < plan.warm_up, 3, 1) * np.where(x < plan.collection, 0.15, 1)
    if plan.sorted_epochs:
        work *= 0.5 + x * plan.sorted_epochs % 1
    added = usual * speed * plan.fault(x) if plan.fault else np.zeros(count)
    evaluation = np.zeros(count)
    if plan.evaluate_every:
        due = slice(plan.evaluate_every - 1, None, plan.evaluate_every)
        evaluation[due] = usual * plan.evaluation_updates
    growth = evaluation * plan.stall_growth * x
    lines = {TRAIN: 0.9 * work, LOAD: 0.1 * work + added, EVALUATE: evaluation + growth}

    seconds = sum(lines.values())
    paused = int(count * random.uniform(0.2, 0.8))
    seconds[paused] += plan.pause_seconds
    ends = np.cumsum(seconds)
    padded = np.pad(seconds, 10, mode="reflect")
    around = np.median(np.lib.stride_tricks.sliding_window_view(padded, 21), axis=1)
    is_stall = seconds > stall_threshold(around)
    learns_from = int(np.searchsorted(x, plan.collection))
    edges = np.unique(np.linspace(0, count, _MAX_WINDOWS + 1).astype(int)).tolist()
    windows = []
    for start, stop in zip(edges, edges[1:]):
        window, stalls = seconds[start:stop], seconds[start:stop][is_stall[start:stop]]
        total = float(window.sum())
        fields = {}
        if plan.guarded:
            spent = {site: column[start:stop].sum() for site, column in lines.items()}
            fields = _stack_samples(random, spent, total, has_stalls=len(stalls) > 0)
            fields["probe"] = float(probes[start:stop].mean())
        windows.append(
            Window(
                end=float(ends[stop - 1]),
                seconds=total,
                updates=len(window),
                steps=len(window),
                longest=float(window.max()),
                stalls=len(stalls),
                stall_seconds=float(stalls.sum()),
                stall_steps=len(stalls),
                new_names=int(start <= learns_from < stop),
                **fields,
            )
        )
    first = int(np.argmax(added + growth > 0))
    process = Process("job", "host", 1, 0.0) if plan.guarded else None
    return Simulated(
        Timeline("simulated", windows, process=process),
        onset_s=float(ends[first] - seconds[first]),
        lost_s=float((added + growth).sum()),
    )


def _correlated(random, count, memory):
    """Noise with a deviation of one, which forgets itself in about `memory` updates."""
    kept, values = np.exp(-1 / memory), [random.normal()]
    for fresh in (random.normal(size=count - 1) * np.sqrt(1 - kept**2)).tolist():
        values.append(kept * values[-1] + fresh)
    return np.array(values)


def _wander(random, plan):
    memory, reach = plan.wander_seconds * plan.updates / plan.seconds, np.log1p(plan.wander)
    if plan.wanders_in_steps:
        changes = np.cumsum(random.random(plan.updates) < 1 / memory)
        return random.uniform(-reach / 2, reach / 2, plan.updates + 1)[changes]
    return reach / 2 * np.tanh(_correlated(random, plan.updates, memory) / 2)


def _probes(plan, machine):
    """The guard times a fixed task, which feels the machine's wander up to twice as strongly."""
    random = np.random.default_rng([plan.seed, 3])
    return 1e-4 * np.exp(random.uniform(1, 2) * machine + random.normal(0, 0.05, plan.updates))


def _stack_samples(random, spent, seconds, *, has_stalls):
    """What four looks a second would see, and ten in a short window."""
    count = int(min(max(4 * seconds, 10), 1e6))
    hits = random.multinomial(count, np.array([*spent.values()]) / sum(spent.values()))
    sites = {site: seconds * int(n) / count for site, n in zip(spent, hits) if n}
    stall_sites = {EVALUATE: sites[EVALUATE]} if has_stalls and EVALUATE in sites else {}
    return {"cpu": seconds, "stack_samples": count, "sites": sites, "stall_sites": stall_sites}
