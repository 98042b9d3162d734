"""The guard's open files, kept safe from a program that closes every descriptor.

Daemonising code calls `os.closerange`, or `os.close` in a loop. The numbers of the guard's files
would then go to the program's next files, and a nameless file would be gone for good. So while the
guard has a file open, those two functions pass over it, and `os.dup2` moves it out of the way.

Native code can still close it. For that case a file that stays open has a high number, which the
system gives out last. A write then fails with `EBADF`, and `fileno` opens the file again.

Libraries such as psutil also open files for the guard, for a moment and under numbers that it never
learns. So a program that closes numbers blindly first waits for the guard's tasks to end.
"""

from __future__ import annotations

import errno
import functools
import operator
import os
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

from . import lifetime, threads
from .boundary import Ignoring
from .patches import Patches

with Ignoring(ImportError):  # Windows lacks it, and there only `repair` and `export` open files.
    import fcntl

_USUAL_LIMIT = 1024
#: A call that takes longer is flushing a file to a slow disk, and has freed the number by then.
_MAX_CLOSING_SECONDS = 1.0
_MAX_PATCHING_SECONDS = 1.0
_ONLY_AT_FIRST = os.O_CREAT | os.O_EXCL | os.O_TRUNC
_system_close = os.close

_by_number: dict[int, weakref.ref[Descriptor]] = {}
#: The patches on `os`, for as long as a file is open.
_patches: list[Patches] = []
_patching = threading.RLock()
#: For each descriptor that is being opened, the numbers that the program has closed meanwhile.
_closed_meanwhile: dict[int, list[range]] = {}
#: The numbers that the program's threads are closing at this moment.
_closing_now: dict[int, range] = {}
lifetime.after_fork(_closed_meanwhile.clear)
lifetime.after_fork(_closing_now.clear)


