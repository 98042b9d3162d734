"""A queue of writes that outlasts a full or stalled disk."""

from __future__ import annotations

import errno
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ...runtime.boundary import report_problem, warn
from ...runtime.job_queue import JobQueue
from ...runtime.settings import Settings

#: A disk that has taken nothing for this long no longer holds up the program.
PATIENCE_SECONDS = 0.5
_STALL_WARNING_SECONDS = 5.0
_RETRY_SECONDS = 0.25
_HEALTHY_BACKLOG_BYTES = 2 << 20
#: These say that the path is wrong or forbidden, which no amount of waiting mends.
LASTING_ERRORS = frozenset(
    {errno.EACCES, errno.EPERM, errno.EROFS, errno.EBADF, errno.EINVAL, errno.ESTALE}
    | {errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ELOOP, errno.ENAMETOOLONG}
)


class Content(NamedTuple):
    """What a write holds, in the words needed to report its loss."""

    what: str
    amount: int
    first_step: object = None
    last_step: object = None


class Losses:
    """Counts what never reached a destination, so as to say exactly that at the end."""

    def __init__(self, destination: str) -> None:
        self._destination = destination
        self._lost: dict[str, Content] = {}

    def add(self, contents: Iterable[Content]) -> None:
        for new in contents:
            old = self._lost.get(new.what, new._replace(amount=0))
            ends = old.first_step, old.last_step, new.first_step, new.last_step
            steps = [step for step in ends if isinstance(step, (int, float))]
            span = min(steps, default=None), max(steps, default=None)
            self._lost[new.what] = Content(new.what, old.amount + new.amount, *span)

    def add_overflow(self, contents: Iterable[Content], outage_mb: float) -> None:
        """Count data that has no room to wait, and say once that this has begun."""
        report_problem(
            f"overflow of {self._destination}",
            f"more than outage_mb={outage_mb:g} waits for {self._destination}; "
            "new data is lost until that is back, and is listed when the run ends",
        )
        self.add(contents)

    def report(self) -> None:
        if self._lost:
            lost = "; ".join(map(_describe, self._lost.values()))
            report_problem(f"loss in {self._destination}", f"lost from {self._destination}: {lost}")


@dataclass(frozen=True)
class _Write:
    queue: DiskQueue
    action: Callable[[], object]
    contents: tuple[Content, ...]

    def __call__(self) -> None:
        self.queue.insist(self.action, self.contents)


class DiskQueue(JobQueue):
    """Retries each write that may yet succeed. Past `outage_mb`, it counts what it refuses."""

    def __init__(self, destination: str, settings: Settings) -> None:
        self._destination = destination
        self._settings = settings
        self._losses = Losses(destination)
        self.failing = False
        self._waited_in_vain = False
        super().__init__("disk")

    @property
    def in_trouble(self) -> bool:
        return self.failing or self.stuck_seconds > PATIENCE_SECONDS

    def write(
        self, action: Callable[[], object], size: int = 0, contents: Iterable[Content] = ()
    ) -> bool:
        """Queue a write, or return False. One with no `contents` is never refused."""
        job = _Write(self, action, tuple(contents))
        if self.backlog_bytes > _HEALTHY_BACKLOG_BYTES:
            self.wait(PATIENCE_SECONDS, _HEALTHY_BACKLOG_BYTES)
        if self.stuck_seconds > _STALL_WARNING_SECONDS:
            self._report_outage("the disk does not answer")
        limit = self._settings.outage_mb * 1e6
        if job.contents and self.in_trouble and self.backlog_bytes + size > limit:
            self._losses.add_overflow(job.contents, self._settings.outage_mb)
            return False
        self.submit(job, size)
        return True

    def insist(self, action: Callable[[], object], contents: Iterable[Content] = ()) -> None:
        """Repeat the action until it succeeds, or fails in a way that cannot pass."""
        while not self.closed:
            try:
                action()
            except OSError as error:
                if error.errno in LASTING_ERRORS:
                    self.failing = False
                    self._losses.add(contents)
                    report_problem(
                        f"refusal by {self._destination}",
                        f"cannot write to {self._destination} ({error.strerror}); training goes on",
                    )
                    return
                self.failing = True
                self._report_outage(error.strerror or str(error))
                time.sleep(_RETRY_SECONDS)
            else:
                self._waited_in_vain = False
                if self.failing:
                    self.failing = False
                    warn(f"{self._destination} can be written again; catching up")
                return

    def drain(self) -> bool:
        """Wait for the queue to empty. A stuck disk gets `exit_wait_seconds` from now."""
        if not self._waited_in_vain:  # One outage is waited for once.
            self.note_progress()
        self._waited_in_vain = not self.wait(
            max(self._settings.exit_wait_seconds, PATIENCE_SECONDS)
        )
        return not self._waited_in_vain

    def finish(self) -> None:
        """Stop, and say exactly what never reached the disk."""
        for job in self.close():
            if isinstance(job, _Write):
                self._losses.add(job.contents)
        self._losses.report()

    def _report_outage(self, reason: str) -> None:
        report_problem(
            f"outage of {self._destination}",
            f"cannot write to {self._destination} ({reason}); training goes on, and up to "
            f"{self._settings.outage_mb:g} MB waits in memory while the write is retried",
        )


def _describe(lost: Content) -> str:
    if lost.first_step is None:
        return f"{lost.amount} {lost.what}"
    return f"{lost.amount} {lost.what} between steps {lost.first_step} and {lost.last_step}"
