"""Starts a reporter for a job that `sacred-guard run` did not launch."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from ..model import Process
from ..runtime import folders
from ..runtime.boundary import Ignoring
from ..runtime.imports import library_path
from ..runtime.reporter_pipe import PIPE_NAME
from ..system.machine import is_interpreter
from . import identity

with Ignoring(ImportError):  # Windows has no such module, and is not guarded.
    import fcntl

_PROGRAM = """
import sys
sys.path[:] = sys.argv[3:]
from sacred_guard.live.reporter import serve
serve(sys.argv[1], int(sys.argv[2]))
"""
#: The shell starts the reporter and ends at once, so the reporter is no child of the program.
_DETACHED = ("/bin/sh", "-c", '"$@" &', "sh")


def start_reporter(process: Process) -> str:
    """Make sure that the job has a reporter on this machine, and return the path of its pipe.

    Ranks and trials that run side by side work out the same path. A reporter keeps a lock on its
    pipe for as long as it lives, so only one of them starts it.
    """
    if getattr(sys, "frozen", False) or not is_interpreter(sys.executable or ""):
        raise OSError("this program is not run by a Python interpreter")
    name = f"sacred-guard-reporter-{os.getuid()}-{identity.family(process)}"
    folder = folders.make_private_folder(name)
    pipe = str(folder / PIPE_NAME)
    with Ignoring(FileExistsError):
        os.mkfifo(pipe)
    # It is opened for writing as well, so that it does not read as ended between two messages.
    inbox = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)
    try:
        with Ignoring(BlockingIOError):
            fcntl.flock(inbox, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _spawn(pipe, inbox)
    finally:
        os.close(inbox)
    return pipe


def _spawn(pipe: str, inbox: int) -> None:
    """Run the reporter with none of the program's streams, so that nobody waits for it to end."""
    path = [*library_path(), str(Path(__file__).parents[2])]
    subprocess.run(
        [*_DETACHED, sys.executable, "-c", _PROGRAM, pipe, str(inbox), *path],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[inbox],
        cwd="/",
        env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
        start_new_session=True,
    )
