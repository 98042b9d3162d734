"""cout.txt, which is appended to, and whose last line may be redrawn."""

from __future__ import annotations

import os
from pathlib import Path

from ...runtime.descriptors import Descriptor, write_all
from ..changes.output import OutputEdit


class OutputFile:
    """Writes a run's output after whatever the file held, such as that of an earlier attempt."""

    def __init__(self) -> None:
        self._file: Descriptor | None = None
        self._settled_bytes = self._open_line_bytes = 0
        self._writing_at: int | None = None

    def write(self, edit: OutputEdit, path: Path) -> None:
        """Apply the edit. After an error, the call can be repeated."""
        number = self.open(path)
        settled, open_line = (text.encode(errors="replace") for text in edit[:2])
        kept = 0 if edit.restart else self._settled_bytes
        if self._writing_at is None:
            void = self._settled_bytes - kept + self._open_line_bytes
            self._writing_at = max(0, os.lseek(number, 0, os.SEEK_END) - void)
        write_all(number, settled + open_line, self._writing_at)
        if self._open_line_bytes or edit.restart:
            os.ftruncate(number, self._writing_at + len(settled) + len(open_line))
        self._writing_at = None
        self._settled_bytes, self._open_line_bytes = kept + len(settled), len(open_line)

    def open(self, path: Path) -> int:
        """Return the descriptor of the file at the path, or the old one if its folder is away."""
        if self._file is None or (not self._file.is_at(path) and path.parent.exists()):
            self._file = Descriptor(path, os.O_WRONLY | os.O_CREAT)
        return self._file.fileno()

    def close(self) -> None:
        if self._file:
            self._file.close()
