"""Tells whether the process that wrote a journal is still alive."""

from __future__ import annotations

import functools
import os
import socket

from ..model import Process
from ..runtime.boundary import Ignoring
from . import machine
from .files import PROC, read_text
from .tree import is_running


@functools.cache
def pid_space() -> str:
    """A name for the place in which this process's pid has its meaning.

    A host's name does not do: it outlasts a restart, and a container may share it.
    """
    with Ignoring(OSError):
        boot = read_text(f"{PROC}/sys/kernel/random/boot_id")[:8]
        return f"{boot}-{os.stat(f'{PROC}/self/ns/pid').st_ino}"
    return socket.gethostname()


def is_alive(process: Process) -> bool | None:
    """None for a process that cannot be seen from here."""
    if process.pid_space != pid_space():
        return None
    return is_running(process.pid) and machine.process_start(process.pid) == process.birth
