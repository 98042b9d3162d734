"""A JSON document kept as encoded pieces in an append-only log.

Saving a change costs what the change weighs. Joining the pieces into the document is a file copy,
which parses nothing and does not hold the GIL. docs/formats.md has the layout.
"""

from __future__ import annotations

import io
import json
import os
import shutil
import threading
from array import array
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple, Protocol, Union

from ...model.errors import InputError
from ..files.atomic import BLOCK_BYTES, is_at

HEADER = b'{"format":"sacred-guard pieces","version":1}\n'
_RECENT_BYTES = 4 << 20
_SCATTERED_SPANS = 4_000
_dumps = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

#: Dict keys and list indices, then "value", "list" or "dict", then the number of the piece.
Key = tuple[Union[str, int], ...]
#: For each key, the offset and the length of each of its spans, in turn.
Index = dict[Key, "array[int]"]


class Edit(NamedTuple):
    action: Literal["put", "append", "delete"]
    key: Key
    data: bytes = b""


def encode(edits: Sequence[Edit]) -> bytes:
    """One record. A reader applies all of it or, if it was cut short, none."""
    head = _head((edit.action, edit.key, len(edit.data)) for edit in edits)
    return b"".join([head, *(edit.data for edit in edits)])


def _head(entries: Iterable[tuple[str, Key, int]]) -> bytes:
    return _dumps(list(entries)).encode() + b"\n"


def _apply(index: Index, entries: Iterable[Any], offset: int) -> None:
    for action, key, length in entries:
        key = tuple(key)
        if action == "delete":
            index.pop(key, None)
        elif action == "put" or key not in index:
            index[key] = array("q", (offset, length))
        else:
            index[key].extend((offset, length))
        offset += length


def scan(file: BinaryIO) -> Index:
    """Index the whole records of a log."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    header = file.readline(len(HEADER))
    if not HEADER.startswith(header):
        raise InputError("the guard's log is damaged, or from a later release of sacred-guard")
    index: Index = {}
    while (line := file.readline()).endswith(b"\n"):
        try:
            entries = json.loads(line)
            end = file.tell() + sum(max(0, length) for _, _, length in entries)
        except (ValueError, TypeError):
            break  # A power cut can leave zeros where the last record should be.
        if end > size:
            break
        _apply(index, entries, file.tell())
        file.seek(end)
    return index


class _Readable(Protocol):
    def seek(self, offset: int, whence: int = ..., /) -> int: ...
    def read(self, size: int, /) -> bytes: ...


class _SpanReader:
    """Reads the log's scattered end in one go: each read lets go of the GIL for up to 5 ms."""

    def __init__(self, file: _Readable) -> None:
        self._file = file
        self._recent_start = file.seek(max(0, file.seek(0, os.SEEK_END) - _RECENT_BYTES))
        self._recent = file.read(_RECENT_BYTES)

    def read(self, spans: Sequence[int]) -> Iterator[bytes]:
        for offset, length in zip(spans[::2], spans[1::2]):
            start = offset - self._recent_start
            if start >= 0 and start + length <= len(self._recent):
                yield self._recent[start : start + length]
                continue
            self._file.seek(offset)
            for done in range(0, length, BLOCK_BYTES):
                yield self._file.read(min(BLOCK_BYTES, length - done))


def render(file: _Readable, index: Index) -> Iterator[bytes]:
    """The document as JSON, a block at a time."""
    tree: dict[Any, Any] = {}
    for key, spans in index.items():
        node = tree
        for part in key[:-2]:
            node = node.setdefault(part, {})
        node.setdefault(None, []).append((key[-1], key[-2], spans))
    yield from _render(tree, _SpanReader(file), b"\n")


def _render(node: dict[Any, Any], reader: _SpanReader, newline: bytes) -> Iterator[bytes]:
    if None in node:
        pieces = sorted(node[None])
        brackets = {"value": b"", "list": b"[]", "dict": b"{}"}[pieces[0][1]]
        yield brackets[:1]
        for position, (_, _, spans) in enumerate(pieces):
            yield b"," if position else b""
            yield from reader.read(spans)
        yield brackets[1:]
        return
    is_list = any(isinstance(part, int) for part in node)
    yield b"[" if is_list else b"{"
    for position, part in enumerate(sorted(node)):
        label = b"" if is_list else json.dumps(part).encode() + b": "
        yield (b"," if position else b"") + newline + b"  " + label
        yield from _render(node[part], reader, newline + b"  ")
    yield newline + (b"]" if is_list else b"}")


