"""`compare`: whether a change cured what was wrong."""

from __future__ import annotations

from dataclasses import dataclass

from ..model import RunReport
from ..report.wording.units import duration


@dataclass(frozen=True)
class Change:
    before: RunReport
    after: RunReport

    @property
    def speed_up(self) -> float | None:
        """This compares the time that a step takes late in each run."""
        if not self.before.pace or not self.after.pace:
            return None
        return self.before.pace.late_step_seconds / self.after.pace.late_step_seconds

    @property
    def outcome(self) -> str:
        if self.after.verdict == "too_short":
            return "cannot tell"
        if self.after.verdict == "healthy":
            return "fixed" if self.before.findings else "healthy"
        if self.before.findings:
            return "not fixed"
        return "worse" if self.before.verdict == "healthy" else "not healthy"

    @property
    def summary(self) -> str:
        before, after, speed_up = self.before.pace, self.after.pace, self.speed_up
        if not before or not after or not speed_up:
            return (self.after if before else self.before).summary
        was, now = duration(before.late_step_seconds), duration(after.late_step_seconds)
        factor = (
            f"{speed_up:.2f} times as fast"
            if speed_up >= 1
            else f"{1 / speed_up:.2f} times as slow"
        )
        summary = f"a late step took {was} before and {now} after, which is {factor}."
        if self.outcome == "fixed" and after.updates < before.updates / 2:
            summary += " The second run is much shorter, so the fault may not have shown yet."
        return summary
