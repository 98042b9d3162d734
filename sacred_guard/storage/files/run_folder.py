"""Keeps a Sacred run folder up to date at a cost that depends only on what is new."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ...runtime.boundary import Boundary, report_problem
from ...runtime.job_queue import JobQueue
from ...runtime.settings import OWN_FOLDER, Settings
from ...system import own_buffers
from ..changes import metrics, stock_json
from ..changes.info import InfoTracker
from ..changes.output import OutputEdit
from ..changes.pieces import Edit, data_bytes
from .atomic import BLOCK_BYTES, overwrite_alike, replace_file
from .disk import PATIENCE_SECONDS, Content, DiskQueue, Losses
from .joined_files import JoinedFile, MetricsFile
from .layout import OWNER_FILE, OWNER_VERSION, this_process
from .output_file import OutputFile

#: How long a disk may do nothing before a caller that expects written files gives up on it.
_SETTLE_SECONDS = 4 * PATIENCE_SECONDS


class RunJson(NamedTuple):
    """The content of run.json, cut around the time of the beat where that is known."""

    before: bytes
    stamp: bytes = b""
    after: bytes = b""


class RunFolder:
    """Queues the writes to one run's folder. No method touches the disk on the caller's thread."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder = folder
        self._disk = DiskQueue(str(folder), settings)
        self._joiner = JobQueue("join")  # It has its own thread, so a long copy delays no append.
        self._metrics = MetricsFile(folder, "metrics.json", self._note_progress)
        self._info = JoinedFile(folder, "info.json", self._note_progress)
        self._output = OutputFile()
        self._tracker = InfoTracker(settings)
        self._open_line = ""
        #: All that was written, which is what would be lost with the folder.
        self._at_stake = Losses(f"{folder}, which was removed")
        self._commits_at_last_beat: dict[JoinedFile, int] = {}
        self._latest_entry = self._written_entry = RunJson(b"")
        self._entry_is_queued = False
        self._disk.write(self._claim)

    def _claim(self) -> None:
        owner = json.dumps({"version": OWNER_VERSION, **this_process()}).encode()
        self._replace(self.folder / OWN_FOLDER / OWNER_FILE, owner)
        with Boundary("reading an earlier attempt's logs"):
            self._metrics.recover()
            self._info.recover()
        self._metrics.log.commit([])
        self._metrics.adopt_outside_changes()
        self._output.open(self.folder / "cout.txt")

    def _replace(self, path: Path, content: bytes) -> None:
        (self.folder / OWN_FOLDER).mkdir(exist_ok=True)
        replace_file(path, [content], self.folder / OWN_FOLDER)

    def _note_progress(self) -> None:
        self._joiner.note_progress()
        self._disk.note_progress()

    def move_to(self, folder: Path) -> None:
        """Follow a folder that the program has moved, also with the writes that are queued."""
        self.folder = folder
        self._metrics.move_to(folder)
        self._info.move_to(folder)
        self._disk.write(partial(self._output.open, folder / "cout.txt"))

    def add_metrics(self, batch: Sequence[metrics.NewPoints]) -> None:
        edits = metrics.as_edits(batch)
        contents = [series.content() for series in batch]
        self._save(partial(self._metrics.append, edits), data_bytes(edits), contents)

    def add_output(self, edit: OutputEdit) -> None:
        def write() -> None:
            self._output.write(edit, self.folder / "cout.txt")

        size = len(edit.settled) + len(edit.open_line)
        if edit.changes(self._open_line) and self._save(write, size, [edit.content()]):
            self._open_line = edit.open_line

    def _save(self, write: Callable[[], None], size: int, contents: list[Content]) -> bool:
        def write_and_count() -> None:
            write()
            self._at_stake.add(contents)

        return self._disk.write(write_and_count, size, contents)

    def add_info(self, info: dict[Any, Any], verify_seconds: float) -> None:
        if not info:
            return  # Sacred leaves info.json as it was.
        if self._disk.in_trouble and verify_seconds != math.inf:
            return  # The user holds it all, so nothing needs to queue up.
        edits: list[Edit] = []
        size = 0
        try:
            for edit in self._tracker.changes(info, verify_seconds):
                edits.append(edit)
                size += len(edit.data)
                if size > BLOCK_BYTES:
                    self._disk.write(partial(self._info.log.commit, edits), size)
                    edits, size = [], 0
        finally:
            if edits:
                self._disk.write(partial(self._info.log.commit, edits), size)

    def save_entry(self, entry: RunJson) -> None:
        """Replace run.json. During an outage only its latest content waits."""
        self._latest_entry = entry
        if not self._disk.in_trouble or not self._entry_is_queued:
            self._disk.write(self._write_entry)
            self._entry_is_queued = True

    def _write_entry(self) -> None:
        self._entry_is_queued = False
        entry, written, path = self._latest_entry, self._written_entry, self.folder / "run.json"
        if entry is not written:
            is_only_later = entry.stamp and entry._replace(stamp=written.stamp) == written
            if not (is_only_later and overwrite_alike(path, b"".join(entry))):
                self._replace(path, b"".join(entry))
            self._written_entry = entry

    def refresh(self, *, at_any_cost: bool = False) -> None:
        """After the queued writes, bring the stock files up to date if that is cheap enough."""
        if not self._disk.in_trouble:
            self._disk.write(partial(self._start_joining, at_any_cost))

    def _start_joining(self, at_any_cost: bool) -> None:
        if self._joiner.wait(math.inf if at_any_cost else 0):
            self._metrics.adopt_outside_changes()
            for file in (self._metrics, self._info):
                has_paused = self._commits_at_last_beat.get(file) == file.log.commits
                self._commits_at_last_beat[file] = file.log.commits
                if file.is_behind and (at_any_cost or file.is_worth_joining(has_paused=has_paused)):
                    self._joiner.submit(partial(own_buffers.counting, file.join))

    def complete(self, info: dict[Any, Any] | None) -> None:
        """Write the stock files in their final form, and then drop the logs."""
        exact = None
        if info and not self._tracker.has_history:
            with Boundary("encoding info"):
                exact = stock_json.document(info)
        if info and (exact is None or self._disk.in_trouble):
            self.add_info(info, math.inf)
        self._disk.write(partial(self._joiner.wait, math.inf))
        self._disk.write(self._metrics.adopt_outside_changes)
        self._disk.write(self._metrics.finish)
        self._disk.write(partial(self._info.finish, exact))
        self._disk.write(self._report_removal)

    def _report_removal(self) -> None:
        """Say what was lost if the folder is gone. Writes to its open files have not failed."""
        if self._metrics.log.is_removed and not self._metrics.path.exists():
            self._at_stake.report()

    def settle(self) -> None:
        """Wait until all is written, as after a call of stock Sacred, unless the disk is out."""
        if not self._disk.failing and self._disk.wait(_SETTLE_SECONDS):
            self._joiner.wait(_SETTLE_SECONDS)

    def drain(self) -> bool:
        """Wait for all writes, through an outage of up to `exit_wait_seconds`."""
        return self._disk.drain()

    def close(self) -> None:
        if self.drain():
            for file in (self._metrics.log, self._info.log, self._output):
                file.close()
        else:
            report_problem(
                f"finishing {self.folder}",
                f"the files in {self.folder} are behind, as are info and the run's status; once "
                f"the disk works, `sacred-guard repair` restores what had reached it",
            )
        self._disk.finish()
        self._joiner.close()
