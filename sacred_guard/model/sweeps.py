"""What was concluded about several runs together."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple


class Condition(NamedTuple):
    """Picks some runs of a sweep, as `workers >= 8` does."""

    setting: str | None  # None stands for the host.
    relation: Literal["=", ">=", "<="]
    value: Any


class SickCount(NamedTuple):
    sick: int
    runs: int


@dataclass(frozen=True)
class Separation:
    """A condition under which more runs are sick than chance accounts for."""

    condition: Condition
    meeting: SickCount
    others: SickCount
    p_value: float  # Corrected for all the conditions that were tried.
    #: Conditions that pick the very same runs, so that this sweep cannot tell which one matters.
    alike: tuple[Condition, ...] = ()
