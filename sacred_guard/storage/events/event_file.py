"""An event file whose records are on disk when their call returns, unless the disk is in trouble.

On a healthy local disk each record is one appending write by the calling thread. That needs no
lock and holds nothing in memory, so a signal handler, a fork, an exec or a kill can come at any
moment. A thread is used only where a write could hold up training: see `Backlog`.
"""

from __future__ import annotations

import errno
import io
import math
import os
import stat
import weakref
from collections import deque
from collections.abc import Callable
from time import perf_counter
from typing import NoReturn

import psutil

from ...runtime import lifetime, threads
from ...runtime.boundary import Boundary, Ignoring, is_guards_own, report_problem
from ...runtime.settings import Settings
from ..files.disk import LASTING_ERRORS
from .backlog import Backlog

#: On these a write only copies to the kernel's memory. On any other it may wait for a server.
LOCAL_FILE_SYSTEMS = {"apfs", "btrfs", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}
_SLOW_WRITE_SECONDS = 0.05
#: One slow write may only mean that the process lost its core.
_SLOW_WRITES_IN_A_ROW = 2
#: Calls that follow each other this closely leave no time to replace a folder between them.
_SAME_BURST_SECONDS = 20e-6
#: The default `max_queue` of the stock writers, which is what a kill can cost them.
_STOCK_QUEUE_EVENTS = 10
_EVENTS_IN_A_BATCH = 500


class _Handle(io.FileIO):
    """Closes with its last reference, so never under another thread, and without a warning."""

    __del__ = io.FileIO.close


#: The files that are found by path share these few descriptors, however many tags there are.
_recently_used: deque[_Handle] = deque(maxlen=16)
lifetime.after_fork(_recently_used.clear)
_is_local_device: dict[int, bool] = {}
_queueing = Boundary("queueing events")


