"""Which steps count as updates, and which updates as stalls: alike for live and logged runs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeVar

K = TypeVar("K")

#: A name that is logged less often than this share of the busiest one is too rare to lead.
_REGULAR_SHARE = 0.3


def stall_threshold(usual_seconds: float) -> float:
    """An update that takes longer is a stall. The floor keeps the scheduler's jitter out."""
    return 4 * usual_seconds + 0.03


def leading_name(moves: Mapping[K, float], advances: Mapping[K, float]) -> K:
    """The finest step axis among the regular names, given how often and how far each moved."""
    most = max(moves.values())
    regular = [name for name in moves if moves[name] >= _REGULAR_SHARE * most]
    return max(regular, key=lambda name: advances[name] * moves[name] ** 0.5)
