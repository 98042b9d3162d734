"""The running totals of the window in progress."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from ..model import Site

#: Entries past this many in a window are summed, which bounds the journal.
_MOST_LABELS, _MOST_SITES = 12, 24


class Tally:
    """Its attributes are fields of a `Sample`. Several threads add to it, each to its own."""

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


def trimmed(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of a sample, with each table cut down to its largest entries."""
    return {
        name: _largest(value) if isinstance(value, dict) else value
        for name, value in dict(fields).items()
    }


def _largest(table: dict[Any, float]) -> dict[Any, float]:
    """The rest are summed by what they have in common, so the total stays the same."""
    entries = sorted(dict(table).items(), key=lambda entry: -entry[1])
    most = _MOST_SITES if entries and isinstance(entries[0][0], Site) else _MOST_LABELS
    kept = dict(entries[:most])
    for label, amount in entries[most:]:
        rest: Any
        if isinstance(label, Site):
            rest = label._replace(callee="", callers=())
            if rest not in kept and len(kept) >= 2 * most:
                rest = Site(label.kind, "", "", 0, "", waits=label.waits)
        else:
            rest = label.partition("(")[0].strip()  # A method without its tag.
            if rest not in kept and len(kept) >= 2 * most:
                rest = "others"
        kept[rest] = kept.get(rest, 0) + amount
    return kept
