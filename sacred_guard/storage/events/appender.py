"""Appends records to an event file before their call returns, unless the disk is in trouble.

On a healthy local disk each record is one appending write by the calling thread. That needs no
lock and holds nothing in memory, so a signal handler, a fork, an exec or a kill can come at any
moment. A thread writes only where a write could hold up training: see `Backlog`.
"""

from __future__ import annotations

import errno
import math
import os
import stat
import weakref
from collections import deque
from collections.abc import Callable
from time import perf_counter
from typing import NoReturn

from ...runtime import lifetime, threads
from ...runtime.boundary import Boundary, Ignoring, is_guards_own, report_problem
from ...runtime.descriptors import Descriptor
from ...runtime.settings import Settings
from ..files.disk import LASTING_ERRORS
from .backlog import Backlog
from .disks import disk_of

_SLOW_WRITE_SECONDS = 0.05
#: One slow write may only mean that the process lost its core.
_SLOW_WRITES_IN_A_ROW = 2
#: Calls that follow each other this closely leave no time to replace a folder between them.
_SAME_BURST_SECONDS = 20e-6
#: A disk that has taken no write for this long is probed first. A probe takes about 0.1 ms, so
#: the probes take a thousandth of the time at most.
_PROBE_AFTER_SECONDS = 0.1
#: The default `max_queue` of the stock writers, which is what a kill can cost them.
_STOCK_QUEUE_EVENTS = 10
_EVENTS_IN_A_BATCH = 500

#: The files that are found by path share these few descriptors, however many tags there are.
_recently_used: deque[Descriptor] = deque(maxlen=16)
lifetime.after_fork(_recently_used.clear)
_queueing = Boundary("queueing events")


