"""The side of the process that trains: it tells its workers what to do, and takes their reports."""

from __future__ import annotations

import os

import psutil

# A forked worker then finds its lookout loaded, and shares those pages with this process.
from . import lookout, messages, user_code  # noqa: F401
from .mailbox import Mailbox

_MOST_WORKERS = 64
#: A worker has a small budget, and is one of several like it, so it samples less.
_SHARE_OF_RATE, _MOST_HZ = 0.5, 8


class Workers:
    """A new worker takes the number of one that has ended, so restarts do not add timelines."""

    def __init__(self) -> None:
        self._mailbox = Mailbox(os.getpid())
        self._holders: list[tuple[int, str]] = []  # The pid and role of each number, from 1.

    def post(self, notice: messages.Notice) -> None:
        notice.sample_hz = round(min(_SHARE_OF_RATE * notice.sample_hz, _MOST_HZ), 1)
        self._mailbox.post(messages.encode(notice))

    def reports(self) -> list[tuple[int, messages.WorkerReport]]:
        numbered = []
        for report in messages.reports_in(self._mailbox):
            for name, path in report.paths.items():
                user_code.paths.setdefault(name, path)
            if number := self._number_of(report.pid, report.role):
                numbered.append((number, report))
        return numbered

    def close(self) -> None:
        self._mailbox.remove()

    def _number_of(self, pid: int, role: str) -> int:
        holders = list(enumerate(self._holders))
        places = [place for place, (held_by, _) in holders if held_by == pid] or [
            place
            for place, (held_by, its_role) in holders
            if its_role == role and not psutil.pid_exists(held_by)
        ]
        place = places[0] if places else len(self._holders)
        if place >= _MOST_WORKERS:
            return 0
        self._holders[place : place + 1] = [(pid, role)]
        return place + 1
