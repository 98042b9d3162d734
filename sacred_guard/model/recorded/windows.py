"""What was recorded about time."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any

from .places import Site

#: Rivals for the cores that belong to the job itself.
OWN_THREADS = "own threads"
OWN_WORKERS = "own workers"


@dataclass(frozen=True)
class Window:
    """Totals over a window of whole updates. Every time is in seconds.

    A worker that makes no updates of its own has none here, and its `end` is on the clock of the
    process that it works for.
    """

    end: float  # Since the first update, on its own monotonic clock.
    seconds: float
    updates: float
    steps: float
    axis: str = ""  # Steps of different axes cannot be compared.
    fine_steps: float = 0  # Advance of a finer axis that is logged too rarely to lead.
    longest: float = 0  # The longest single update.
    stalls: int = 0
    stall_seconds: float = 0
    stall_steps: float = 0
    new_names: int = 0  # Logged names that first appear here.
    cpu: float | None = None  # Of the training thread.
    cpu_wait: float | None = None  # Runnable, but with no core.
    steal: float | None = None
    throttled: float | None = None
    io_bytes: float | None = None
    job_cpu: float | None = None  # Of the whole process and its children, but for the guard's.
    guard_cpu: float | None = None  # What measuring took: here, in workers and in the reporter.
    cores: float | None = None  # What affinity and quotas let it use.
    probe: float | None = None  # CPU time of a fixed task: the machine's own speed.
    probes: int = 0  # How many timings that is the mean of.
    gc: float | None = None
    beats: int = 0
    beat_seconds: float = 0
    cpu_during_beats: float = 0  # Of the training thread.
    overlapped_seconds: float = 0  # Of the updates that met a beat.
    overlapped_steps: float = 0
    beat_parts: Mapping[str, float] = field(default_factory=dict)  # CPU, by observer and part.
    calls: Mapping[str, float] = field(default_factory=dict)  # In log calls, by method and tag.
    #: The same time as `calls`, where its line is known. Each callee is a key of `calls`.
    call_sites: Mapping[Site, float] = field(default_factory=dict)
    logger_threads: Mapping[str, float] = field(default_factory=dict)  # CPU.
    user_threads: Mapping[str, float] = field(default_factory=dict)  # CPU.
    rivals: Mapping[str, float] = field(default_factory=dict)  # CPU used on the same cores.
    gpu_rivals: Mapping[str, float] = field(default_factory=dict)  # GPU time of other processes.
    stack_samples: int = 0
    sites: Mapping[Site, float] = field(default_factory=dict)
    stall_sites: Mapping[Site, float] = field(default_factory=dict)
    #: Where the threads were that the training thread waited for. Only the proportions count.
    awaited_sites: Mapping[Site, float] = field(default_factory=dict)

    @property
    def start(self) -> float:
        return self.end - self.seconds

    @property
    def step_seconds(self) -> float:
        return self.seconds / self.steps

    @property
    def blocked(self) -> float:
        """Time in which the training thread neither ran nor could: sleep, I/O, locks, the GIL."""
        if self.cpu is None:
            return 0
        return max(0.0, self.seconds - self.cpu - (self.cpu_wait or 0))

    @property
    def calm_pace(self) -> float:
        """The seconds a step of the updates that did not stall, or zero if all did."""
        stalled_steps = self.stall_steps or self.stalls * self.steps / self.updates
        seconds, steps = self.seconds - self.stall_seconds, self.steps - stalled_steps
        return seconds / steps if self.stalls < self.updates and min(seconds, steps) > 0 else 0


_WINDOW_FIELDS = [each.name for each in fields(Window)]


def merge(windows: Sequence[Window]) -> Window:
    """One window that covers all of these."""
    if len(windows) == 1:
        return windows[0]
    merged: dict[str, Any] = dict.fromkeys(_WINDOW_FIELDS)
    for name, column in zip(_WINDOW_FIELDS, zip(*map(attrgetter(*_WINDOW_FIELDS), windows))):
        values = [value for value in column if value is not None] if None in column else column
        if not values:
            continue
        if name in ("end", "axis"):
            merged[name] = values[-1]
        elif name == "longest":
            merged[name] = max(values)
        elif name == "probe":
            merged[name] = math.prod(value ** (1 / len(values)) for value in values)
        elif name == "cores":
            merged[name] = sorted(values)[len(values) // 2]
        elif isinstance(values[0], dict):
            totals = merged[name] = {}
            for table in values:
                for key, amount in table.items():
                    totals[key] = totals.get(key, 0) + amount
        else:
            merged[name] = sum(values)
    return Window(**merged)
