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
from ...runtime.settings import OWN_FOLDER
from ..changes import pieces
from ..changes.pieces import Edit, Key, PieceLog
from .atomic import replace_file
from .layout import LOGS

#: Joining may take this share of the run's time. So at Sacred's usual interval a small file is
#: joined at every beat, and a large one less often as it grows.
_JOIN_SHARE = 0.0005
#: With quicker beats, this much more is spent on the joins that a reader would miss most: when the
#: file lacks a notable share of its content, or when logging has paused.
_JOIN_ALLOWANCE_SECONDS, _NOTABLE_SHARE = 0.03, 0.05
_JOIN_SECONDS_A_BYTE = 1e-9


class JoinedFile:
    def __init__(self, folder: Path, name: str, note_progress: Callable[[], None]) -> None:
        self.path = folder / name
        self.log = PieceLog(folder / OWN_FOLDER / LOGS[name])
        self._note_progress = note_progress
        self._joined_at, self._allowance_seconds = time.monotonic(), _JOIN_ALLOWANCE_SECONDS
        self._last_join = (0.0, 0)  # Its CPU seconds, and the size of the log then.
        self._commits_shown = self._commits_when_weighed = 0
        self._bytes_shown: dict[Key, int] = {}
        self._written: tuple[int, int] | None = None

    def move_to(self, folder: Path) -> None:
        self.path = folder / self.path.name
        self.log.path = folder / OWN_FOLDER / self.log.path.name

    def recover(self) -> None:
        """Bring the file up to date from the log that a killed run left in this folder."""
        if not self.log.path.exists():
            return
        if not self.path.exists() or self.log.path.stat().st_mtime >= self.path.stat().st_mtime:
            with open(self.log.path, "rb") as file:
                blocks = pieces.render(file, pieces.scan(file))
                replace_file(self.path, self._watched(blocks), self.log.path.parent, durable=True)
        self.log.path.unlink()

    def commit(self, edits: Sequence[Edit]) -> None:
        if not self.log.commits:
            self.log.path.parent.mkdir(exist_ok=True)
        self.log.commit(edits)

    @property
    def is_behind(self) -> bool:
        return self.log.commits > self._commits_shown

    def weigh_joining(self) -> bool:
        """Whether to join now. Logging has paused if nothing was committed since the last call."""
        has_paused = self.log.commits == self._commits_when_weighed
        self._commits_when_weighed = self.log.commits
        seconds, size = self._last_join
        added, shown = max(0, self.log.size - size), self._written[0] if self._written else 0
        is_missed = has_paused or added >= _NOTABLE_SHARE * shown
        affordable = self._earned_seconds + is_missed * self._allowance_seconds
        return not size or seconds + added * _JOIN_SECONDS_A_BYTE <= affordable

    @property
    def _earned_seconds(self) -> float:
        return _JOIN_SHARE * (time.monotonic() - self._joined_at)

    def join(self) -> None:
        began = time.thread_time()
        try:
            self.log.path.parent.mkdir(exist_ok=True)
            self.log.compact_if_worthwhile()
            self._write(durable=False)
        finally:
            self._last_join = time.thread_time() - began, self.log.size
            left = self._allowance_seconds + self._earned_seconds - self._last_join[0]
            self._allowance_seconds = min(max(0.0, left), _JOIN_ALLOWANCE_SECONDS)
            self._joined_at = time.monotonic()

    def finish(self, content: bytes | None = None) -> None:
        """Write the file for good, from the log unless its content is given, and drop the log."""
        self.log.path.parent.mkdir(exist_ok=True)
        if content:
            replace_file(self.path, [content], self.log.path.parent, durable=True)
        elif self.log.commits:
            self._write(durable=True)
        self.log.path.unlink(missing_ok=True)

    def _write(self, *, durable: bool) -> None:
        commits, index = self.log.commits, self.log.snapshot()
        blocks = self._watched(self.log.document(index))
        written = replace_file(self.path, blocks, self.log.path.parent, durable=durable)
        self._commits_shown, self._written = commits, _signature(written)
        self._bytes_shown = {key: sum(spans[1::2]) for key, spans in index.items()}

    def _watched(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        for block in blocks:
            if len(block) > 4096:
                self._note_progress()
            yield block


class MetricsFile(JoinedFile):
    """Sacred adds each beat's points to whatever metrics.json holds, whoever put it there."""

    def append(self, edits: Sequence[Edit]) -> None:
        """Commit new points. The edits are those of a document that is still empty."""
        continued = {edit.key for edit in edits if edit.key in self.log}
        # A column that was empty in an adopted file is a piece of its own, which now gives way.
        empty = {(*edit.key[:-2], "value", 0) for edit in edits if edit.key not in continued}
        joined = [Edit("delete", key) for key in empty if key in self.log]
        for edit in edits:
            joined.append(edit._replace(data=b"," + edit.data) if edit.key in continued else edit)
            continued.discard(edit.key)
        self.commit(joined)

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
            adopted = dict(_pieces_of(json.loads(self.path.read_bytes())))
        except (ValueError, AttributeError):
            self._set_aside()
            return
        shown = {key: len(data) for key, data in adopted.items()}
        ours = self.log.pieces()
        for key, data in ours.items():
            if key[-2] == "list" and (new := data[self._bytes_shown.get(key, 0) :].lstrip(b",")):
                adopted.pop((*key[:-2], "value", 0), None)  # The column was empty.
                adopted[key] = b",".join(filter(None, [adopted.get(key), new]))
        self.commit(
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
            if isinstance(points, list) and points:
                yield (name, column, "list", 0), text[1:-1]
            else:
                yield (name, column, "value", 0), text


def _signature(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns
