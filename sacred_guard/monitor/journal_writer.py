"""Gets a recording's lines to their folder, without ever making the caller wait."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path

from .. import journal
from ..model import Process
from ..runtime.boundary import report_problem
from ..runtime.worker import Worker
from ..storage.files import Append

_MOST_WAITING_BYTES = 4 << 20


class _File:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.waiting = bytearray()
        self._unfinished: Append | None = None

    def write(self) -> None:
        try:
            if not self.path.parent.is_dir():
                self.path.parent.mkdir(parents=True, exist_ok=True)
            while self._unfinished or self.waiting:
                if self._unfinished is None:
                    data = bytes(self.waiting)
                    del self.waiting[: len(data)]
                    self._unfinished = Append(self.path, data)
                self._unfinished()
                self._unfinished = None
        except OSError as error:
            report_problem(str(self.path), f"cannot write the journal, and will retry: {error}")


class JournalWriter:
    """Holds the lines back until it is known where they belong."""

    def __init__(self, process: Process) -> None:
        self._name = journal.PATTERN.replace(
            "*", re.sub(r"[^\w.-]", "_", f"{process.host}-{process.pid}-{os.urandom(3).hex()}")
        )
        self._header = journal.encode(process)
        self._so_far = bytearray()  # Lets a destination that comes late catch up.
        self._files: dict[Path, _File] = {}
        self._mirrors: list[Callable[[bytes], None]] = []
        self._worker = Worker("journal")

    @property
    def placed(self) -> bool:
        return bool(self._files)

    def add_folder(self, folder: Path) -> None:
        if folder not in self._files:
            file = _File(folder / self._name)
            file.waiting += self._header + self._so_far
            self._files[folder] = file
            self._worker.submit(file.write)

    def add_mirror(self, mirror: Callable[[bytes], None]) -> None:
        mirror(self._header + self._so_far)
        self._mirrors.append(mirror)

    def write(self, lines: bytes) -> None:
        if len(self._so_far) < _MOST_WAITING_BYTES // 8:
            self._so_far += lines
        for file in list(self._files.values()):
            if len(file.waiting) < _MOST_WAITING_BYTES:
                file.waiting += lines
            if self._worker.stuck_seconds < 1:
                self._worker.submit(file.write)
        for mirror in self._mirrors:
            mirror(lines)

    def close(self) -> None:
        for file in self._files.values():
            self._worker.submit(file.write)
        self._worker.wait(patience=2)
        self._worker.close()
