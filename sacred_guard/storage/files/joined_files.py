"""metrics.json and info.json, each joined from a log that is always at least as new."""

from __future__ import annotations

import json
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ...runtime.boundary import report_problem
from ...runtime.descriptors import reading
from ...runtime.settings import OWN_FOLDER
from ..changes import pieces
from ..changes.metrics import COLUMNS
from ..changes.pieces import Edit, Key
from .atomic import replace_file
from .layout import LOGS
from .piece_log import PieceLog

#: Joining a file may take this share of the time. So at Sacred's usual interval a small file is
#: joined at every beat, and a large one less often as it grows.
_JOIN_SHARE = 0.00025
#: With quicker beats, a run has this much more for the joins that a reader would miss most: when
#: the file lacks a notable share of its content, or when logging has paused.
_EXTRA_SECONDS = 0.03
_NOTABLE_SHARE = 0.1
_JOIN_SECONDS_A_BYTE = 1e-9


class JoinedFile:
    """One of Sacred's JSON files, and the log from which it is written."""

    def __init__(self, folder: Path, name: str, note_progress: Callable[[], None]) -> None:
        self.path = folder / name
        self.log = PieceLog(folder / OWN_FOLDER / LOGS[name])
        self._note_progress = note_progress
        self._joined_at, self._extra_seconds = time.monotonic(), _EXTRA_SECONDS
        self._join_seconds = 0.0
        self._size_when_joined = self._commits_shown = 0
        self._bytes_shown: dict[Key, int] = {}
        self._written = (0, 0)  # The file's size and its time of change.

    def move_to(self, folder: Path) -> None:
        self.path = folder / self.path.name
        self.log.path = folder / OWN_FOLDER / self.log.path.name

    def recover(self) -> None:
        """Bring the file up to date from the log that a killed run left in this folder."""
        if not self.log.path.exists():
            return
        if not self.path.exists() or self.log.path.stat().st_mtime >= self.path.stat().st_mtime:
            with reading(self.log.path) as file:
                self._replace(pieces.render(file, pieces.scan(file)), durable=True)
        self.log.path.unlink()

    @property
    def is_behind(self) -> bool:
        return self.log.commits > self._commits_shown

    def is_worth_joining(self, *, has_paused: bool) -> bool:
        """Whether a join would now cost no more than the time that it may take."""
        added = max(0, self.log.size - self._size_when_joined)
        is_missed = has_paused or added >= _NOTABLE_SHARE * self._written[0]
        allowed = self._earned_seconds() + (self._extra_seconds if is_missed else 0)
        expected = self._join_seconds + added * _JOIN_SECONDS_A_BYTE
        return not self._size_when_joined or expected <= allowed

    def _earned_seconds(self) -> float:
        return _JOIN_SHARE * (time.monotonic() - self._joined_at)

    def join(self) -> None:
        """Write the file from the log. After a failure, a later beat tries again."""
        began = time.thread_time()
        try:
            self.log.path.parent.mkdir(exist_ok=True)
            self.log.compact_if_worthwhile()
            self._write(durable=False)
        except OSError as error:
            message = f"cannot bring {self.path} up to date ({error.strerror}); trying again later"
            report_problem(f"joining {self.path}", message)
        self._join_seconds = time.thread_time() - began
        overdrawn = max(0.0, self._join_seconds - self._earned_seconds())
        self._extra_seconds = max(0.0, self._extra_seconds - overdrawn)
        self._joined_at, self._size_when_joined = time.monotonic(), self.log.size

    def finish(self, content: bytes | None = None) -> None:
        """Write the file for good, from the log unless its content is given, and drop the log."""
        self.log.path.parent.mkdir(exist_ok=True)
        if content:
            self._replace([content], durable=True)
        elif self.log.commits:
            self._write(durable=True)
        self.log.path.unlink(missing_ok=True)

    def _write(self, *, durable: bool) -> None:
        commits, index = self.log.commits, self.log.snapshot()
        written = self._replace(pieces.render(self.log.reader(), index), durable=durable)
        self._commits_shown, self._written = commits, _signature(written)
        self._bytes_shown = {key: pieces.size_of(spans) for key, spans in index.items()}

    def _replace(self, blocks: Iterable[bytes], *, durable: bool) -> os.stat_result:
        return replace_file(self.path, self._watched(blocks), self.log.path.parent, durable=durable)

    def _watched(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        for block in blocks:
            if len(block) > 4096:
                self._note_progress()
            yield block


class MetricsFile(JoinedFile):
    """metrics.json, in which points are added to whatever the file holds, as Sacred does it."""

    def append(self, edits: Sequence[Edit]) -> None:
        """Commit new points, which are given as by `metrics.as_edits`."""
        index = self.log.index
        begun = {edit.key for edit in edits if pieces.size_of(index.get(edit.key, ()))}
        self.log.commit(list(pieces.continuing(edits, begun)))

    def adopt_outside_changes(self) -> None:
        """If another writer has replaced the file, go on from that, with the points not shown yet.

        This is how a run resumes in an old folder, or from a copy of an old run's file.
        """
        try:
            status = os.stat(self.path)
        except (FileNotFoundError, NotADirectoryError):
            return
        if not stat.S_ISREG(status.st_mode) or (found := _signature(status)) == self._written:
            return
        try:
            with reading(self.path) as file:
                adopted = dict(_pieces_of(json.load(file)))
        except (ValueError, AttributeError):
            self._set_aside()
            return
        shown = {key: len(data) for key, data in adopted.items()}
        ours = self.log.snapshot()
        reader = pieces.SpanReader(self.log.reader())
        for key, spans in ours.items():
            new = b"".join(reader.read(spans))[self._bytes_shown.get(key, 0) :].lstrip(b",")
            if key[-2] == "list" and new:
                adopted[key] = b",".join(filter(None, [adopted.get(key), new]))
        self.log.commit(
            [Edit("delete", key) for key in ours]
            + [Edit("put", key, data) for key, data in adopted.items()]
        )
        self._written, self._bytes_shown = found, shown

    def _set_aside(self) -> None:
        kept = self.log.path.with_name(f"{self.path.name}.{os.urandom(3).hex()}.unreadable")
        self.path.rename(kept)
        report_problem(str(kept), f"{self.path} was not valid, and has been moved to {kept}")


def _pieces_of(metrics: dict[str, Any]) -> Iterator[tuple[Key, bytes]]:
    for name, series in metrics.items():
        if not isinstance(series, dict) or not series:
            yield (name, "value", 0), json.dumps(series).encode()
            continue
        for column, points in series.items():
            text = json.dumps(points, separators=(",", ":")).encode()
            if isinstance(points, list):
                yield (name, column, "list", 0), text[1:-1]
            elif column in COLUMNS:
                raise ValueError("no point could be added to this")
            else:
                yield (name, column, "value", 0), text


def _signature(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns
