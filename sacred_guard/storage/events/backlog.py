"""The events that wait for one disk, because it is full, slow, or reached over a network."""

from __future__ import annotations

from collections import deque
from typing import Protocol

from ...runtime import lifetime
from ...runtime.boundary import report_problem
from ...runtime.settings import Settings
from ..files.disk import PATIENCE_SECONDS, Content, DiskQueue, Losses

_DESTINATION = "the TensorBoard event files"
_BRIEF_WAIT_SECONDS = 0.1
#: After this long without an answer, the user is told and `flush` gives up.
_STALL_SECONDS = 5.0
#: What Python needs to hold a record, beside its bytes.
_RECORD_OVERHEAD_BYTES = 48


class WaitingFile(Protocol):
    folder: str
    waiting: deque[bytes]

    def catch_up(self) -> list[bytes]: ...


class Backlog:
    """Writes the events of one disk on its own thread, so that a disk that hangs stops no other."""

    def __init__(self, settings: Settings) -> None:
        self._queue = DiskQueue(_DESTINATION, settings)
        self._limit_mb = settings.outage_mb
        self._behind: set[WaitingFile] = set()
        self._bytes = 0
        self._losses = Losses(_DESTINATION)
        self._process_is_ending = False

    @staticmethod
    def of(device: int, settings: Settings) -> Backlog:
        key = device, settings
        return _backlogs.get(key) or _backlogs.setdefault(key, Backlog(settings))

    def add(self, file: WaitingFile, record: bytes) -> None:
        if self._bytes > self._limit_mb * 1e6 and not self._wait(PATIENCE_SECONDS):
            report_problem(
                "overflow of events",
                f"more than outage_mb={self._limit_mb:g} waits for {_DESTINATION}; "
                "new events are lost until the disk recovers, and are listed when the run ends",
            )
            self.count_lost(file, 1)
            return
        self._bytes += len(record) + _RECORD_OVERHEAD_BYTES
        try:
            file.waiting.append(record)
        finally:
            self._schedule(file)
        if self._process_is_ending:  # Nobody else will wait for this record.
            self._wait(PATIENCE_SECONDS)

    def wait_briefly(self) -> None:
        self._wait(_BRIEF_WAIT_SECONDS)

    def flush(self, file: WaitingFile) -> None:
        self._schedule(file)
        self._wait(_STALL_SECONDS)

    def _wait(self, patience: float) -> bool:
        return not self._queue.failing and self._queue.wait(patience)

    def _schedule(self, file: WaitingFile) -> None:
        """Make sure that the thread will write what waits for the file."""
        self._behind.add(file)
        if self._queue.stuck_seconds > _STALL_SECONDS and not self._queue.failing:
            report_problem(
                "stall of events",
                f"the disk of {file.folder} does not answer; training goes on, "
                f"and up to {self._limit_mb:g} MB of events wait in memory",
            )
        # Each job counts as one byte. Of two jobs, one has yet to begin, and will see this file.
        if self._queue.backlog_bytes < 2:
            self._queue.write(self._catch_up, size=1)

    def _catch_up(self) -> None:
        """Give each file its turn, even after one has failed. The queue retries a failure."""
        failure = None
        for file in self._behind.copy():
            try:
                batch = file.catch_up()
            except OSError as error:
                failure = error
                continue
            self._queue.note_progress()
            self._bytes -= sum(map(len, batch)) + len(batch) * _RECORD_OVERHEAD_BYTES
            # In this order, a record that another thread adds meanwhile is not overlooked.
            self._behind.discard(file)
            if file.waiting:
                self._schedule(file)
        if failure:
            raise failure

    def _finish(self) -> None:
        self._process_is_ending = True
        self._queue.drain()
        for file in self._behind.copy():
            if file.waiting:
                self.count_lost(file, len(file.waiting))
        self._losses.report()

    def count_lost(self, file: WaitingFile, events: int) -> None:
        self._losses.add([Content(f"events in {file.folder}", events)])


_backlogs: dict[tuple[int, Settings], Backlog] = {}


def drain_all() -> None:
    for backlog in list(_backlogs.values()):
        backlog._queue.drain()


def _finish_all() -> None:
    for backlog in list(_backlogs.values()):
        backlog._finish()


def _leave_to_parent() -> None:
    for backlog in _backlogs.values():
        for file in backlog._behind:
            file.waiting.clear()
    _backlogs.clear()


lifetime.before_exec(drain_all)
lifetime.at_exit(_finish_all)
lifetime.after_fork(_leave_to_parent)
