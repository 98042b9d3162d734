"""Starts the reporter beside the program.

`run` becomes the program, because a parent that stood between it and the user could not pass
each signal on exactly once. So the reporter stands aside: it is no child of the program, has a
session of its own, and shares only standard error with it.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import tempfile
import time

from ..runtime.imports import OwnImports


def start_reporter(*, quiet: bool) -> str:
    """Start the reporter for the calling process, and return the path of its pipe."""
    root, launched = os.getpid(), time.time()
    pipe = os.path.join(tempfile.mkdtemp(prefix="sacred-guard-"), "reporter")
    os.mkfifo(pipe)
    # Open for writing as well, so that the pipe does not read as ended between two writers.
    inbox = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)
    if middle := os.fork():
        os.close(inbox)
        with contextlib.suppress(ChildProcessError):  # Whoever started us may ignore SIGCHLD.
            os.waitpid(middle, 0)
        return pipe
    try:
        os.setsid()
        # A scheduler signals every process of a job, and the verdict is wanted then too.
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(number, signal.SIG_IGN)
        if not os.fork():
            try:
                _keep_only_errors_and(inbox)
                with OwnImports():
                    from ..live.reporter import (
                        Reporter,  # Only here, so that the program starts at once.
                    )

                    Reporter(root, launched, quiet).listen(inbox)
            finally:
                shutil.rmtree(os.path.dirname(pipe))
    finally:
        os._exit(0)


def _keep_only_errors_and(inbox: int) -> None:
    """Whoever is at the other end of the program's pipes must see it close them."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in {0, 1} - {inbox}:
        os.dup2(nothing, number)
    for number in set(map(int, os.listdir("/dev/fd"))) - {0, 1, 2, inbox}:
        with contextlib.suppress(OSError):  # One of them was the listing's own.
            os.close(number)