class EventAppender:
    """Writes to one event file.

    With `by_path`, records go to whatever the path names at the time, as with torch's writer.
    Otherwise they go to the file that was opened, wherever it is moved, as with tensorboardX's.
    Such a file is forced to the disk by `flush`, and over a network also every `sync_seconds`.

    A descriptor closes with its last reference, so never while another thread writes to it.
    """

    def __init__(
        self, path: str, settings: Settings, *, by_path: bool, sync_seconds: float = math.inf
    ) -> None:
        self.path = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
        self.folder = os.path.dirname(self.path)
        self.sync_seconds = sync_seconds
        #: Records that the backlog has yet to write, oldest first.
        self.waiting: deque[bytes] = deque()
        self._settings, self._by_path = settings, by_path
        self._disk = disk_of(self.folder)
        self._descriptor: Callable[[], Descriptor | None] = _no_descriptor
        self._held: Descriptor | None = None
        self._wrote_at = self._synced_at = -math.inf
        self._slow_writes = 0
        try:
            self._open()
            self._disk.answered_at = perf_counter()
        except OSError as error:
            if error.errno in LASTING_ERRORS or not is_guards_own(error):
                raise  # A wrong path is the user's to hear of, as with the stock writers.

    def write(self, record: bytes, now: float = 0.0) -> float:
        """Write a record, and return the time after it. A caller that knows the time passes it."""
        disk, now = self._disk, now or perf_counter()
        if disk.is_local and self._slow_writes < _SLOW_WRITES_IN_A_ROW and not self.waiting:
            if now - disk.answered_at > _PROBE_AFTER_SECONDS and disk.is_frozen(self._touch):
                self._slow_writes = _SLOW_WRITES_IN_A_ROW
            elif self._append(record, 1, now) is None:
                return disk.answered_at
        with _queueing:
            backlog = self._backlog()
            backlog.add(self, record)
            is_keeping_up = self._slow_writes < _SLOW_WRITES_IN_A_ROW
            if is_keeping_up and len(self.waiting) > _STOCK_QUEUE_EVENTS:
                backlog.wait_briefly()
        return perf_counter()

    def flush(self) -> None:
        self._wrote_at = self._synced_at = -math.inf
        if self.waiting or (self._held and not self._disk.is_local):
            with _queueing:
                self._backlog().flush(self)
        else:
            self._sync()

    def close(self) -> None:
        self.flush()
        with Ignoring(ValueError):
            _recently_used.remove(self._descriptor())  # type: ignore[arg-type]
        if not self.waiting:
            self._held = None

    def catch_up(self) -> list[bytes]:
        """Write a batch of the waiting records on the backlog's thread, and return it."""
        batch = [self.waiting[n] for n in range(min(len(self.waiting), _EVENTS_IN_A_BATCH))]
        if batch and (outage := self._append(b"".join(batch), len(batch), perf_counter())):
            raise outage
        for _ in batch:
            self.waiting.popleft()
        if not self.waiting and perf_counter() - self._synced_at >= self.sync_seconds:
            self._sync()
        return batch

    def __reduce__(self) -> NoReturn:
        raise TypeError("cannot pickle an open event file")

    def _backlog(self) -> Backlog:
        return Backlog.of(self._disk.device, self._settings)

    def _append(self, data: bytes, events: int, began: float) -> OSError | None:
        """Write the records. Return the error if the write failed and may yet succeed."""
        try:
            descriptor = self._descriptor()
            if descriptor is None or began - self._wrote_at > _SAME_BURST_SECONDS:
                descriptor = self._find_again(descriptor)
            try:
                written = os.write(descriptor.number, data)
            except OSError as error:
                if error.errno != errno.EBADF:
                    raise
                descriptor = self._find_again(descriptor)  # Native code has closed it.
                written = os.write(descriptor.number, data)
            if written < len(data):
                # Half a record would hide every later one from readers.
                end = os.lseek(descriptor.number, 0, os.SEEK_CUR)
                os.ftruncate(descriptor.number, end - written)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            if self._by_path and not self._disk.is_local:
                descriptor.close()  # This is when other machines see the data, and errors show.
        except OSError as error:
            if not is_guards_own(error):
                raise
            if error.errno not in LASTING_ERRORS:
                return error
            self._report_dropped(events, error)
        self._wrote_at = self._disk.answered_at = ended = perf_counter()
        self._slow_writes = self._slow_writes + 1 if ended - began > _SLOW_WRITE_SECONDS else 0
        return None

    def _open(self) -> Descriptor:
        is_special = False
        with Ignoring(OSError):
            is_special = not stat.S_ISREG(os.stat(self.path).st_mode)
        if is_special and not threads.is_guards_thread():
            raise BlockingIOError(errno.EAGAIN, "opening it could block")
        is_for_one_write = self._by_path and (is_special or not self._disk.is_local)
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
        descriptor = Descriptor(self.path, flags, brief=is_for_one_write)
        if not self._by_path:
            self._held = descriptor
        elif not is_for_one_write:
            _recently_used.append(descriptor)
        self._descriptor = _no_descriptor if is_for_one_write else weakref.ref(descriptor)
        return descriptor

    def _find_again(self, descriptor: Descriptor | None) -> Descriptor:
        """Return the descriptor if it is still the right one, and otherwise open the path."""
        with Ignoring(OSError):
            if descriptor:
                number = descriptor.fileno()
                if not self._by_path or descriptor.is_at(self.path):
                    return descriptor
                was_moved = os.fstat(number).st_nlink > 0
                if was_moved and not _exists(self.folder):
                    return descriptor  # Nothing has taken the folder's place.
        self._descriptor = _no_descriptor
        return self._open()

    def _touch(self) -> None:
        """Set the file's time, which blocks where a write would, and adds no data."""
        with Ignoring(OSError):
            descriptor = self._descriptor()
            os.utime(descriptor.fileno() if descriptor else self.path)

    def _sync(self) -> None:
        if descriptor := self._held:
            self._synced_at = perf_counter()
            with Ignoring(OSError):  # The records were taken, so there is nothing to try again.
                os.fsync(descriptor.fileno())

    def _report_dropped(self, events: int, error: OSError) -> None:
        with _queueing:
            report_problem(
                f"events in {self.folder}",
                f"events for {self.folder} are dropped for as long as it cannot be written "
                f"({error.strerror}); training goes on",
            )
            self._backlog().count_lost(self, events)


def _no_descriptor() -> None:
    return None


def _exists(path: str) -> bool:
    """Like `os.path.exists`, which would also swallow the `TimeoutError` of a signal handler."""
    with Ignoring(OSError):
        return bool(os.stat(path))
    return False
