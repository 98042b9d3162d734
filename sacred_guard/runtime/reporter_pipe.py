"""What a process under `sacred-guard run` tells the reporter, which prints the job's verdict.

Messages go through a named pipe, so they arrive through any launcher, whatever descriptors it
closes. `_startup/sitecustomize.py` writes them too, for interpreters that cannot import this.
"""

from __future__ import annotations

import os
import time
from typing import NamedTuple

from . import lifetime
from .boundary import Ignoring

REPORTER_VARIABLE = "SACRED_GUARD_REPORTER"
#: The pid of the Python process that has no guarded ancestor.
OUTERMOST_VARIABLE = "SACRED_GUARD_OUTERMOST"
END_OF_MESSAGE = b"\0"
_LONGEST_WAIT_SECONDS = 10


class Message(NamedTuple):
    kind: str  # started, unguarded, journal or ended
    pid: int
    text: str

    @classmethod
    def decode(cls, data: bytes) -> Message:
        kind, pid, text = os.fsdecode(data).split(" ", 2)
        return cls(kind, int(pid), text)


def note_journal(path: str | os.PathLike[str]) -> None:
    _tell("journal", os.path.abspath(path))


def wait_for_verdict_at_exit() -> None:
    """Have the verdict printed before the shell's prompt returns, or a container stops.

    Call this before anything else registers for the exit, so that all is saved by then.
    """
    if os.environ.setdefault(OUTERMOST_VARIABLE, str(os.getpid())) == str(os.getpid()):
        lifetime.after_fork(lifetime.at_exit(_wait_for_verdict))  # A forked child cancels it.


def _wait_for_verdict() -> None:
    """The reporter removes the ticket when it has spoken."""
    if not (reporter := os.environ.get(REPORTER_VARIABLE)):
        return
    ticket, deadline = f"{reporter}-{os.getpid()}", time.monotonic() + _LONGEST_WAIT_SECONDS
    with Ignoring(OSError):
        os.mkdir(ticket)
        if _tell("ended", ticket):
            while os.path.exists(ticket) and time.monotonic() < deadline:
                time.sleep(0.005)


def _tell(kind: str, text: str) -> bool:
    """This never waits. It returns False if there is no reporter, or if it has gone."""
    if reporter := os.environ.get(REPORTER_VARIABLE):
        with Ignoring(OSError):
            pipe = os.open(reporter, os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(pipe, os.fsencode(f"{kind} {os.getpid()} {text}") + END_OF_MESSAGE)
            finally:
                os.close(pipe)
            return True
    return False
