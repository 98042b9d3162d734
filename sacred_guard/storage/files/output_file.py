"""cout.txt, which is appended to, and whose last line may be redrawn."""

from __future__ import annotations

import os
from pathlib import Path
from typing import BinaryIO

from ..changes.output import OutputEdit
from .atomic import is_at


class OutputFile:
    """Leaves alone whatever text the file had from elsewhere, such as an earlier attempt."""

    def __init__(self) -> None:
        self._file: BinaryIO | None = None
        self._settled_bytes = self._open_line_bytes = 0
        self._writing_at: int | None = None

    def write(self, edit: OutputEdit, path: Path) -> None:
        """After an error, it can be called again with the same edit."""
        file = self.open(path)
        settled, open_line = (text.encode(errors="replace") for text in edit[:2])
        kept = 0 if edit.restart else self._settled_bytes
        if self._writing_at is None:
            void = self._settled_bytes - kept + self._open_line_bytes
            self._writing_at = max(0, file.seek(0, os.SEEK_END) - void)
        text, done = memoryview(settled + open_line), 0
        while done < len(text):
            done += os.pwrite(file.fileno(), text[done:], self._writing_at + done)
        if self._open_line_bytes or edit.restart:
            file.truncate(self._writing_at + done)
        self._writing_at = None
        self._settled_bytes, self._open_line_bytes = kept + len(settled), len(open_line)

    def open(self, path: Path) -> BinaryIO:
        """While the folder is not at its path, as during a rename, the open file still serves."""
        if self._file is None or (not is_at(self._file, path) and path.parent.exists()):
            reopened = open(path, "r+b", buffering=0, opener=_creating)  # noqa: SIM115
            self.close()
            self._file = reopened
        return self._file

    def close(self) -> None:
        if self._file:
            self._file.close()


def _creating(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o666)