class EventFile:
    """With `by_path`, records go to whatever the path names at the time, as with torch's writer.

    Otherwise they go to the file that was opened, wherever it is moved, as with tensorboardX's.
    Such a file is forced to the disk by `flush`, and over a network also every `sync_seconds`.
    """

    def __init__(
        self, path: str, settings: Settings, *, by_path: bool, sync_seconds: float = math.inf
    ) -> None:
        self.path = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
        self.sync_seconds = sync_seconds
        #: Records that the backlog has yet to write, oldest first.
        self.waiting: deque[bytes] = deque()
        self._settings, self._by_path = settings, by_path
        self._device = os.stat(os.path.dirname(self.path)).st_dev
        self._is_local = _is_local(os.path.dirname(self.path), self._device)
        self._handle: Callable[[], _Handle | None] = _no_handle
        self._held: _Handle | None = None
        self._identity = (0, 0)
        self._wrote_at = self._synced_at = -math.inf
        self._slow_writes = 0
        try:
            self._open()
        except OSError as error:
            if error.errno in LASTING_ERRORS or not is_guards_own(error):
                raise  # A wrong path is the user's to hear of, as with the stock writers.

    def write(self, record: bytes) -> None:
        is_quick = self._slow_writes < _SLOW_WRITES_IN_A_ROW
        if is_quick and self._is_local and not self.waiting:
            try:
                self._append(record)
                return
            except OSError as error:
                if not self._is_outage(error):
                    return
        with _queueing:
            backlog = Backlog.of(self._device, self._settings)
            backlog.add(self, record)
            if is_quick and len(self.waiting) > _STOCK_QUEUE_EVENTS:
                backlog.wait_briefly()

    def flush(self) -> None:
        self._wrote_at = self._synced_at = -math.inf
        if self.waiting or (self._held and not self._is_local):
            with _queueing:
                Backlog.of(self._device, self._settings).flush(self)
        else:
            self._sync()

    def close(self) -> None:
        self.flush()
        with Ignoring(ValueError):
            _recently_used.remove(self._handle())  # type: ignore[arg-type]
        if not self.waiting:
            self._held = None

    def catch_up(self) -> list[bytes]:
        """For the backlog's thread: write a batch of the records that wait, and return it."""
        batch = [self.waiting[n] for n in range(min(len(self.waiting), _EVENTS_IN_A_BATCH))]
        try:
            if batch:
                self._append(b"".join(batch))
        except OSError as error:
            if self._is_outage(error):
                raise
        for _ in batch:
            self.waiting.popleft()
        if not self.waiting and perf_counter() - self._synced_at >= self.sync_seconds:
            self._sync()
        return batch

    def __reduce__(self) -> NoReturn:
        raise TypeError("cannot pickle an open event file")

    def _append(self, data: bytes) -> None:
        began, handle = perf_counter(), self._handle()
        if handle is None:
            handle = self._open()
        elif self._by_path and began - self._wrote_at > _SAME_BURST_SECONDS:
            handle = self._find_again(handle)
        written = handle.write(data)
        if written < len(data):
            # Half a record would hide every later one from readers.
            handle.truncate(handle.tell() - written)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if self._by_path and not self._is_local:
            handle.close()  # This is when other machines see the data, and when errors show.
        self._wrote_at = ended = perf_counter()
        self._slow_writes = self._slow_writes + 1 if ended - began > _SLOW_WRITE_SECONDS else 0

    def _open(self) -> _Handle:
        present = _status(self.path)
        is_special = present is not None and not stat.S_ISREG(present.st_mode)
        if is_special and not threads.is_guards_thread():
            raise BlockingIOError(errno.EAGAIN, "opening it could block")
        handle = _Handle(self.path, "a")
        status = os.fstat(handle.fileno())
        if not self._by_path:
            self._held = handle
        elif self._is_local and not is_special:
            _recently_used.append(handle)
        else:
            return handle  # It serves for one write.
        self._handle, self._identity = weakref.ref(handle), (status.st_dev, status.st_ino)
        return handle

    def _find_again(self, handle: _Handle) -> _Handle:
        present = _status(self.path)
        if present and (present.st_dev, present.st_ino) == self._identity:
            return handle
        was_moved = os.fstat(handle.fileno()).st_nlink > 0
        if was_moved and not _status(os.path.dirname(self.path)):
            return handle  # Nothing has taken the folder's place, so the records follow it.
        self._handle = _no_handle
        return self._open()

    def _sync(self) -> None:
        if handle := self._held:
            self._synced_at = perf_counter()
            with Ignoring(OSError):  # The records were taken, so there is nothing to try again.
                os.fsync(handle.fileno())

    def _is_outage(self, error: OSError) -> bool:
        if not is_guards_own(error):
            raise error
        if error.errno in LASTING_ERRORS:
            folder = os.path.dirname(self.path)
            report_problem(
                f"events in {folder}",
                f"events for {folder} are dropped for as long as it cannot be written "
                f"({error.strerror}); training goes on",
            )
        return error.errno not in LASTING_ERRORS


def _no_handle() -> None:
    return None


def _status(path: str) -> os.stat_result | None:
    """`os.path.exists` would also swallow the `TimeoutError` of a signal handler."""
    try:
        return os.stat(path)
    except OSError as error:
        if not is_guards_own(error):
            raise
        return None


def _is_local(folder: str, device: int) -> bool:
    """A disk of unknown kind counts as remote, which is slower but never blocks."""
    if device not in _is_local_device:
        with Boundary("finding the kind of a disk"):
            kind = threads.sheltered(lambda: _file_system_of(folder))
            _is_local_device[device] = kind in LOCAL_FILE_SYSTEMS
    return _is_local_device.get(device, False)


def _file_system_of(folder: str) -> str:
    inside = os.path.join(os.path.realpath(folder), "")
    kinds = {
        mount.mountpoint: mount.fstype  # Of two mounts on one point, the later is in force.
        for mount in psutil.disk_partitions(all=True)
        if inside.startswith(os.path.join(mount.mountpoint, ""))
    }
    return kinds[max(kinds, key=len)] if kinds else ""
