"""The messages that go through a `Mailbox`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Optional

import msgspec

from ...model import MemorySnapshot, Window
from .mailbox import Mailbox


class Notice(msgspec.Struct):
    """What the process that trains tells its workers."""

    job: str
    folder: str  # For the journals of workers that make updates of their own.
    trains: bool  # It has better updates to show than those of a progress bar.
    is_running: bool  # Updates are being counted, so workers are to report.
    sample_hz: float
    is_slower: bool  # Steps take longer than they did, so a growing container is worth a search.
    may_spend: bool  # The job's CPU budget is not used up.
    min_window_seconds: float = 0


class WorkerReport(msgspec.Struct):
    """One window of a worker. Times are those of `perf_counter`, which one machine shares."""

    pid: int
    role: str
    window: Window
    snapshot: Optional[MemorySnapshot]  # noqa: UP045  msgspec evaluates this, on Python 3.9 too.
    paths: dict[str, str]  # The files behind the short names.
    guard_cpu: float  # What measuring has taken in this worker since its last report.


encode = msgspec.msgpack.encode


def nearest_notice(mailboxes: Iterable[Mailbox]) -> tuple[Mailbox, Notice] | None:
    for mailbox in mailboxes:
        if posted := mailbox.notice():
            return mailbox, msgspec.msgpack.decode(posted, type=Notice)
    return None


def reports_in(mailbox: Mailbox) -> list[WorkerReport]:
    return [msgspec.msgpack.decode(each, type=WorkerReport) for each in mailbox.collect()]
