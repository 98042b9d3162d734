"""The trainer's side of measuring workers: it tells them what to do, and takes their reports."""

from __future__ import annotations

import os
from time import perf_counter
from typing import NamedTuple

import psutil

from ...stacks import user_code
from ...system import processes
from . import messages
from .mailbox import Mailbox
from .messages import Notice, WorkerReport

_MAX_TIMELINES = 64
#: A worker is one of several like it, so it samples at this share of the trainer's rate.
_SHARE_OF_RATE = 0.5
#: However many workers are busy, together they take the stack samples of this many,
_SAMPLED_AT_ONCE = 4
#: and send this many reports a second at most.
_MAX_REPORTS_A_SECOND = 8
#: A worker counts as busy for this long after a report, which is two of its longest windows.
_BUSY_SECONDS = 20


class WorkerId(NamedTuple):
    number: int  # That of its timeline in the journal, from 1.
    pid: int
    role: str


class WorkerRoster:
    """Numbers the workers. A new one takes the number of one that has ended, so that restarts do
    not add timelines.
    """

    def __init__(self) -> None:
        self._mailbox = Mailbox(os.getpid())
        self._had_children = False
        self._latest: list[WorkerReport] = []  # The last report under each number.
        self._heard_at: dict[int, float] = {}  # By the pid of each busy worker.

    def exchange(self, notice: Notice) -> list[tuple[WorkerId | None, WorkerReport]]:
        """Post the notice and return the new reports. A worker with no timeline has no id."""
        busy = self._count_busy()
        share = _SHARE_OF_RATE * min(1, _SAMPLED_AT_ONCE / max(busy, 1))
        notice.sample_hz = float(f"{share * notice.sample_hz:.2g}")
        notice.min_window_seconds = busy // _MAX_REPORTS_A_SECOND
        had_children = self._had_children
        self._had_children = processes.may_have_children(os.getpid())
        encoded = messages.encode(notice)
        if encoded == self._mailbox.posted and not (had_children or self._had_children):
            return []  # Most programs have no workers, and then the mailbox needs no visit.
        self._mailbox.post(encoded)
        reports = sorted(messages.reports_in(self._mailbox), key=lambda each: each.window.end)
        for report in reports:
            self._heard_at[report.pid] = report.window.end
            for name, path in report.paths.items():
                user_code.paths.setdefault(name, path)
        return [(self._identify(report), report) for report in reports]

    def close(self) -> None:
        self._mailbox.remove()

    def _count_busy(self) -> int:
        since = perf_counter() - _BUSY_SECONDS
        self._heard_at = {
            pid: at for pid, at in self._heard_at.items() if at > since and psutil.pid_exists(pid)
        }
        return len(self._heard_at)

    def _identify(self, report: WorkerReport) -> WorkerId | None:
        latest = list(enumerate(self._latest))
        places = [place for place, last in latest if last.pid == report.pid]
        places = places or [place for place, last in latest if _replaces(report, last)]
        place = places[0] if places else len(self._latest)
        if place >= _MAX_TIMELINES:
            return None
        self._latest[place : place + 1] = [report]
        return WorkerId(place + 1, report.pid, report.role)


def _replaces(report: WorkerReport, last: WorkerReport) -> bool:
    """Whether a report comes from the successor of a like worker that has ended."""
    began = report.window.end - report.window.seconds
    return last.role == report.role and last.window.end <= began and not psutil.pid_exists(last.pid)
