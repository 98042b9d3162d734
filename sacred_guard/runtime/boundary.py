"""The boundary that keeps the guard's own errors away from training, and their record."""

from __future__ import annotations

import logging
import traceback
from types import TracebackType

from .secrets import redact
from .signals import came_from_handler

log = logging.getLogger("sacred_guard")
# Sacred's --loglevel sets the root logger, which must not hide news of unsaved data.
log.setLevel(logging.WARNING)

#: What went wrong inside the guard, by place. Journals copy it, so that reports show it.
problems: dict[str, str] = {}
#: The traceback of each problem that was an exception, under the same place.
tracebacks: dict[str, str] = {}
#: The probes that were passed over as too costly. That is no error, but reports say so too.
skipped: set[str] = set()


def warn(message: str) -> None:
    log.warning("sacred-guard: %s", redact(message))


def report_problem(place: str, message: str) -> None:
    """Log a problem, once for each place, and keep it for the report."""
    if place not in problems:
        problems[place] = redact(message)
        warn(message)


def report_error(place: str, error: BaseException) -> None:
    if place not in problems:
        lines = traceback.format_exception(type(error), error, error.__traceback__)
        tracebacks[place] = redact("".join(lines))
    report_problem(
        place, f"internal error while {place} ({type(error).__name__}: {error}); training goes on"
    )


def is_guards_own(error: BaseException | None) -> bool:
    """Whether the guard may catch an error. Ctrl-C and what a signal handler raises must pass.

    Each `except` that the main thread can reach has to ask this, even a narrow one: a handler
    for a time limit raises `TimeoutError`, which is an `OSError`.
    """
    return isinstance(error, Exception) and not came_from_handler(error)


class Boundary:
    """Surrounds the guard's own work. An error in it is reported once, and goes no further."""

    def __init__(self, place: str) -> None:
        self._place = place

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        if error is None or not is_guards_own(error):
            return False
        report_error(self._place, error)
        return True


class Ignoring:
    """Like `contextlib.suppress`, but lets through what a signal handler raises."""

    def __init__(self, *kinds: type[Exception]) -> None:
        self._kinds = kinds

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        return isinstance(error, self._kinds) and is_guards_own(error)
