"""The policy for which steps count as updates, and which updates as stalls.

The monitor and the readers share it, so that guarded and unguarded runs are counted alike.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeVar

K = TypeVar("K")

#: A name that is logged less often than this share of the busiest one is too rare to lead.
_REGULAR_SHARE = 0.3
#: A stall takes this many usual updates, plus these seconds for the scheduler's jitter.
_STALL_FACTOR, JITTER_SECONDS = 4, 0.03


def stall_threshold(usual_seconds: float) -> float:
    """The time beyond which an update is a stall."""
    return _STALL_FACTOR * usual_seconds + JITTER_SECONDS


def leading_name(moves: Mapping[K, float], advances: Mapping[K, float]) -> K:
    """The finest step axis among the regular names, given how often and how far each moved."""
    most = max(moves.values())
    regular = [name for name in moves if moves[name] >= _REGULAR_SHARE * most]
    return max(regular, key=lambda name: advances[name] * moves[name] ** 0.5)
