"""The lines on a step's phases and on savings, which all the views share."""

from __future__ import annotations

from collections.abc import Sequence

from ...model.findings import Finding, Saving
from ...model.results import RunResult
from ..wording.phrases import how_much_faster

_VISIBLE_SHARE = 0.005
_MAX_SHOWN = 4


def phases(run: RunResult) -> dict[str, float]:
    """The visible share of each phase, or nothing where no library's work was recognised."""
    shown: dict[str, float] = {n: s for n, s in run.activities.items() if s >= _VISIBLE_SHARE}
    return shown if shown.keys() - {"other", "logging"} else {}


def untold(run: RunResult) -> list[Saving]:
    """The first few savings that no finding gives in the same words."""
    return [saving for saving in run.savings if not saving.is_a_finding][:_MAX_SHOWN]


def without_their_cure(run: RunResult, shown: Sequence[Saving]) -> list[Finding]:
    """The findings whose advice these savings do not give."""
    given = {saving.advice for saving in shown}
    return [finding for finding in run.findings if finding.advice not in given]


def title(saving: Saving) -> str:
    place = f", at {saving.location.file}:{saving.location.line}" if saving.location else ""
    return f"{saving.culprit}{place}"


def promise(saving: Saving) -> str:
    return f"Training should then be about {how_much_faster(saving.speed_up)}."
