"""The guard's open files, kept safe from a program that closes every descriptor.

Daemonising code calls `os.closerange`, or `os.close` in a loop. The numbers of the guard's files
would then go to the program's next files, and a nameless file would be gone for good. So while the
guard has a file open, those two functions pass over it, and `os.dup2` moves it out of the way.

Native code can still close it. For that case a file that stays open has a high number, which the
system gives out last. A write then fails with `EBADF`, and `fileno` opens the file again.
"""

from __future__ import annotations

import errno
import functools
import operator
import os
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

from .boundary import Ignoring
from .patches import Patches

with Ignoring(ImportError):  # Windows lacks it, and there only `repair` and `export` open files.
    import fcntl

_USUAL_LIMIT = 1024
_ONLY_AT_FIRST = os.O_CREAT | os.O_EXCL | os.O_TRUNC
_system_close = os.close

_by_number: dict[int, weakref.ref[Descriptor]] = {}
#: The patches on `os`, for as long as a file is open.
_patches: list[Patches] = []
#: For each descriptor that is being opened, the numbers that the program has closed meanwhile.
_closed_meanwhile: dict[int, list[range]] = {}


class Descriptor:
    """An open file or folder. It is closed by `close`, by `with`, or with its last reference.

    Pass it, or `fileno()`, to the system's calls. A path that every point takes can use `number`
    instead, which costs nothing, and call `fileno()` only after `EBADF`. A `brief` descriptor
    serves for one task, and saves the two system calls that give it a high number.
    """

    number = -1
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
        _patch_os()
        while True:
            closed: list[range] = []
            _closed_meanwhile[id(self)] = closed
            try:
                self._take(os.open(self.path, flags, mode, dir_fd=self._folder))
                with Ignoring(OSError):
                    #: The file's status when it was opened.
                    self.status = os.fstat(self.number)
                    # Until the number was listed, the program could close it and get it anew.
                    is_in_doubt = any(self.number in numbers for numbers in closed)
                    if not is_in_doubt or self.is_at(self.path):
                        break
            finally:
                _closed_meanwhile.pop(id(self), None)
            self._forget()
            flags &= ~os.O_EXCL
        _patch_os()  # Another thread may have closed the last file meanwhile.
        if not self._is_brief and hasattr(os, "sysconf"):
            with Ignoring(OSError):  # No high number is free.
                self._move(min(os.sysconf("SC_OPEN_MAX"), _USUAL_LIMIT) * 3 // 4)

    def _take(self, number: int) -> None:
        if stale := _holder_of(number):
            stale._forget()
        self.number, self._release = number, functools.partial(_system_close, number)
        _by_number[number] = weakref.ref(self)

    def _forget(self) -> None:
        self.number, self._release = -1, int

    def _move(self, lowest: int) -> None:
        old = self.number
        self._take(fcntl.fcntl(old, fcntl.F_DUPFD_CLOEXEC, lowest))
        _system_close(old)

    def _is_intact(self) -> bool:
        """Whether the number still stands for this file. If not, the number is given up."""
        with Ignoring(OSError):
            now = os.fstat(self.number)
            # Once a nameless file is closed, the next file that is made can get its inode.
            has_gained_name = now.st_nlink and not self.status.st_nlink
            if os.path.samestat(self.status, now) and not has_gained_name:
                return True
        self._forget()
        return False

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
            _unpatch_os_if_unused()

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
    """Read the start of a file, as the monitor does many times a second.

    A `Descriptor` would take twice as long. So the number is not kept from the program, but is
    given up if the program closes it, and the file is opened again.
    """
    while True:
        closed: list[range] = []
        _closed_meanwhile[id(closed)] = closed
        number = -1
        try:
            number = os.open(path, os.O_RDONLY)
            if not (closed and any(number in numbers for numbers in closed)):
                return os.read(number, size)
        finally:
            _closed_meanwhile.pop(id(closed), None)
            if number >= 0 and not (closed and any(number in numbers for numbers in closed)):
                _system_close(number)


def write_all(number: int, data: bytes, offset: int) -> None:
    """Write all of the data at the offset, even if the system takes a part at a time."""
    rest = memoryview(data)
    while rest:
        written = os.pwrite(number, rest, offset)
        rest, offset = rest[written:], offset + written


def _holder_of(number: int) -> Descriptor | None:
    holder = _by_number[number]() if number in _by_number else None
    return holder if holder and holder.number == number else None


def _is_guards(number: int) -> bool:
    holder = _holder_of(number)
    return holder is not None and hasattr(holder, "status") and holder._is_intact()


def _note_closing(numbers: range) -> None:
    for closed in list(_closed_meanwhile.values()):
        closed.append(numbers)


def _close(original: Any, fd: Any) -> None:
    # Finalizers call this while the interpreter ends, when this module's names may be None.
    if _closed_meanwhile is None or type(fd) is not int:
        original(fd)
    elif not _is_guards(fd):
        _note_closing(range(fd, fd + 1))
        original(fd)


def _closerange(original: Any, low: int, high: int) -> None:
    _note_closing(range(low, high))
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


def _patch_os() -> None:
    if not _patches:
        _patches.append(patches := Patches())
        patches.wrap(os, "close", _close)
        patches.wrap(os, "closerange", _closerange)
        patches.wrap(os, "dup2", _dup2)


def _is_any_open() -> bool:
    return any(map(_holder_of, list(_by_number)))


def _unpatch_os_if_unused() -> None:
    if not _is_any_open():
        with Ignoring(IndexError):
            while True:
                _patches.pop().undo()
        if _is_any_open():  # Another thread has opened one meanwhile.
            _patch_os()
