"""Finds out where a silent trainer's workers stand. They look at themselves only when asked."""

from __future__ import annotations

import dataclasses
import os
import sys
import threading
import time

import msgspec
import psutil

from ...model.recorded.silence import ThreadState
from ...runtime import lifetime
from ...runtime.boundary import Ignoring
from ...system import machine, processes
from ...system.tree import ProcessTree, name_of
from .. import schedule
from ..workers.mailbox import Mailbox
from . import deaths
from .progress import BUSY_SHARE
from .threads import ThreadsWatch

_first_home = lifetime.Home()


def answer(mailbox: Mailbox) -> None:
    """Say where this worker's threads stand, for as long as the trainer asks."""
    watch, waited, seconds = ThreadsWatch(threading.main_thread().ident or 0), 0.0, 0.0
    while mailbox.is_asking and mailbox.notice():
        watch.look(seconds, everyone=True)
        name = _own_name()
        states = [dataclasses.replace(each, worker=name) for each in watch.states()]
        if not _is_worker():  # A library's own server waits for work in ways that cannot be known.
            states = [dataclasses.replace(each, is_idle=True) for each in states]
        mailbox.answer(
            msgspec.msgpack.encode(states[:1] + [s for s in states[1:] if not s.is_idle])
        )
        waited += (seconds := schedule.silent_look_seconds(waited))
        time.sleep(seconds)


def _is_worker() -> bool:
    """Whether this process runs the job's own code: it is a fork, or `multiprocessing`'s."""
    parent = getattr(sys.modules.get("multiprocessing.process"), "parent_process", bool)()
    return bool(parent) or not _first_home.is_here


def _own_name() -> str:
    loader = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    info = loader() if loader else None
    return f"DataLoader worker {info.id}" if info else f"worker {os.getpid()}"


class WorkersWatch:
    """Asks the workers, and follows by their CPU clocks the children that do not answer."""

    def __init__(self) -> None:
        self._mailbox, self._tree = Mailbox(os.getpid()), ProcessTree()
        self._cpu: dict[int, float] | None = None
        self._unheard: dict[int, ThreadState] = {}

    def close(self) -> None:
        self._mailbox.stop_asking()

    def look(self, seconds: float) -> None:
        self._mailbox.ask()  # At every look, since the mailbox may have been made anew.
        before, earlier = self._cpu, self._unheard
        self._cpu, self._unheard = {}, {}
        _note_unreported_deaths()
        for child in self._tree.processes()[1:] if processes.may_have_children(os.getpid()) else ():
            with Ignoring(psutil.Error):
                cpu = self._cpu[child.pid] = processes.cpu_clock(child.pid)
                state = earlier.get(child.pid)
                if state is None or before is None:
                    # Workers that come and go are doing tasks, however briefly each one lives.
                    is_new = before is not None and machine.is_interpreter(child.exe())
                    name = f"{name_of(child)} (pid {child.pid})"
                    state = ThreadState("", 0, is_new, is_idle=True, worker=name)
                elif cpu - before[child.pid] > BUSY_SHARE * seconds:
                    state = dataclasses.replace(state, still_s=0, has_moved=True)
                else:
                    state = dataclasses.replace(state, still_s=state.still_s + seconds)
                self._unheard[child.pid] = state

    @property
    def any_trains(self) -> bool:
        """Whether a child records updates of its own, so that its own journal tells of it."""
        return any(Mailbox(pid).is_open for pid in self._unheard)

    def states(self) -> list[ThreadState]:
        states = []
        for pid, unheard in self._unheard.items():
            content = self._mailbox.answer_of(pid)
            heard = msgspec.msgpack.decode(content, type=list[ThreadState]) if content else []
            # A worker has been looked at for less long than its clock, and may since have frozen.
            is_unproven = unheard.has_moved and all(s.motion != "looping" for s in heard)
            states += heard + [unheard] * (not heard or is_unproven)
        return states


def _note_unreported_deaths() -> None:
    """Note the workers that have ended without the program having asked after them."""
    for worker in list(getattr(sys.modules.get("multiprocessing.process"), "_children", ())):
        pid = worker._popen.pid if worker._popen else None
        if pid and worker._popen.returncode is None:
            has_ended, exit_code = processes.exit_of(pid)
            if has_ended and exit_code != 0:
                deaths.note_worker(pid, exit_code)
