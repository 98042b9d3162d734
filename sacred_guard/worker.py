"""The guard's background threads."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable

from .errors import Boundary


class GuardThread(threading.Thread):
    def __init__(self, name: str, target: Callable[[], None]) -> None:
        super().__init__(name=f"sacred-guard {name}", target=target, daemon=True)

    def join(self, timeout: float | None = None) -> None:
        """Return at once: the PyMARL family joins every thread for a second before it exits."""

    def wait(self, timeout: float) -> None:
        super().join(timeout)


class Worker:
    """Runs jobs in order on a thread of its own, so that nobody else blocks in them."""

    def __init__(self, name: str) -> None:
        self.backlog_bytes = 0
        self.closed = False
        self._jobs: deque[tuple[Callable[[], object], int]] = deque()
        self._changed = threading.Condition()
        self._progressed = time.monotonic()
        self._boundary = Boundary(f"working on {name}")
        GuardThread(name, self._work).start()

    @property
    def idle(self) -> bool:
        return not self._jobs

    @property
    def stuck_seconds(self) -> float:
        return time.monotonic() - self._progressed if self._jobs else 0

    def submit(self, job: Callable[[], object], size: int = 0) -> None:
        with self._changed:
            if not self._jobs:
                self.note_progress()
            self._jobs.append((job, size))
            self.backlog_bytes += size
            self._changed.notify_all()

    def note_progress(self) -> None:
        """For a long job to show that it is not stuck."""
        self._progressed = time.monotonic()

    def wait(self, patience: float, backlog_bytes: int | None = None) -> bool:
        """Wait for all jobs, or for a smaller backlog. Give up once stuck for `patience` s."""
        with self._changed:
            while self._jobs and (backlog_bytes is None or self.backlog_bytes > backlog_bytes):
                left = patience - self.stuck_seconds
                if left <= 0:
                    return False
                self._changed.wait(left)
        return True

    def close(self) -> list[Callable[[], object]]:
        """End the thread, and return the jobs that it has not finished."""
        with self._changed:
            self.closed = True
            self._changed.notify_all()
            return [job for job, _ in self._jobs]

    def _work(self) -> None:
        while self._await_job():
            with self._boundary:
                self._jobs[0][0]()
            with self._changed:
                self.backlog_bytes -= self._jobs.popleft()[1]
                self.note_progress()
                self._changed.notify_all()

    def _await_job(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self.closed)
            return not self.closed
