"""The named pipe through which a job's processes send messages to its reporter.

A pipe with a name is reached through any launcher, whatever descriptors that closes.
`_startup/sitecustomize.py` writes to it too, for interpreters that cannot import this module.
"""

from __future__ import annotations

import os
import time
from typing import NamedTuple

from . import lifetime
from .boundary import Ignoring
from .descriptors import Descriptor

#: The path of the pipe, in every process under `sacred-guard run`.
REPORTER_VARIABLE = "SACRED_GUARD_REPORTER"
#: The pid of the Python process that has no guarded ancestor.
OUTERMOST_VARIABLE = "SACRED_GUARD_OUTERMOST"
#: The reporter's name in `ps`, by which the monitor knows not to take it for a rival.
REPORTER_NAME = "sacred-guard"
PIPE_NAME = "reporter"
END_OF_MESSAGE = b"\0"
_MAX_WAIT_SECONDS = 10


class Message(NamedTuple):
    kind: str  # started, unguarded, journal, status, state, checkout or ended
    pid: int
    text: str

    @classmethod
    def decode(cls, data: bytes) -> Message:
        kind, pid, text = os.fsdecode(data).split(" ", 2)
        return cls(kind, int(pid), text)


def send(pipe: str, kind: str, text: str) -> bool:
    """Send a message without waiting, and return whether a reporter is there."""
    flags = os.O_WRONLY | os.O_NONBLOCK
    with Ignoring(OSError), Descriptor(pipe, flags, brief=True) as opened:
        with Ignoring(BlockingIOError):  # The pipe is full, so the reporter is only behind.
            os.write(opened.number, os.fsencode(f"{kind} {os.getpid()} {text}") + END_OF_MESSAGE)
        return True
    return False


def pipe_of_launch() -> str:
    """The pipe of the reporter that `sacred-guard run` started. Empty for the other ways in."""
    return os.environ.get(REPORTER_VARIABLE, "")


def note_journal(path: str | os.PathLike[str]) -> None:
    """Have this journal included in the verdict at the end of the launch."""
    if pipe := pipe_of_launch():
        send(pipe, "journal", os.path.abspath(path))


def wait_for_verdict_at_exit() -> None:
    """Have the verdict printed before the shell's prompt returns, or a container stops.

    Call this before anything else registers for the exit, so that all is saved by then.
    """
    if os.environ.setdefault(OUTERMOST_VARIABLE, str(os.getpid())) == str(os.getpid()):
        cancel = lifetime.at_exit(_wait_for_verdict)
        lifetime.after_fork(cancel)


def _wait_for_verdict() -> None:
    """Make a folder as a ticket, and wait for the reporter to remove it once it has spoken."""
    if not (pipe := pipe_of_launch()):
        return
    ticket, deadline = f"{pipe}-{os.getpid()}", time.monotonic() + _MAX_WAIT_SECONDS
    with Ignoring(OSError):
        os.mkdir(ticket)
        if send(pipe, "ended", ticket):
            while os.path.exists(ticket) and time.monotonic() < deadline:
                time.sleep(0.005)
