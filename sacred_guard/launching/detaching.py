"""Starts the reporter beside the program.

`run` becomes the program, because a parent that stood between it and the user could not pass
each signal on exactly once. So the reporter stands aside: it is no child of the program, has a
session of its own, and shares only standard error with it.
"""

from __future__ import annotations

import contextlib
import os
import tempfile
import time

from ..runtime.imports import OwnImports
from ..runtime.reporter_pipe import PIPE_NAME


def fork_reporter(*, quiet: bool, horizon: str, journal: str) -> str:
    """Start the reporter for the calling process, and return the path of its pipe."""
    root, launched = os.getpid(), time.time()
    pipe = os.path.join(tempfile.mkdtemp(prefix="sacred-guard-"), PIPE_NAME)
    os.mkfifo(pipe)
    # It is opened for writing as well, so that it does not read as ended between two messages.
    inbox = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)
    if middle := os.fork():
        os.close(inbox)
        with contextlib.suppress(ChildProcessError):  # Whoever started us may ignore SIGCHLD.
            os.waitpid(middle, 0)
        return pipe
    try:
        os.setsid()
        if not os.fork():
            _close_all_but_errors_and(inbox)
            with OwnImports():  # These are imported only here, so that the program starts at once.
                from ..live.launch import Launch
                from ..live.reporter import serve

                serve(pipe, inbox, Launch(root, launched, quiet, journal, horizon))
    finally:
        os._exit(0)


def _close_all_but_errors_and(inbox: int) -> None:
    """Let go of the program's pipes, since whoever is at their other end must see them close."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in {0, 1} - {inbox}:
        os.dup2(nothing, number)
    for number in set(map(int, os.listdir("/dev/fd"))) - {0, 1, 2, inbox}:
        with contextlib.suppress(OSError):  # One of them was the listing's own.
            os.close(number)
