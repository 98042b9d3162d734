"""How a run uses its libraries, as far as savings depend on it and stacks do not show it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class LibraryUse:
    loader_workers: int = 0  # The most that a DataLoader has started.
    loader_starts: float = 0  # How many times a second a DataLoader starts its workers.
    environments: int = 0  # How many a vector environment steps in turn.
    environment_seconds: float = 0  # The usual time of one step of one of them.
    kernel_share: float | None = None  # Of the CPU time of the process.
    profiler: str = ""  # "cProfile" or "torch.profiler", while it is on.
    profiler_options: tuple[str, ...] = ()  # The costly ones that are set.
    #: How many a second it records: calls for cProfile, and autograd nodes for torch's.
    profiled_events: float = 0
    #: What the steps after each start of workers lose, as they copy the pages that they write to.
    after_fork_seconds: float = 0
    #: How many times as long as the mean one the slowest environment of a step takes.
    environment_imbalance: float = 1
    #: How many gradients anomaly detection searches for NaNs in a second, and how many of their
    #: values on the CPU.
    searched_gradients: float = 0
    searched_values: float = 0
    #: How many separate times `attach`, which has one window, saw each `Purpose.interlude`.
    interludes: Mapping[str, int] = field(default_factory=dict)
