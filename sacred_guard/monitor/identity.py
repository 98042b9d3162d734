"""Which run a process belongs to."""

from __future__ import annotations

import itertools
import os
import socket
import sys
import time
from pathlib import Path

import psutil

from ..model import Process
from ..runtime.settings import Settings

#: Tell child processes which run they are part of, and where its journals are.
JOB_VARIABLE = "SACRED_GUARD_JOB"
FOLDER_VARIABLE = "SACRED_GUARD_JOB_FOLDER"
FALLBACK_FOLDER = "guard-runs"

_recordings = itertools.count()


def identify(settings: Settings, *, own_run: bool = False) -> Process:
    """A worker that starts a Sacred run of its own, as in a sweep, is not part of its parent's."""
    number, rank = next(_recordings), None
    worker, parent = ("", 0) if own_run else _worker()
    if os.environ.get("RANK", "").isdigit() and "MASTER_PORT" in os.environ:
        rank = int(os.environ["RANK"])
        launch = ("TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT")
        job = "-".join(["ranks", *(os.environ.get(name, "").replace("/", "") for name in launch)])
    elif worker:
        job = os.environ.get(JOB_VARIABLE) or _job_of(parent, 0)
    else:
        job = _job_of(os.getpid(), number)
    inherited = os.environ.get(FOLDER_VARIABLE) if worker else None
    return Process(
        job=job,
        host=socket.gethostname(),
        pid=os.getpid(),
        started=time.time(),
        program=os.path.basename(sys.argv[0]) if getattr(sys, "argv", None) else "",
        rank=rank,
        worker=worker,
        watch_only=settings.watch_only,
        job_folder=settings.out or inherited or str(Path(FALLBACK_FOLDER, job).absolute()),
    )


def _job_of(pid: int, number: int) -> str:
    """A worker can work this out for a parent that has not begun to record."""
    try:
        created = time.strftime("%Y%m%d-%H%M%S", time.localtime(psutil.Process(pid).create_time()))
    except psutil.Error:
        created = "ended"
    return f"{created}-{pid}-{number}"


def _worker() -> tuple[str, int]:
    """This process's name as a worker, if it is one, and the pid of its parent."""
    multiprocessing = sys.modules.get("multiprocessing.process")
    if multiprocessing and (parent := multiprocessing.parent_process()):
        loader = sys.modules.get("torch.utils.data")
        if loader and hasattr(loader, "get_worker_info") and (info := loader.get_worker_info()):
            return f"DataLoader worker {info.id}", parent.pid
        return f"worker {multiprocessing.current_process().name}", parent.pid
    return f"worker {os.getpid()}" if _forked_from_a_run else "", os.getppid()


_forked_from_a_run = False


def note_fork_from_a_run() -> None:
    global _forked_from_a_run
    _forked_from_a_run = True
