"""`captured_out`, `info` and `result` in the run's document, derived from their streams."""

from __future__ import annotations

import json
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

from ..changes import pieces
from .documents import Collection, Document, decode, size_of
from .streams import Streams

CUT_OUTPUT = "[sacred-guard: this is the tail of the output; `sacred-guard export` has it all]\n"
CUT_VALUE = "[sacred-guard: too large to show here; `sacred-guard export` has it all]"
#: The server rewrites a whole document for any change, so a live one is kept small.
LIVE_BYTES = 2 << 20
#: JSON takes no more than this many times the room of its BSON.
JSON_PER_BSON = 4
_INFO_BYTES_A_SECOND = 16 << 10
_INFO_LOG_MEMORY_BYTES = 32 << 20
_EMPTY_BYTES = 5


class _OutputTail:
    def __init__(self) -> None:
        self.settled = bytearray()
        self.open_line = b""
        self.cut = False
        self.seq = 0

    def follow(self, streams: Streams, limit: float) -> bool:
        """Read what is new. Returns whether the settled text has only grown."""
        only_grew = True
        for message in streams.read("output", self.seq):
            edit = decode(message.data)
            if message.restart:
                self.settled, self.cut, only_grew = bytearray(), False, False
            self.settled += edit["settled"]
            self.open_line, self.seq = edit["open_line"], message.next_seq
            if len(self.settled) + len(self.open_line) > limit:
                kept = max(1, int(min(limit, LIVE_BYTES)) // 2)
                self.settled, self.open_line = _end(self.settled, kept), _end(self.open_line, kept)
                self.cut, only_grew = True, False
        return only_grew

    def text(self) -> str:
        return CUT_OUTPUT * self.cut + (self.settled + self.open_line).decode()


def _end(text: Any, size: int) -> Any:
    return type(text)(text[-size:].decode(errors="ignore").encode())


class OutputView:
    def __init__(self, runs: Collection, streams: Streams, run_id: Any) -> None:
        self._runs, self._streams, self._run_id = runs, streams, run_id
        self._tail = _OutputTail()
        self._in_step = False

    def refresh(self) -> None:
        tail, was_in_step = self._tail, self._in_step
        seq, settled = tail.seq, len(tail.settled)
        self._in_step = False  # Stays so after an error, when the server's text is unknown.
        if tail.follow(self._streams, LIVE_BYTES) and was_in_step:
            kept = {"$substrBytes": ["$captured_out", 0, len(CUT_OUTPUT) * tail.cut + settled]}
            new = {"$literal": (tail.settled[settled:] + tail.open_line).decode()}
            text: Document = {"$concat": [kept, new]}
        else:
            text = {"$literal": tail.text()}
        if tail.seq and (tail.seq != seq or not was_in_step):
            self._runs.update_one({"_id": self._run_id}, [{"$set": {"captured_out": text}}])
        self._in_step = bool(tail.seq)

    def final(self, limit: float) -> tuple[str, bool]:
        """Return the text to show, and whether it is whole."""
        tail = _OutputTail()
        tail.follow(self._streams, limit)
        return tail.text(), not tail.cut


@contextmanager
def info_log(streams: Streams) -> Iterator[BinaryIO]:
    """Copy the `info` stream to a local log. Only one far past MongoDB's limit needs a file."""
    with tempfile.SpooledTemporaryFile(_INFO_LOG_MEMORY_BYTES) as log:
        for message in streams.read("info"):
            if message.restart:
                log.seek(0)
                log.truncate()
                log.write(pieces.HEADER)
            log.write(message.data)
        yield cast(BinaryIO, log)


class InfoView:
    def __init__(self, runs: Collection, streams: Streams, run_id: Any) -> None:
        self._runs, self._streams, self._run_id = runs, streams, run_id
        self._shown_bytes = 0
        self._shown_at = 0.0
        self.new_bytes = 0

    def refresh(self, *, at_any_cost: bool) -> None:
        """Show `info` again. A large one waits until a quarter is new, or its turn comes."""
        waited = time.monotonic() - self._shown_at
        allowance = 4 * self.new_bytes + _INFO_BYTES_A_SECOND * (waited + 1)
        if self.new_bytes and (at_any_cost or self._shown_bytes < allowance):
            info, _ = self.final(LIVE_BYTES)
            self._runs.update_one({"_id": self._run_id}, {"$set": {"info": info}})
            self._shown_at, self.new_bytes = time.monotonic(), 0

    def final(self, limit: float) -> tuple[Document, bool]:
        """Return as many keys as fit, the smallest first, and whether that is all of them."""
        info = self._read(JSON_PER_BSON * limit)
        sizes = {name: size_of({name: value}) - _EMPTY_BYTES for name, value in info.items()}
        for name in _by_priority(sizes):
            if sizes[name] > limit:
                del info[name]
                info[name if size_of({name: None}) < limit else "guard"] = CUT_VALUE
                limit -= len(name) + 2 * len(CUT_VALUE)
            else:
                limit -= sizes[name]
        return info, CUT_VALUE not in info.values()

    def _read(self, max_bytes: float) -> Document:
        """Parse up to this much JSON, and mark the keys past it as cut."""
        info: Document = {}
        with info_log(self._streams) as log:
            by_name: dict[str, pieces.Index] = {}
            sizes: Counter[str] = Counter()
            for key, spans in pieces.scan(log).items():
                name = str(key[0]) if len(key) > 2 else "guard"  # Else `info` is not split by key.
                by_name.setdefault(name, {})[key] = spans
                sizes[name] += pieces.size_of(spans)
            for name in _by_priority(sizes):
                max_bytes -= sizes[name]
                text = b"".join(pieces.render(log, by_name[name])) if max_bytes >= 0 else b""
                info |= json.loads(text) if text else {name: CUT_VALUE}
        self._shown_bytes = sum(sizes.values())
        return info


def _by_priority(sizes: Mapping[str, float]) -> list[str]:
    """Order the keys by size, after `metrics`, through which dashboards find the metrics."""
    return sorted(sizes, key=lambda name: (name != "metrics", sizes[name]))


def result_in(streams: Streams) -> Document:
    """Return the field `result`, if it was ever too large for a live run's document."""
    message = next(streams.read("result"), None)
    return {"result": json.loads(message.data)} if message else {}
