"""Keeps a Sacred run folder up to date at a cost that depends only on what is new."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from .. import journal
from ..runtime.boundary import Boundary, report_problem
from ..runtime.settings import Settings
from ..runtime.worker import Worker
from . import metrics, stock_json
from .disk import PATIENCE_SECONDS, Content, DiskQueue
from .files import BLOCK_BYTES, replace_file
from .info import InfoTracker
from .layout import LOGS, OWNER_FILE, OWNER_VERSION, this_process
from .output import OutputEdit
from .pieces import Edit, PieceLog

#: The share of the run's time that refreshing metrics.json or info.json may take.
_REFRESH_SHARE = 0.002


class _JoinedFile:
    """A stock JSON file, and the log that is always at least as new."""

    def __init__(self, folder: Path, name: str) -> None:
        self.path = folder / name
        self.log = PieceLog(folder / journal.FOLDER / LOGS[name])
        self.due = 0.0
        self.commits_shown = 0


class RunFolder:
    """No method touches the disk on the caller's thread."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder = folder
        self._own = folder / journal.FOLDER
        self._settings = settings
        self._disk = DiskQueue(str(folder), settings)
        self._refresher = Worker("refresh")  # Apart, so that a long copy delays no append.
        self._metrics = _JoinedFile(folder, "metrics.json")
        self._info = _JoinedFile(folder, "info.json")
        self._metric_names: set[str] = set()
        self._tracker = InfoTracker(settings)
        self._has_info = False
        self._settled_bytes = 0
        self._open_line = ""
        self._small_files: dict[str, bytes] = {}
        self._waiting_files: set[str] = set()
        self._disk.write(self._claim)
        self._commit(self._metrics, [])

    def _claim(self) -> None:
        text = json.dumps({"version": OWNER_VERSION, **this_process()})
        self._own.mkdir(exist_ok=True)
        replace_file(self._own / OWNER_FILE, [text.encode()], self._own)

    def add_metrics(self, batch: Sequence[metrics.Series]) -> None:
        edits = metrics.as_edits(batch, self._metric_names)
        if self._commit(self._metrics, edits, [series.content() for series in batch]):
            self._metric_names.update(str(edit.key[0]) for edit in edits)

    def add_output(self, edit: OutputEdit) -> None:
        if not (edit.settled or edit.restart) and edit.open_line == self._open_line:
            return
        offset = 0 if edit.restart else self._settled_bytes
        settled = edit.settled.encode(errors="replace")
        data = settled + edit.open_line.encode(errors="replace")

        def write() -> None:
            with open(self.folder / "cout.txt", "r+b", opener=_creating) as file:
                file.seek(offset)
                file.write(data)
                file.truncate()

        content = Content("characters of output", len(edit.settled))
        if self._disk.write(write, len(data), [content]):
            self._settled_bytes, self._open_line = offset + len(settled), edit.open_line

    def add_info(self, info: dict[Any, Any], verify_seconds: float) -> None:
        if self._disk.in_trouble and verify_seconds != float("inf"):
            return  # The user holds it all, so nothing needs to queue up.
        edits: list[Edit] = []
        size = 0
        try:
            for edit in self._tracker.changes(info, verify_seconds):
                edits.append(edit)
                size += len(edit.data)
                if size > BLOCK_BYTES:
                    self._commit(self._info, edits)
                    edits, size = [], 0
        finally:
            if edits:
                self._commit(self._info, edits)
            self._has_info |= bool(info)

    def save_file(self, name: str, data: bytes) -> None:
        """Replace a small file. During an outage only its latest content waits."""
        self._small_files[name] = data

        def write() -> None:
            self._waiting_files.discard(name)
            replace_file(self.folder / name, [self._small_files[name]], self._own)

        if name not in self._waiting_files:
            self._waiting_files.add(name)
            self._disk.write(write)

    def _commit(
        self, file: _JoinedFile, edits: Sequence[Edit], contents: Iterable[Content] = ()
    ) -> bool:
        commit, size = file.log.prepare(edits)
        queued = self._disk.write(commit, size, contents)
        if queued:
            file.log.note_queued()
        return queued

    def refresh(self) -> None:
        """After the queued writes, bring the stock files up to date if the budget allows."""
        if not self._disk.in_trouble:
            self._disk.submit(self._start_refresh)

    def _start_refresh(self) -> None:
        if self._refresher.idle and any(map(self._is_due, (self._metrics, self._info))):
            self._refresher.submit(self._refresh)

    @staticmethod
    def _is_due(file: _JoinedFile) -> bool:
        return file.log.commits > file.commits_shown and time.monotonic() >= file.due

    def _refresh(self) -> None:
        for file in filter(self._is_due, (self._metrics, self._info)):
            began, commits = time.thread_time(), file.log.commits
            try:
                file.log.compact_if_worthwhile()
                replace_file(file.path, self._watched(file.log.document()), self._own)
                file.commits_shown = commits
            except OSError as error:
                message = f"cannot refresh {file.path} ({error.strerror}); its data is safe"
                report_problem(f"refreshing {file.path}", message)
            file.due = time.monotonic() + (time.thread_time() - began) / _REFRESH_SHARE

    def _watched(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        for block in blocks:
            if len(block) > 4096:
                self._refresher.note_progress()
                self._disk.note_progress()
            yield block

    def complete(self, info: dict[Any, Any]) -> None:
        """Write the stock files in their final form, and then drop the logs."""
        exact = None
        if (info or self._has_info) and not self._tracker.has_history:
            with Boundary("encoding info"):
                exact = stock_json.document(info)
        if exact is None or self._disk.in_trouble:
            self.add_info(info, float("inf"))

        def write_final_files() -> None:
            self._refresher.wait(float(24 * 3600))
            self._replace_for_good(self._metrics, None)
            if self._has_info or exact:
                self._replace_for_good(self._info, exact)

        self._disk.write(write_final_files)

    def _replace_for_good(self, file: _JoinedFile, exact: bytes | None) -> None:
        if exact or file.log.path.exists():  # A retry may find this one done.
            blocks = [exact] if exact else self._watched(file.log.document())
            replace_file(file.path, blocks, self._own, durable=True)
            file.log.path.unlink(missing_ok=True)

    def wait_briefly(self) -> None:
        """Callers of stock Sacred find a file written on return. They do here, on a good disk."""
        if not self._disk.failing:
            self._disk.wait(PATIENCE_SECONDS)

    def wait(self) -> bool:
        return self._disk.drain()

    def close(self) -> None:
        if not self.wait():
            report_problem(
                f"finishing {self.folder}",
                f"the files in {self.folder} are behind, as are info and the run's status; once "
                f"the disk works, `sacred-guard repair` restores what had reached it",
            )
        self._disk.finish()
        self._refresher.close()


def _creating(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o666)
