"""Writes one run's records to its folders and mirrors."""

from __future__ import annotations

import errno
import os
import re
from collections import deque
from collections.abc import Callable
from pathlib import Path

from ..model import Process
from ..runtime import folders, reporter_pipe
from ..runtime.boundary import Ignoring, is_guards_own, report_problem
from ..runtime.descriptors import Descriptor
from .encoder import Encoder, SourceFinder, encode
from .format import END, FOLLOWED, PATTERN, Record

Destination = Callable[[bytes], None]

_MAX_WAITING_BYTES = 4 << 20
_MAX_BACKLOG_BYTES = 512 << 10
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.EBADF, errno.ESTALE)


class _File:
    """One copy of a journal. It follows a rename of its folder, and once removed it stays so."""

    def __init__(self, path: Path) -> None:
        self.path, self.is_gone = path, False
        self._waiting = bytearray()
        self._folder = Descriptor(path.parent, os.O_RDONLY)
        try:
            Descriptor(path, os.O_WRONLY | os.O_CREAT, brief=True).close()
        except OSError:
            self.close()
            raise

    def __call__(self, lines: bytes) -> None:
        if len(self._waiting) < _MAX_WAITING_BYTES and not self.is_gone:
            self._waiting += lines
        try:
            if self._waiting:
                self._write()
        except OSError as error:
            if not is_guards_own(error):
                raise
            if error.errno in _GONE:
                self.is_gone, self._waiting = True, bytearray()
            else:
                report_problem(str(self.path), f"cannot write the journal, and will retry: {error}")

    def _write(self) -> None:
        flags = os.O_WRONLY | os.O_APPEND
        with Descriptor(self.path.name, flags, brief=True, folder=self._folder) as file:
            while self._waiting:
                del self._waiting[: os.write(file.number, self._waiting)]

    def close(self) -> None:
        self._folder.close()


class JournalWriter:
    """Collects a journal's lines, and hands them to each destination when it is flushed.

    Any thread may add a destination or a line. The rest is the monitor thread's to call.
    """

    def __init__(self, process: Process, find_source: SourceFinder) -> None:
        self.process, self.has_mirror = process, False
        self._encoder = Encoder(find_source)
        self._name = PATTERN.replace(
            "*", re.sub(r"[^\w.-]", "_", f"{process.host}-{process.pid}-{os.urandom(3).hex()}")
        )
        self._header = encode(process)
        self._files: list[_File] = []
        self._readers_copy: _File | None = None
        self._destinations: list[Destination] = []
        self._joining: deque[Destination] = deque()
        self._unwritten: deque[bytes] = deque()
        self._backlog = bytearray()  # Lets a destination that comes late catch up.

    @property
    def folders(self) -> list[Path]:
        return [path.parent for path in self.paths]

    @property
    def paths(self) -> list[Path]:
        return [file.path for file in self._files if not file.is_gone]

    def add_folder(self, folder: Path, *, parents: bool = False) -> None:
        """Keep a copy here. It is made at once, or it could appear as its folder is removed."""
        if folder not in self.folders:
            if parents:
                folders.make_folder(folder)
            else:
                folder.mkdir(exist_ok=True)
            file = _File(folder / self._name)
            self._join(file)
            self._files.append(file)
            reporter_pipe.note_journal(file.path)

    def add_mirror(self, mirror: Destination) -> None:
        self.has_mirror = True
        self._join(mirror)

    def readable_path(self, spare: Path) -> Path:
        """The path of a copy that another process can read. If none has one, it goes in `spare`."""
        if not self._readers_copy:
            if kept := [file.path for file in self._files if file.path.exists()]:
                return kept[0]
            self._readers_copy = _File(spare / self._name)
            self._join(self._readers_copy)
        return self._readers_copy.path

    def _join(self, destination: Destination) -> None:
        destination(self._header)
        self._joining.append(destination)

    def add_line(self, line: bytes) -> None:
        self._unwritten.append(line)

    def add(self, record: Record, worker: int = 0) -> None:
        self.add_line(self._encoder.encode(record, worker))

    def flush(self) -> None:
        lines = b"".join(self._unwritten.popleft() for _ in range(len(self._unwritten)))
        for destination in self._destinations if lines else ():
            destination(lines)
        if len(self._backlog) < _MAX_BACKLOG_BYTES:
            self._backlog += lines
        while self._joining:
            self._destinations.append(self._joining.popleft())
            if self._backlog:
                self._destinations[-1](bytes(self._backlog))
            if len(self._backlog) >= _MAX_BACKLOG_BYTES:
                self._encoder.forget_keys()

    def close(self) -> None:
        self.add_line(END)
        self.flush()
        self._backlog.clear()
        for file in filter(None, [*self._files, self._readers_copy]):
            file.close()

    def note_successor(self) -> None:
        """Record, after `close`, that the process has begun another trial."""
        for file in self._files:
            with Ignoring(OSError), open(file.path, "r+b") as opened:
                opened.seek(0, os.SEEK_END)
                opened.write(FOLLOWED)
