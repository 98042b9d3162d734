"""Decides when a live run is judged, and which of its findings are told."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ..model import Finding
from ..model.live import FIRST_LOOK_SECONDS, Concern
from . import policy


class _Unconfirmed(NamedTuple):
    """A finding that one look has made, and that a later look has yet to confirm."""

    confirmed_from: float
    badness: float


class LiveVerdict:
    """Follows the findings of one run from look to look. Times are seconds since its first update.

    Looking again and again would multiply false alarms, so two looks have to agree. Two looks at
    nearly the same data agree on a fluke too. So the second one counts only once it has seen a
    good deal more of the finding than the first, or finds it much worse.
    """

    def __init__(self) -> None:
        self._last_look = 0.0
        self._was_healthy = False
        self._unconfirmed: dict[Hashable, _Unconfirmed] = {}
        self._badness_when_told: dict[Hashable, float] = {}
        self._standstill_told: tuple[float, float, Hashable] = 0, 0, None  # As it then was.

    def is_due(self, elapsed: float, concern: Concern) -> bool:
        """Whether the run is to be judged now.

        A look costs as much as a minute of sampling, so a run that seems well gets few. So does
        one with a steady loss that the last look found harmless, such as the stalls of an agent
        that collects and learns in turn.
        """
        if self._unconfirmed:
            concern = "worsening"
        if concern == "none":
            wait = min(self._last_look, policy.MAX_CALM_WAIT_SECONDS)
        elif concern == "steady_loss" and self._was_healthy:
            wait = min(self._last_look, policy.MAX_WAIT_SECONDS)
        else:
            wait = min(policy.MORE_TO_SEE * self._last_look, policy.MAX_WAIT_SECONDS)
        return elapsed >= max(FIRST_LOOK_SECONDS[concern], self._last_look + wait)

    def note_look(self, elapsed: float, verdict: str, findings: Sequence[Finding]) -> list[Finding]:
        """Take the result of a look, and return the findings that are to be told now."""
        self._last_look, self._was_healthy = elapsed, verdict == "healthy"
        news: dict[Hashable, Finding] = {}
        for finding in findings:
            if (
                finding.symptom != "standstill"
                and _is_clear(finding, elapsed)
                and self._is_news(finding)
            ):
                news.setdefault(finding.identity, finding)
        to_tell = [finding for finding in news.values() if self._confirm(finding)]
        self._unconfirmed = {
            identity: earlier
            for identity, earlier in self._unconfirmed.items()
            if earlier.confirmed_from > elapsed or identity in news
        }
        return to_tell

    def is_new_standstill(self, finding: Finding) -> bool:
        """Whether to tell of a standstill now. Unlike other findings, it needs no second look.

        It is told again when it has lasted far longer, and so is a later one at the same line.
        """
        onset, seconds = finding.evidence["onset_s"], finding.evidence["lost_s"]
        told_onset, told_seconds, told_identity = self._standstill_told
        is_same = onset < told_onset + told_seconds and finding.identity == told_identity
        if is_same and seconds < policy.MUCH_LONGER * told_seconds:
            return False
        self._standstill_told = onset, seconds, finding.identity
        return True

    def _is_news(self, finding: Finding) -> bool:
        told = self._badness_when_told.get(finding.identity, 0)
        return _badness(finding) >= policy.MUCH_WORSE * told

    def _confirm(self, finding: Finding) -> bool:
        """Note what the latest look has found, and return whether it is now to be told."""
        now, identity, badness = self._last_look, finding.identity, _badness(finding)
        earlier = self._unconfirmed.pop(identity, None)
        is_repeated = earlier is not None and (
            now >= earlier.confirmed_from or badness >= policy.MUCH_WORSE * earlier.badness
        )
        if is_repeated or _is_urgent(finding, now):
            self._badness_when_told[identity] = badness
            return True
        # Growth is known from exact counts, and what was told before needs no new proof.
        due = now
        if finding.symptom != "growth" and identity not in self._badness_when_told:
            due += policy.MORE_TO_SEE * (now - finding.evidence["onset_s"])
        if earlier:
            due, badness = min(due, earlier.confirmed_from), earlier.badness
        self._unconfirmed[identity] = _Unconfirmed(due, badness)
        return False


def _seconds_until_full(finding: Finding) -> float:
    seconds = finding.evidence.get("full_in_s")
    return math.inf if seconds is None else float(seconds)


def _badness(finding: Finding) -> float:
    """For time, this is what is lost over what is used. For a resource, it is its urgency."""
    if finding.symptom == "growth":
        return 1 / min(max(_seconds_until_full(finding), 60), 1e9)
    share = min(max(finding.share_now or finding.severity, 0.01), 0.999)
    return share / (1 - share)


def _is_urgent(finding: Finding, elapsed: float) -> bool:
    """Whether this is growth that may end the run before a second look could confirm it."""
    if finding.symptom != "growth":
        return False
    growing_seconds = elapsed - finding.evidence["onset_s"]
    limit = max(policy.URGENT_SECONDS, growing_seconds / policy.URGENT_SHARE_TAKEN)
    return _seconds_until_full(finding) <= limit


def _is_clear(finding: Finding, elapsed: float) -> bool:
    """Whether a finding is plain enough to interrupt the user with, at this age of the run."""
    is_young = elapsed < policy.YOUNG_SECONDS
    if finding.symptom == "growth":
        return not is_young or _is_urgent(finding, elapsed)
    if finding.cause == "unexplained":
        return finding.severity >= policy.MIN_UNEXPLAINED_SEVERITY
    return not is_young or finding.severity >= policy.MIN_YOUNG_SEVERITY
