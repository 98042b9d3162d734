"""The running totals of the window in progress."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from ..model import Site

#: Labels past this many in a window are summed, which bounds the journal.
_MOST_LABELS = 12


def _table() -> dict[Any, float]:
    return defaultdict(float)


@dataclass
class Tally:
    """Its fields are those of a `Sample`. Several threads add to it, each to its own."""

    seconds: float = 0
    updates: float = 0
    steps: float = 0
    longest: float = 0
    stalls: int = 0
    stack_samples: int = 0
    stall_seconds: float = 0
    gc: float = 0
    guard: float = 0
    beats: int = 0
    beat_seconds: float = 0
    cpu_during_beats: float = 0
    overlapped_seconds: float = 0
    overlapped_steps: float = 0
    beat_parts: dict[str, float] = field(default_factory=_table)
    calls: dict[str, float] = field(default_factory=_table)
    logger_threads: dict[str, float] = field(default_factory=_table)
    user_threads: dict[str, float] = field(default_factory=_table)
    rivals: dict[str, float] = field(default_factory=_table)
    gpu_rivals: dict[str, float] = field(default_factory=_table)
    sites: dict[Site, float] = field(default_factory=_table)
    stall_sites: dict[Site, float] = field(default_factory=_table)

    def totals(self) -> dict[str, Any]:
        return {
            name: largest(value) if isinstance(value, dict) else value
            for name, value in vars(self).items()
        }


def largest(table: dict[Any, float], most: int = _MOST_LABELS) -> dict[Any, float]:
    """Keep the largest entries, and sum the rest by what they have in common."""
    entries = sorted(dict(table).items(), key=lambda entry: -entry[1])
    kept = dict(entries[:most])
    for label, amount in entries[most:]:
        if isinstance(label, Site):
            rest: Any = Site(label.kind, "", "", 0, "")
        else:
            rest = label.partition("(")[0].strip()  # A method without its tag.
            rest = rest if rest in kept or len(kept) < 2 * most else "others"
        kept[rest] = kept.get(rest, 0) + amount
    return kept
