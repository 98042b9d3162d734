"""The running totals of the window in progress."""

from __future__ import annotations

from collections import defaultdict


class Tally:
    """Holds fields of a `Window`. Several threads add to it, each to its own fields."""

    def __init__(self) -> None:
        self.seconds = self.updates = self.steps = self.longest = 0.0
        self.stall_seconds = self.stall_steps = 0.0
        self.beat_seconds = self.cpu_during_beats = 0.0
        self.overlapped_seconds = self.overlapped_steps = 0.0
        self.stalls = self.beats = self.new_names = 0
        self.beat_parts: dict[str, float] = defaultdict(float)
        self.calls: dict[str, float] = defaultdict(float)
        self.logger_threads: dict[str, float] = defaultdict(float)
        self.user_threads: dict[str, float] = defaultdict(float)
        self.rivals: dict[str, float] = defaultdict(float)
        self.gpu_rivals: dict[str, float] = defaultdict(float)
