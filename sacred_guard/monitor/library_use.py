"""Keeps what integrations learn of a program's libraries, and adds the rates that go with it."""

from __future__ import annotations

import operator
import os
import sys
import time
import weakref
from collections import deque
from statistics import median_low
from typing import Any, NamedTuple

from ..model import Site
from ..model.recorded.library_use import LibraryUse
from ..runtime import lifetime
from ..runtime.budget import CpuBudget
from ..stacks.uninterrupted import run_uninterrupted, step

_RECENT_STARTS = 15


class VectorStep(NamedTuple):
    """One step of a vector environment, with the seconds that single environments took."""

    environments: int
    mean: float
    slowest: float


class NanSearch(NamedTuple):
    """What anomaly detection searched for NaNs in one backward pass."""

    nodes_made: int  # By the thread so far.
    gradients: int
    values: int


class Noted:
    """What integrations have seen in this process. Much of it comes before any recording."""

    def __init__(self) -> None:
        self.loader_workers = self.loader_starts = 0
        self.vector_steps: list[VectorStep] = []
        #: The DataLoader iterator that started workers last.
        self.iterator: weakref.ref[Any] | None = None
        #: For each recent start of workers, the time in the kernel as its first batches arrived.
        self.kernel_readings: deque[dict[int, float]] = deque(maxlen=_RECENT_STARTS)
        self.profiler_options: tuple[str, ...] = ()
        self.nan_searches: list[NanSearch] = []


noted = lifetime.PerProcess(Noted)


def with_loader_state(site: Site) -> Site:
    """Count a wait for the first batch of new workers as part of their start."""
    if site.purpose.mechanism != "awaiting_batch" or not (iterator := noted.get().iterator):
        return site
    # If this thread held the last reference to the iterator, it would be the one to stop workers.
    if run_uninterrupted(map(getattr, step(iterator), ["_num_yielded"], [None])) != [0]:
        return site
    return site._replace(purpose=site.purpose._replace(mechanism="starting_workers"))


class _Counters(NamedTuple):
    at: float
    loader_starts: int
    profiled_events: int
    nodes: int
    cpu: float
    kernel: float


class LibraryWatch:
    """Sets `use` after 2, 4, 8 and so on windows, so that a long run pays next to nothing."""

    def __init__(self, budget: CpuBudget) -> None:
        self.use = LibraryUse()
        self._budget, self._profiler, self._looks = budget, "", 0
        self._first: _Counters | None = None

    def look(self) -> None:
        """Call it on the training thread, which is the one that a profiler is on."""
        if (profiler := _profiler()) != self._profiler:
            self._profiler, self._looks, self._first = profiler, 0, None
        self._looks += 1
        is_power_of_two = not self._looks & (self._looks - 1)
        if is_power_of_two and self._budget.allows("reading libraries"):
            with self._budget.timing("reading libraries"):
                self._update(_counters(profiler))

    def _update(self, now: _Counters) -> None:
        first = self._first = self._first or now
        since, seen = _Counters._make(map(operator.sub, now, first)), noted.get()
        environments, seconds, imbalance = _environments(seen)
        gradients, values = _searched_for_each_node(seen)
        nodes = since.nodes / since.at if since.at else 0
        self.use = LibraryUse(
            seen.loader_workers,
            since.loader_starts / since.at if since.at else 0,
            environments,
            seconds,
            since.kernel / since.cpu if since.cpu else None,
            self._profiler,
            seen.profiler_options if self._profiler == "torch.profiler" else (),
            since.profiled_events / since.at if since.at else 0,
            after_fork_seconds=_after_fork_seconds(seen),
            environment_imbalance=imbalance,
            searched_gradients=nodes * gradients,
            searched_values=nodes * values,
        )


def _environments(seen: Noted) -> tuple[int, float, float]:
    """The size of the widest vector, the usual time of a step of one, and their imbalance."""
    if not (every := seen.vector_steps.copy()):
        return 0, 0, 1
    count = max(each.environments for each in every)
    # The longest step is left out, since it may hold a start-up that never comes again.
    steps = sorted(each for each in every if each.environments == count)
    steps = steps[:-1] or steps
    means = [each.mean for each in steps]
    return count, median_low(means), sum(each.slowest for each in steps) / (sum(means) or 1)


def _after_fork_seconds(seen: Noted) -> float:
    """How much longer than usual the first steps after a start of workers are in the kernel."""
    extras = []
    for readings in seen.kernel_readings.copy():
        totals = list(readings.values())
        if steps := list(map(operator.sub, totals[1:], totals)):
            extras.append(sum(steps) - len(steps) * median_low(steps))
    return max(0.0, median_low(extras or [0]))


def _searched_for_each_node(seen: Noted) -> tuple[float, float]:
    """How many gradients and values anomaly detection searches for each node that is made."""
    passes = seen.nan_searches.copy()
    made = passes[-1].nodes_made - passes[0].nodes_made if passes else 0
    if made <= 0:
        return 0, 0
    _, gradients, values = map(sum, zip(*passes[1:]))
    return gradients / made, values / made


def autograd_nodes() -> int:
    """How many nodes of autograd graphs this thread has made."""
    return int(getattr(sys.modules.get("torch.autograd"), "_get_sequence_nr", int)())


def _profiler() -> str:
    torchs, pythons = sys.modules.get("torch.autograd.profiler"), sys.modules.get("_lsprof")
    if getattr(torchs, "_is_profiler_enabled", False):
        return "torch.profiler"
    return "cProfile" if pythons and issubclass(type(sys.getprofile()), pythons.Profiler) else ""


def _counters(profiler: str) -> _Counters:
    nodes = autograd_nodes()
    events = nodes if profiler else 0
    if profiler == "cProfile":
        entries = sys.modules["_lsprof"].Profiler.getstats(sys.getprofile())
        events = sum(entry.callcount for entry in entries)
    user, kernel, *_ = os.times()
    starts = noted.get().loader_starts
    return _Counters(time.monotonic(), starts, events, nodes, user + kernel, kernel)
