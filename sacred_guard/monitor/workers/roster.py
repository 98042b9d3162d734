"""The side of the process that trains: it tells its workers what to do, and takes their reports."""

from __future__ import annotations

import os

import psutil

from ...stacks import user_code
from ...system import processes

# A forked worker then finds its lookout loaded, and shares those pages with this process.
from . import messages
from .mailbox import Mailbox

_MAX_WORKERS = 64
#: A worker has a small budget, and is one of several like it, so it samples less.
_SHARE_OF_RATE = 0.5


class Workers:
    """A new worker takes the number of one that has ended, so restarts do not add timelines."""

    def __init__(self) -> None:
        self._mailbox = Mailbox(os.getpid())
        self._had_children = False
        self._latest: list[messages.WorkerReport] = []  # Of each number, from 1.

    def exchange(self, notice: messages.Notice) -> list[tuple[int, messages.WorkerReport]]:
        """Post the notice, and return the new reports, each with its worker's number."""
        notice.sample_hz = round(_SHARE_OF_RATE * notice.sample_hz, 1)
        had_children, self._had_children = (
            self._had_children,
            processes.may_have_children(os.getpid()),
        )
        encoded = messages.encode(notice)
        if encoded == self._mailbox.posted and not (had_children or self._had_children):
            return []  # Most programs have no workers, and then the mailbox needs no visit.
        self._mailbox.post(encoded)
        numbered = []
        for report in sorted(messages.reports_in(self._mailbox), key=lambda each: each.window.end):
            for name, path in report.paths.items():
                user_code.paths.setdefault(name, path)
            if number := self._number_of(report):
                numbered.append((number, report))
        return numbered

    def close(self) -> None:
        self._mailbox.remove()

    def _number_of(self, report: messages.WorkerReport) -> int:
        latest = list(enumerate(self._latest))
        places = [place for place, last in latest if last.pid == report.pid] or [
            place for place, last in latest if _follows(report, last)
        ]
        place = places[0] if places else len(self._latest)
        if place >= _MAX_WORKERS:
            return 0
        self._latest[place : place + 1] = [report]
        return place + 1


def _follows(report: messages.WorkerReport, last: messages.WorkerReport) -> bool:
    began = report.window.end - report.window.seconds
    return last.role == report.role and last.window.end <= began and not psutil.pid_exists(last.pid)
