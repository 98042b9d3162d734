"""A queue of jobs with a thread of its own."""

from __future__ import annotations

import queue
import time
from collections import deque
from collections.abc import Callable

from . import threads
from .boundary import Boundary

Job = Callable[[], object]
_LONGEST_NAP_SECONDS = 0.02


class JobQueue:
    """Runs jobs in order on its thread, so that nobody else blocks in them.

    No method takes a lock. A signal handler may therefore raise in any of them, or call them
    again, and every job that was submitted still runs.
    """

    def __init__(self, name: str) -> None:
        self.closed = False
        self._jobs: deque[tuple[Job, int]] = deque()
        self._wake: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._waiters: deque[queue.SimpleQueue[None]] = deque()
        self._progressed = time.monotonic()
        self._boundary = Boundary(f"working on {name}")
        threads.start(name, self._work)

    @property
    def idle(self) -> bool:
        return not self._jobs

    @property
    def backlog_bytes(self) -> int:
        return sum(size for _, size in self._jobs.copy())

    @property
    def stuck_seconds(self) -> float:
        return time.monotonic() - self._progressed if self._jobs else 0

    def submit(self, job: Job, size: int = 0) -> None:
        if not self._jobs:
            self.note_progress()
        try:
            self._jobs.append((job, size))
        finally:
            self._wake.put(None)

    def note_progress(self) -> None:
        """A long job calls this to show that it is not stuck."""
        self._progressed = time.monotonic()

    def wait(self, patience: float, backlog_bytes: int | None = None) -> bool:
        """Wait for all jobs, or for a smaller backlog. Give up once stuck for `patience` s."""
        while self._jobs and (backlog_bytes is None or self.backlog_bytes > backlog_bytes):
            if self.stuck_seconds >= patience:
                return False
            job_ended: queue.SimpleQueue[None] = queue.SimpleQueue()
            self._waiters.append(job_ended)
            try:
                if self._jobs:
                    job_ended.get(timeout=_LONGEST_NAP_SECONDS)
            except queue.Empty:
                pass
            finally:
                self._waiters.remove(job_ended)
        return True

    def close(self) -> list[Job]:
        """End the thread, and return the jobs that it has not finished."""
        self.closed = True
        self._wake.put(None)
        return [job for job, _ in self._jobs.copy()]

    def _work(self) -> None:
        while not self.closed:
            self._wake.get()
            while self._jobs and not self.closed:
                with threads.Task(), self._boundary:
                    self._jobs[0][0]()
                self.note_progress()
                self._jobs.popleft()
                for waiter in self._waiters.copy():
                    waiter.put(None)
