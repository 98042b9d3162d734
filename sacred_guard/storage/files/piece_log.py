"""The file that holds the pieces of a JSON document while its run is live."""

from __future__ import annotations

import io
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from ...runtime.descriptors import Descriptor, write_all
from ..changes import pieces
from ..changes.pieces import HEADER, Edit, Index, SpanReader
from .atomic import BLOCK_BYTES

_MAX_SCATTERED_SPANS = 4_000
_ANEW = os.O_RDWR | os.O_CREAT | os.O_TRUNC


class PieceLog:
    """A log of pieces, to which one thread commits while another reads and compacts it.

    The file is kept open, so no piece is lost when the program moves or replaces its folder.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.commits = self.size = 0
        self.index: Index = {}
        self._file: Descriptor | None = None
        self._lock = threading.RLock()

    def commit(self, edits: Sequence[Edit]) -> None:
        """Add one record. After an error the log is as it was, and the call can be repeated."""
        record = (b"" if self.size else HEADER) + pieces.encode(edits)
        entries = [(edit.action, edit.key, len(edit.data)) for edit in edits]
        with self._lock:
            if self._file is None:
                self.path.parent.mkdir(exist_ok=True)
                self._file = Descriptor(self.path, _ANEW)
            number = self._file.fileno()
            try:
                write_all(number, record, self.size)
            except OSError:
                os.ftruncate(number, self.size)
                raise
            self.size += len(record)
            pieces.add_to_index(self.index, entries, self.size - pieces.data_bytes(edits))
            self.commits += 1

    @property
    def is_removed(self) -> bool:
        return self._file is not None and not os.fstat(self._file.fileno()).st_nlink

    def snapshot(self) -> Index:
        """Copy the index. The copy holds until the log is compacted."""
        with self._lock:
            return {key: spans[:] for key, spans in self.index.items()}

    def reader(self) -> BinaryIO:
        """Return the file for one thread to read. Commits leave its position alone."""
        with self._lock:
            return self._file.stream("rb", 0) if self._file else io.BytesIO()

    def compact_if_worthwhile(self) -> None:
        """Gather each key's spans and shed replaced ones, so that the index stays small.

        This also puts the log back at its path, if it is no longer there.
        """
        with self._lock:
            old, index, size = self._file, self.snapshot(), self.size
        lengths = {key: pieces.size_of(spans) for key, spans in index.items()}
        is_scattered = sum(len(spans) // 2 - 1 for spans in index.values()) >= _MAX_SCATTERED_SPANS
        is_bloated = size >= 2 * sum(lengths.values()) + BLOCK_BYTES
        if old is None or (not (is_scattered or is_bloated) and old.is_at(self.path)):
            return
        temporary, reader = self.path.with_suffix(".tmp"), SpanReader(self.reader())
        try:
            new = Descriptor(temporary, _ANEW)
            with new.stream("r+b", BLOCK_BYTES) as file:
                file.write(HEADER + pieces.head_of(("put", *entry) for entry in lengths.items()))
                for spans in index.values():
                    file.writelines(reader.read(spans))
                # First what was committed meanwhile, so that commits wait only for what follows.
                caught_up = self.size
                file.writelines(reader.read((size, caught_up - size)))
                with self._lock:
                    file.writelines(reader.read((caught_up, self.size - caught_up)))
                    index, size = pieces.scan(file), file.seek(0, os.SEEK_END)
                    os.replace(temporary, self.path)
                    new.path = self.path
                    self._file, self.index, self.size = new, index, size
            old.close()
        finally:
            temporary.unlink(missing_ok=True)

    def close(self) -> None:
        if self._file:
            self._file.close()
