"""How often the guard looks. A short run needs detail, and a long one needs to be left alone."""

from __future__ import annotations

#: While the heap is searched, a slice at a time between two windows, a window lasts this long.
SHORT_WINDOW_SECONDS = 0.125


def window_seconds(elapsed: float) -> float:
    """A week takes under 2,000 windows, which bounds the journal."""
    return max(0.25, min(elapsed / 20, 1), min(elapsed / 120, 600))


def round_seconds(elapsed: float, is_calm: bool) -> float:
    """The time between two rounds of the monitor thread. A calm run needs fewer."""
    if is_calm:
        return min(max(1.5, min(elapsed / 2, 4), elapsed / 30), 10)
    return min(max(0.5, min(elapsed / 6, 2), elapsed / 60), 10)


def idle_round_seconds(waited: float) -> float:
    """The time between two rounds, while the first update has yet to come."""
    return min(max(waited / 20, 0.05), 1)


def probe_seconds(elapsed: float) -> float:
    return window_seconds(elapsed) / 4


def silent_look_seconds(silent: float) -> float:
    """The time between two looks at the threads, once no update has come for so long."""
    return min(max(silent / 40, 1), 5)


def silent_record_seconds(silent: float, is_still: bool) -> float:
    """The time between two records of a silence. A week of it takes about a thousand."""
    return min(max(silent / 15, 2 if is_still else 5), 600)
