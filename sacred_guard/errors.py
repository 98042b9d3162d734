"""Errors for the user to see, and the boundary that keeps the guard's own away from training."""

from __future__ import annotations

import logging
import re
from types import TracebackType

log = logging.getLogger("sacred_guard")
# Sacred's --loglevel sets the root logger, which must not hide news of unsaved data.
log.setLevel(logging.WARNING)

#: What went wrong inside the guard, by place. Journals copy it, so that reports show it.
problems: dict[str, str] = {}

_URL_PASSWORD = re.compile(r"(://[^/:@\s\"]*:)[^\s\"]*@")
_OPTION_PASSWORD = re.compile(r"((?:password|session_token)[=:])[^&\s\"]+", re.IGNORECASE)


class InputError(Exception):
    """A path, address or setting that cannot be used. The message names the cause."""


def redact(text: str) -> str:
    """Hide the passwords of any URL in the text."""
    return _OPTION_PASSWORD.sub(r"\1***", _URL_PASSWORD.sub(r"\1***@", text))


def warn(message: str) -> None:
    log.warning("sacred-guard: %s", redact(message))


def report_problem(place: str, message: str) -> None:
    """Log a problem, once for each place, and keep it for the report."""
    if place not in problems:
        problems[place] = redact(message)
        warn(message)


def report_error(place: str, error: BaseException) -> None:
    report_problem(
        place, f"internal error while {place} ({type(error).__name__}: {error}); training goes on"
    )


class Boundary:
    """Surrounds the guard's own work. Catches `Exception` only, so that Ctrl-C still works."""

    def __init__(self, place: str) -> None:
        self._place = place

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        if not isinstance(error, Exception):
            return False
        report_error(self._place, error)
        return True
