"""A verdict, and the findings that lead to it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from .recorded.places import Location

Verdict = Literal["healthy", "logging", "other", "unexplained", "too_short"]
Symptom = Literal["slowdown", "overhead", "stalls", "growth", "standstill"]
Cause = Literal["logging", "other", "unexplained"]


class Identity(NamedTuple):
    """Tells findings apart, and stays the same from one look at a live run to the next.

    So it holds nothing that more data may change: no figure, line number, log tag or rank, and no
    symptom, since a steady cost may turn out to be a rising one.
    """

    resource: str = ""  # What is lost: "time", or the `Pool` that fills.
    kind: str = ""  # The kind of part that takes the time, or of source that grows.
    name: str = ""  # The function or the holder, if there is one.
    process: str = ""  # The role of the workers that it lies in, or the name of the children.


@dataclass(frozen=True)
class Finding:
    symptom: Symptom
    cause: Cause
    culprit: str
    summary: str
    advice: str
    evidence: Mapping[str, Any]
    severity: float = 0  # Orders findings; for time, the share of it that is lost.
    location: Location | None = None
    share_now: float | None = None  # The share of a late step that the fix would remove.
    identity: Identity = field(default_factory=Identity)

    @property
    def is_of_machine(self) -> bool:
        """Whether the machine is at fault, and not the program."""
        return self.identity.kind in ("rival", "steal", "quota", "gpu_rival", "machine")


@dataclass(frozen=True)
class Saving:
    """A steady cost that the user can avoid. It changes no verdict."""

    culprit: str
    summary: str
    advice: str
    share: float  # Of a step.
    speed_up: float  # What following the advice is expected to gain.
    location: Location | None = None
    is_a_finding: bool = False  # A finding has the same words.
