"""Takes a live run's batches to the server, through outages, and tells the user what it cannot."""

from __future__ import annotations

import shlex
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ...model.errors import InputError
from ...runtime import threads
from ...runtime.boundary import report_problem, warn
from ...runtime.job_queue import JobQueue
from ...runtime.settings import Settings
from ..files.disk import PATIENCE_SECONDS, Content, Losses
from ..files.layout import is_alive
from .batches import Batches, one_sender_at_a_time
from .connection import PASSWORD_VARIABLE, address_of, login_address, require_server
from .documents import Collection, Database
from .failures import failures, is_outage, reason_for
from .outbox_writer import OutboxWriter
from .upload import Upload

_RETRY_SECONDS = 1.0
#: Somebody may mend the cause of a refusal, such as a full quota, while the run goes on.
_RETRY_AFTER_REFUSAL_SECONDS = 300.0
#: A server that has taken nothing for this long no longer holds up the program.
_SILENCE_SECONDS = 5.0
_POLL_SECONDS = 0.02
_HEALTHY_MEMORY_BYTES = 4 << 20


class Uploader:
    """Sends batches on one thread and writes them out on another, so neither blocks both."""

    def __init__(self, batches: Batches, runs: Collection, settings: Settings) -> None:
        self._batches, self._database, self._settings = batches, runs.database, settings
        self._address = address_of(runs.database)
        self._sender, self._outbox_writer = JobQueue("upload"), OutboxWriter(batches, self._address)
        self.upload = Upload(batches.manifest, runs, self._sender.note_progress)
        self._losses = Losses(self._address)
        self._send_is_queued = self._is_in_outage = False
        self._refused_at: float | None = None
        self._is_ending = self._is_closed = False

    @property
    def is_refused(self) -> bool:
        return self._refused_at is not None

    @property
    def is_behind(self) -> bool:
        if self._sender.stuck_seconds > _SILENCE_SECONDS and not self._is_ending:
            self._report_outage("it does not answer")
        return self._is_in_outage or self.is_refused

    @property
    def has_only_memory(self) -> bool:
        return self.is_behind and self._outbox_writer.is_failing

    def server_answers(self) -> bool:
        if self.is_behind:
            return False
        try:
            require_server(self.upload.runs)
        except InputError:
            self._report_outage("it does not answer")
            return False
        return True

    def has_room_for(self, size: int, contents: Sequence[Content]) -> bool:
        """Wait, while that helps, for memory to be relieved. What has no room is counted lost."""
        if self._memory_bytes() > _HEALTHY_MEMORY_BYTES:
            self.dispatch()
            self._outbox_writer.write_now()
            if self._memory_bytes() > _HEALTHY_MEMORY_BYTES:
                self.deliver()
        if self.has_only_memory and self._memory_bytes() + size > self._settings.outage_mb * 1e6:
            self._losses.add_overflow(contents, self._settings.outage_mb)
            return False
        return True

    def _memory_bytes(self) -> int:
        return sum(batch.size for batch in self._batches.in_memory())

    def dispatch(self) -> None:
        """Start sending, and return at once."""
        if not self._send_is_queued:
            self._send_is_queued = True
            self._sender.submit(self._send_queued)
        self._outbox_writer.write_soon()

    def deliver(self) -> None:
        """Send, and wait until the stock documents show it all, as long as that is in sight."""
        self._await(lambda: self._send(views_at_any_cost=True))

    def expect_end(self) -> None:
        """Wait out outages from now on, for `exit_wait_seconds` in all."""
        if not self._is_ending:
            self._is_ending, self._refused_at = True, None
            self._sender.note_progress()

    def _await(self, attempt: Callable[[], None]) -> None:
        def job() -> None:
            try:
                self._until_taken(attempt)
            finally:
                done.set()

        self.dispatch()
        if self._is_ending or not self.is_behind:
            done = threading.Event()
            self._sender.submit(job)
            while not done.wait(_POLL_SECONDS) and self._is_worth_waiting():
                pass

    def _is_worth_waiting(self) -> bool:
        patience = max(self._settings.exit_wait_seconds, PATIENCE_SECONDS)
        return self._sender.stuck_seconds < patience if self._is_ending else not self.is_behind

    def _send_queued(self) -> None:
        self._send_is_queued = False
        self._until_taken(self._send)

    def _send(self, *, views_at_any_cost: bool = False) -> None:
        self._batches.send(self.upload.send)
        self.upload.refresh_views(at_any_cost=views_at_any_cost)

    def _until_taken(self, attempt: Callable[[], None]) -> None:
        if self._refused_at and time.monotonic() < self._refused_at + _RETRY_AFTER_REFUSAL_SECONDS:
            return
        while not self._is_closed:
            try:
                attempt()
            except failures() as error:
                threads.stay_unlisted()
                if not is_outage(error):
                    self._report_refusal(reason_for(error))
                    return
                self._report_outage(reason_for(error))
                time.sleep(_RETRY_SECONDS)
            else:
                if self._is_in_outage or self.is_refused:
                    self._is_in_outage, self._refused_at = False, None
                    warn(f"{self._address} has caught up")
                return

    def _report_outage(self, reason: str) -> None:
        self._is_in_outage = True
        self._report("outage", f"cannot write to {self._address} ({reason})")

    def _report_refusal(self, reason: str) -> None:
        self._is_in_outage, self._refused_at = False, time.monotonic()
        self._report("refusal", f"{self._address} refuses this run's data ({reason})")

    def _report(self, kind: str, message: str) -> None:
        place = self._batches.folder or "memory"
        report_problem(
            f"{kind} for run {self._batches.manifest['run_id']} of {self._address}",
            f"{message}; training goes on, and the data waits in {place}",
        )

    def close(self) -> None:
        """Deliver the rest, or leave it in the folder for `upload`."""

        def finish() -> None:
            self._send()
            self.upload.drop_copies()

        if self._is_closed:
            return
        self.expect_end()
        self._await(finish)
        self._is_closed = True
        self._outbox_writer.close(after_last_attempt=self._sender.submit)
        self._sender.submit(self._sender.close)
        if unsaved := self._batches.in_memory():
            self._losses.add(content for batch in unsaved for content in batch.contents)
            self._losses.add([Content("update of the run's document, with its last status", 1)])
        elif self._batches:
            self._print_upload_command()
        self._losses.report()

    def _print_upload_command(self) -> None:
        address = login_address(self._database)
        command = shlex.join(["sacred-guard", "upload", str(self._batches.folder), address])
        password = f" Put the password in {PASSWORD_VARIABLE}." * ("@" in address)
        warn(f"part of this run has not reached MongoDB.{password} Upload it later with: {command}")


def send_left_over(folder: Path, database: Database) -> None:
    """Send the outbox of a run that ended during an outage, or that was killed."""
    with one_sender_at_a_time(folder):
        batches = Batches.left_in(folder)
        if is_alive(batches.manifest["owner"]):
            raise InputError(f"the run of {folder} is still alive, and uploads by itself")
        upload = Upload(batches.manifest, database[batches.manifest["runs"]])
        if not upload.has_run():
            raise InputError(f"the database {database.name} does not have the run of {folder}")
        batches.send(upload.send)
        if upload.shown is None:
            upload.complete({})
        upload.drop_copies()
        batches.remove_folder()
