"""What the diagnosis concludes about steady costs that the user can avoid."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..recorded.places import Framework
from .time import Part, TimeFault


@dataclass(frozen=True)
class AvoidableCost:
    kind: str  # It chooses the words. A finding that no rule knows has the kind "finding".
    share: float  # Of a step.
    speed_up: float  # What following the advice is expected to gain.
    parts: Mapping[Part, float] = field(default_factory=dict, repr=False)  # With their shares.
    figures: Mapping[str, Any] = field(default_factory=dict)  # The settings, found and advised.
    framework: Framework = ""
    fault: TimeFault | None = field(default=None, repr=False)  # The finding on the same cost.