class Descriptor:
    """An open file or folder. It is closed by `close`, by `with`, or with its last reference.

    Pass it, or `fileno()`, to the system's calls. A path that every point takes can use `number`
    instead, which costs nothing, and call `fileno()` only after `EBADF`. A `brief` descriptor
    serves for one task, and saves the two system calls that give it a high number.
    """

    number = _second_number = -1
    _release: Callable[[], object] = int
    # The finalizer runs no Python code, in which the exception of a signal handler would be lost.
    __del__ = property(operator.attrgetter("_release"))

    def __init__(
        self,
        path: str | os.PathLike[str],
        flags: int,
        mode: int = 0o666,
        *,
        brief: bool = False,
        folder: Descriptor | None = None,
    ) -> None:
        """With `folder`, the path is relative to that open folder, wherever it has been moved."""
        self._folder = folder.fileno() if folder else None
        self.path, self._flags, self._is_brief = path, flags | getattr(os, "O_BINARY", 0), brief
        self._open(self._flags, mode)

    @classmethod
    def nameless(cls, folder: str = "", flags: int = 0) -> Descriptor:
        """Make a temporary file to read and write, which vanishes with the process."""
        path = os.path.join(folder or tempfile.gettempdir(), f"guard-{os.urandom(8).hex()}")
        descriptor = cls(path, flags | os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        os.unlink(path)
        descriptor.status = os.fstat(descriptor.number)
        return descriptor

    def _open(self, flags: int, mode: int = 0o666) -> None:
        while True:
            with _Closings() as closings:
                _update_patches()
                number = os.open(self.path, flags, mode, dir_fd=self._folder)
                self._list(number)
                self.number, self._release = number, functools.partial(_system_close, number)
                with Ignoring(OSError):
                    #: The file's status when it was opened.
                    self.status = os.fstat(number)
                    if not closings.reach(number) or (self._is_intact() and self.is_at(self.path)):
                        break
            self._forget()
            flags &= ~os.O_EXCL
        if not self._is_brief and hasattr(os, "sysconf"):
            with Ignoring(OSError):  # No high number is free.
                self._move(min(os.sysconf("SC_OPEN_MAX"), _USUAL_LIMIT) * 3 // 4)

    def _list(self, number: int) -> None:
        stale = _holder_of(number)
        if stale and stale.number == number:
            stale._forget()
        _by_number[number] = weakref.ref(self)

    def _forget(self) -> None:
        self.number, self._release = -1, int

    def _move(self, lowest: int) -> None:
        """Take another number. Both are listed for as long as both are open."""
        old = self.number
        while True:
            with _Closings() as closings:
                new = self._second_number = fcntl.fcntl(old, fcntl.F_DUPFD_CLOEXEC, lowest)
                self._list(new)
                if not closings.reach(new) or self._is_behind(new):
                    break
        release = functools.partial(_system_close, new)
        self.number, self._second_number, self._release = new, old, release
        _system_close(old)
        self._second_number = -1

    def _is_behind(self, number: int) -> bool:
        with Ignoring(OSError):
            now = os.fstat(number)
            # Once a nameless file is closed, the next file that is made can get its inode.
            has_gained_name = now.st_nlink and not self.status.st_nlink
            return os.path.samestat(self.status, now) and not has_gained_name
        return False

    def _is_intact(self) -> bool:
        """Whether the number still stands for this file. If not, the number is given up."""
        if not (is_intact := self._is_behind(self.number)):
            self._forget()
        return is_intact

    def is_at(self, path: str | os.PathLike[str]) -> bool:
        """Whether the path leads to this file."""
        with Ignoring(FileNotFoundError, NotADirectoryError):
            return os.path.samestat(self.status, os.stat(path, dir_fd=self._folder))
        return False

    def fileno(self) -> int:
        """Return a number that is sure to be this file's, opening the file again if need be."""
        if not self._is_intact():
            if not self.is_at(self.path):
                raise OSError(errno.EBADF, "the program has closed the guard's file")
            self._open(self._flags & ~_ONLY_AT_FIRST)
        return self.number

    def stream(self, mode: str, buffering: int = -1) -> BinaryIO:
        """Return a file object for this descriptor. Closing that leaves the descriptor open."""
        number = self.number if self._is_brief else self.fileno()
        return cast(BinaryIO, open(number, mode, buffering, closefd=False))

    def close(self) -> None:
        try:
            if self._is_brief or self._is_intact():
                release, self._release = self._release, int
                release()
        finally:
            self._forget()
            self.path = ""  # It is not to be opened again.
            _update_patches()

    def __enter__(self) -> Descriptor:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("cannot pickle an open file")


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file to read it, on a thread that runs beside the program."""
    with Descriptor(path, os.O_RDONLY, brief=True) as descriptor, descriptor.stream("rb") as file:
        yield file


def read_start(path: str | os.PathLike[str], size: int) -> bytes:
    """Read the start of a file, with one call."""
    with Descriptor(path, os.O_RDONLY, brief=True) as descriptor:
        return os.read(descriptor.number, size)


def write_all(number: int, data: bytes, offset: int) -> None:
    """Write all of the data at the offset, even if the system takes a part at a time."""
    rest = memoryview(data)
    while rest:
        written = os.pwrite(number, rest, offset)
        rest, offset = rest[written:], offset + written


class _Closings:
    """Collects what the program closes while a number of the guard's is not yet listed."""

    def __enter__(self) -> _Closings:
        self._numbers = _closed_meanwhile[id(self)] = []
        self._numbers += _closing_now.values()
        return self

    def __exit__(self, *_: object) -> None:
        _closed_meanwhile.pop(id(self), None)

    def reach(self, number: int) -> bool:
        """Whether the program may have closed this number. It waits for a call that still may."""
        if not any(number in numbers for numbers in self._numbers):
            return False
        until = time.monotonic() + _MAX_CLOSING_SECONDS
        while time.monotonic() < until and any(number in n for n in list(_closing_now.values())):
            time.sleep(0.001)
        return True


def _holder_of(number: int) -> Descriptor | None:
    holder = _by_number[number]() if number in _by_number else None
    return holder if holder and number in (holder.number, holder._second_number) else None


def _is_guards(number: int) -> bool:
    holder = _holder_of(number)
    if holder is None or not hasattr(holder, "status"):
        return False
    return holder._is_behind(number) if number != holder.number else holder._is_intact()


@contextmanager
def _closing(numbers: range) -> Iterator[None]:
    try:
        _closing_now[id(numbers)] = numbers
        for closed in list(_closed_meanwhile.values()):
            closed.append(numbers)
        yield
    finally:
        _closing_now.pop(id(numbers), None)


def _close(original: Any, fd: Any) -> None:
    # Finalizers call this while the interpreter ends, when this module's names may be None.
    if _closed_meanwhile is None or type(fd) is not int:
        original(fd)
        return
    try:
        with _closing(range(fd, fd + 1)):
            if not _is_guards(fd):
                original(fd)
    except OSError:
        # Only now is it known to be a blind loop. Data loaders close too often to wait each time.
        with threads.between_tasks():
            raise


def _closerange(original: Any, low: int, high: int) -> None:
    with threads.between_tasks(), _closing(range(low, high)):
        for number in sorted(_by_number):
            if low <= number < high and _is_guards(number):
                if low < number:
                    original(low, number)
                low = number + 1
        if low < high:
            original(low, high)


def _dup2(original: Any, fd: int, fd2: int, *args: Any, **kwargs: Any) -> Any:
    if _closed_meanwhile is not None and _is_guards(fd2) and (holder := _holder_of(fd2)):
        holder._move(fd2 + 1)
    return original(fd, fd2, *args, **kwargs)


def _update_patches() -> None:
    """Patch `os` while a file is open or being opened, and restore it otherwise.

    One thread does so at a time, or another would rely on patches that are half made or undone.
    """
    with threads.holding(_patching, _MAX_PATCHING_SECONDS):
        # A signal handler or a finalizer can open a file meanwhile, so it is asked again.
        while _is_any_open() != bool(_patches):
            if _patches:
                _patches.pop().undo()
            else:
                patches = Patches()
                patches.wrap(os, "close", _close)
                patches.wrap(os, "closerange", _closerange)
                patches.wrap(os, "dup2", _dup2)
                _patches.append(patches)


def _is_any_open() -> bool:
    """Whether a file is open. Those being opened come first, since they get listed next."""
    if _closed_meanwhile:
        return True
    return any(holder.number >= 0 for each in list(_by_number.values()) if (holder := each()))


def _renew_lock() -> None:
    global _patching
    _patching = threading.RLock()


lifetime.after_fork(_renew_lock)