class _Cursor:
    """A position of its own in a file that another thread appends to."""

    def __init__(self, file: BinaryIO, lock: threading.RLock) -> None:
        self._file, self._lock, self._position = file, lock, 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with self._lock:
            self._position = self._file.seek(offset, whence)
        return self._position

    def read(self, size: int) -> bytes:
        with self._lock:
            self._file.seek(self._position)
            data = self._file.read(size)
        self._position += len(data)
        return data


class PieceLog:
    """One thread commits while another reads and compacts.

    The file is kept open, so no piece is lost when the program moves or removes its folder.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.commits = 0
        self._file: BinaryIO | None = None
        self._index: Index = {}
        self.size = 0
        self._lock = threading.RLock()

    def commit(self, edits: Sequence[Edit]) -> None:
        """Add one record. After an error the log is as it was, and the call can be repeated."""
        record = memoryview((b"" if self.size else HEADER) + encode(edits))
        entries = [(edit.action, edit.key, len(edit.data)) for edit in edits]
        with self._lock:
            if self._file is None:
                self._file = open(self.path, "w+b", buffering=0)  # noqa: SIM115
            self._file.seek(self.size)
            try:
                written = 0
                while written < len(record):
                    written += self._file.write(record[written:])
            except OSError:
                self._file.truncate(self.size)
                raise
            self.size += len(record)
            _apply(self._index, entries, self.size - sum(length for _, _, length in entries))
            self.commits += 1

    def __contains__(self, key: Key) -> bool:
        return key in self._index

    def snapshot(self) -> Index:
        with self._lock:
            return {key: spans[:] for key, spans in self._index.items()}

    def document(self, index: Index | None = None) -> Iterator[bytes]:
        """The document as it is now, or as it was at a snapshot since the last compaction."""
        index = self.snapshot() if index is None else index
        return render(self._cursor(), index)

    def pieces(self) -> dict[Key, bytes]:
        index = self.snapshot()
        reader = _SpanReader(self._cursor())
        return {key: b"".join(reader.read(spans)) for key, spans in index.items()}

    def _cursor(self) -> _Readable:
        return _Cursor(self._file, self._lock) if self._file else io.BytesIO()

    def compact_if_worthwhile(self) -> None:
        """Gather each key's spans and shed replaced ones, so that the index stays small.

        This also puts the log back at its path, if it is no longer there.
        """
        with self._lock:
            old, index, size = self._file, self.snapshot(), self.size
        lengths = {key: sum(spans[1::2]) for key, spans in index.items()}
        scattered = sum(len(spans) // 2 - 1 for spans in index.values())
        is_tidy = scattered < _SCATTERED_SPANS and size < 2 * sum(lengths.values()) + BLOCK_BYTES
        if old is None or (is_tidy and is_at(old, self.path)):
            return
        temporary, reader = self.path.with_suffix(".tmp"), _SpanReader(self._cursor())
        try:
            with open(temporary, "w+b", BLOCK_BYTES) as new:
                new.write(HEADER + _head(("put", key, length) for key, length in lengths.items()))
                for spans in index.values():
                    new.writelines(reader.read(spans))
                # First what was committed meanwhile, so that commits wait only for what follows.
                caught_up = self.size
                new.writelines(_SpanReader(self._cursor()).read((size, caught_up - size)))
                with self._lock:
                    old.seek(caught_up)
                    shutil.copyfileobj(old, new, BLOCK_BYTES)
                    compacted, size = scan(new), new.seek(0, os.SEEK_END)
                    os.replace(temporary, self.path)
                    self._file = open(os.dup(new.fileno()), "r+b", buffering=0)  # noqa: SIM115
                    self._index, self.size = compacted, size
            old.close()
        finally:
            temporary.unlink(missing_ok=True)

    def close(self) -> None:
        if self._file:
            self._file.close()
