"""Moves the batches that have to wait from memory to their folder, on a thread of its own."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator

from ...runtime.boundary import report_problem
from ...runtime.job_queue import JobQueue
from ..files.disk import PATIENCE_SECONDS
from .batches import Batches, one_sender_at_a_time

_STUCK_SECONDS = 5.0


class OutboxWriter:
    def __init__(self, batches: Batches, address: str) -> None:
        self._batches, self._address = batches, address
        self._jobs = JobQueue("outbox")
        self._hurry = threading.Event()
        self._is_queued = self._has_failed = False
        # With the folder in place, `upload` can complete the views of a run that is killed.
        self._jobs.submit(self._make_folder)

    @property
    def is_failing(self) -> bool:
        return self._has_failed or self._jobs.stuck_seconds > _STUCK_SECONDS

    def write_soon(self) -> None:
        """Write out what still waits after a moment, so a quick server spares the disk."""
        if not self._is_queued:
            self._is_queued = True
            self._jobs.submit(self._write_after_a_moment)

    def write_now(self) -> None:
        self._hurry.set()
        self._jobs.submit(lambda: self._write(self._batches.count))
        self._jobs.wait(2 * PATIENCE_SECONDS)
        self._hurry.clear()

    def close(self, after_last_attempt: Callable[[Callable[[], None]], None]) -> None:
        """Remove an empty outbox, or leave a full one, locked until the sender has stopped."""

        def leave() -> None:
            with contextlib.suppress(OSError):
                if not self._batches:
                    self._batches.remove_folder()
                    return
                self._batches.write_out(self._batches.count, self._jobs.note_progress)
                lock = contextlib.ExitStack()
                lock.enter_context(one_sender_at_a_time(self._batches.make_folder()))
                after_last_attempt(lock.close)
                self._batches.disown()

        self._hurry.set()
        self._jobs.submit(leave)
        self._jobs.wait(_STUCK_SECONDS)
        self._jobs.close()

    def _make_folder(self) -> None:
        with self._noting_failure():
            self._batches.make_folder()

    def _write_after_a_moment(self) -> None:
        self._is_queued = False
        count = self._batches.count
        self._hurry.wait(PATIENCE_SECONDS)
        self._write(count)

    def _write(self, count: int) -> None:
        with self._noting_failure():
            self._batches.write_out(count, self._jobs.note_progress)

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._has_failed = True
            report_problem(
                f"outbox for {self._address}",
                f"cannot write an outbox ({error.strerror}), so no more than outage_mb can wait "
                f"if {self._address} is ever away; set spill_dir to a folder that can be written",
            )
        else:
            self._has_failed = False
