"""The nameless temporary file that holds the older items of every History in a process."""

from __future__ import annotations

import json
import os
import time
import weakref
from typing import Any

from ...runtime.boundary import is_guards_own, report_problem
from ...runtime.descriptors import Descriptor, write_all
from ...runtime.job_queue import JobQueue
from ...runtime.lifetime import PerProcess
from .. import codec
from ..files.disk import PATIENCE_SECONDS

_BACKLOG_BYTES = 1 << 20
_RETRY_SECONDS = 1.0


class SpillFile:
    """Holds chunks, for as long as one is alive. A forked child reads it, and writes its own."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._file: Descriptor | None = None
        self._size = 0
        self._unwritten: list[weakref.ref[Chunk]] = []
        self._retry_at = 0.0

    @classmethod
    def shared(cls, folder: str) -> SpillFile:
        files = _files.get()
        spill = files[folder]() if folder in files else None
        if spill is None:
            spill = cls(folder)
            files[folder] = weakref.ref(spill)
        return spill

    def store(self, chunk: Chunk, size: int) -> None:
        self._unwritten.append(weakref.ref(chunk))
        _jobs.get().submit(self._write_all, size)
        _jobs.get().wait(PATIENCE_SECONDS, _BACKLOG_BYTES)

    def read(self, offset: int, length: int) -> bytes:
        assert self._file is not None
        return os.pread(self._file.fileno(), length, offset)

    def _write_all(self) -> None:
        if time.monotonic() < self._retry_at:
            return
        count = len(self._unwritten)
        chunks = [chunk for ref in self._unwritten[:count] if (chunk := ref())]
        try:
            self._write(chunks)
        except OSError as error:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            report_problem("spilling", f"a History stays in memory until it can spill: {error}")
        else:
            del self._unwritten[:count]

    def _write(self, chunks: list[Chunk]) -> None:
        if self._file is None:
            if self._folder:
                os.makedirs(self._folder, exist_ok=True)
            self._file = Descriptor.nameless(self._folder)
        write_all(self._file.fileno(), b"".join(chunk.data or b"" for chunk in chunks), self._size)
        for chunk in chunks:
            chunk.offset = self._size
            chunk.data = None  # After the offset, for a reader on another thread.
            self._size += chunk.length


_files: PerProcess[dict[str, weakref.ref[SpillFile]]] = PerProcess(dict)
_jobs = PerProcess(lambda: JobQueue("history"))


class Chunk:
    """Items that have left memory, apart from any object in them that the codec cannot carry."""

    __slots__ = ("__weakref__", "_file", "_kept", "data", "length", "offset")

    def __init__(self, items: list[Any], folder: str) -> None:
        kept: list[Any] = []

        def keep(item: Any) -> int:
            kept.append(item)
            return len(kept) - 1

        try:
            data = codec.encode(items, keep)
        except (RecursionError, ValueError) as error:  # A cycle, or a vast integer.
            if not is_guards_own(error):
                raise
            kept.clear()
            data = json.dumps([{"unknown": keep(item)} for item in items]).encode()
        self._kept = tuple(kept)
        self.data: bytes | None = data
        self.length, self.offset = len(data), 0
        self._file = SpillFile.shared(folder)
        self._file.store(self, self.length)

    def load(self) -> list[Any]:
        data = self.data or self._file.read(self.offset, self.length)
        return codec.decode(data, self._kept.__getitem__)
