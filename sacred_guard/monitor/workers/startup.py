"""Lets a process that may be a worker wait, at almost no cost, until an ancestor trains."""

from __future__ import annotations

import os
import sys
import threading
import time

from ...runtime import lifetime, threads
from ...runtime.patches import Patches
from ...runtime.reporter_pipe import OUTERMOST_VARIABLE
from ...runtime.settings import Settings
from ...stacks.frames import frames_from
from ..loading import late_imports

_FIRST_NAP_SECONDS, _LONGEST_NAP_SECONDS = 0.1, 2.0
#: These serve other processes, and the first of them forks, which is best done with one thread.
_SERVERS = ("multiprocessing.forkserver import", "resource_tracker import")

_current: Standby | None = None


class Standby:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.is_over = False
        self.is_reporting = False
        self.thread = threading.main_thread().ident or 0
        threads.start("lookout", self._wait)

    def _wait(self) -> None:
        time.sleep(_FIRST_NAP_SECONDS)  # Many children have ended by then.
        with late_imports():
            from . import mailbox
        mailboxes, nap = mailbox.of_ancestors(), _FIRST_NAP_SECONDS
        while not self.is_over and not any(each.is_open for each in mailboxes):
            time.sleep(nap := min(1.1 * nap, _LONGEST_NAP_SECONDS))
        if not self.is_over:
            self.is_reporting = True
            with late_imports():
                from .worker_monitor import WorkerMonitor
            WorkerMonitor(self, mailboxes).run()


def install(settings: Settings, patches: Patches) -> None:
    def in_child() -> None:
        global _current
        # `subprocess` forks this way only to run a `preexec_fn`, which may need a single thread.
        modules = {frame.f_globals.get("__name__") for frame in frames_from(sys._getframe())}
        _current = None if "subprocess" in modules else Standby(settings)

    global _current
    patches.on_undo(lifetime.after_fork(in_child))
    patches.on_undo(end)
    if _was_started_by_python():
        _current = Standby(settings)


def end() -> None:
    """A process that records updates of its own needs no lookout."""
    global _current
    if _current:
        _current.is_over, _current = True, None


def is_reporting() -> bool:
    return bool(_current and _current.is_reporting)


def _was_started_by_python() -> bool:
    # multiprocessing sets `_inheriting` while a new worker imports the program's main module.
    process = sys.modules.get("multiprocessing.process")
    if process and (process.parent_process() or hasattr(process.current_process(), "_inheriting")):
        return True
    command = " ".join(getattr(sys, "orig_argv", ()))
    has_guarded_ancestor = os.getenv(OUTERMOST_VARIABLE, str(os.getpid())) != str(os.getpid())
    return has_guarded_ancestor and not any(server in command for server in _SERVERS)
