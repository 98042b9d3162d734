"""Works out which run a process belongs to."""

from __future__ import annotations

import itertools
import os
import socket
import sys
import time

import psutil

from ..model import Process
from ..runtime import lifetime
from ..runtime.boundary import Ignoring
from ..runtime.folders import FALLBACK_FOLDER
from ..runtime.settings import LAUNCH_VARIABLE, Settings
from ..system import liveness, machine
from .workers import mailbox, messages

_first_home = lifetime.Home()
_run_numbers = lifetime.PerProcess(itertools.count)


def identify(settings: Settings, *, own_run: bool = False, has_writer: bool = False) -> Process:
    """Describe this process for the first record of a new journal.

    A worker that starts a run of its own, as in a sweep, is not part of its parent's. A Sacred run
    is always its own. So is a worker with a writer, unless an ancestor trains too.
    """
    number, (rank, ranks_job) = next(_run_numbers.get()), _rank()
    worker, role, parent = ("", "", 0) if own_run else _worker()
    found = messages.nearest_notice(mailbox.of_ancestors()) if worker else None
    notice = found[1] if found else None
    if worker and (number or has_writer or rank is not None) and not (notice and notice.trains):
        worker, role, own_run, notice = "", "", True, None
    launch = os.environ.get(LAUNCH_VARIABLE, "")
    if rank is not None:
        job = ranks_job
    elif worker:
        job = notice.job if notice else launch or _job_of(parent, 0)
    else:
        job = launch if launch and not (own_run or number) else _job_of(os.getpid(), number)
    return Process(
        job=job,
        host=socket.gethostname(),
        pid=os.getpid(),
        started=time.time(),
        program=os.path.basename(sys.argv[0]) if getattr(sys, "argv", None) else "",
        rank=rank,
        worker=worker,
        watch_only=settings.watch_only,
        job_folder=settings.out or (notice.folder if notice else _fallback_folder(job)),
        role=role,
        pid_space=liveness.pid_space(),
        birth=machine.process_start(os.getpid()),
    )


def family(process: Process) -> str:
    """A name that is the same in the processes which can share a reporter: ranks, or siblings."""
    if process.rank is not None:
        return process.job
    _, _, parent = _worker()
    return _job_of(parent or os.getpid(), 0)


def _job_of(pid: int, number: int) -> str:
    """Name a process's run. A worker can do so for a parent that has not begun to record."""
    with Ignoring(psutil.Error):
        created = time.localtime(psutil.Process(pid).create_time())
        return f"{time.strftime('%Y%m%d-%H%M%S', created)}-{pid}-{number}"
    return f"ended-{pid}-{number}"


def _fallback_folder(job: str) -> str:
    with Ignoring(OSError):
        return os.path.abspath(os.path.join(FALLBACK_FOLDER, job))
    return ""  # The working folder has been removed.


def _rank() -> tuple[int | None, str]:
    """This process's rank, and the name that all the ranks of its launch work out alike."""
    launch = ("TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT")
    job = "-".join(["ranks", *(os.environ.get(name, "").replace("/", "") for name in launch)])
    if "MASTER_PORT" not in os.environ:
        return None, ""
    if os.environ.get("RANK", "").isdigit():
        return int(os.environ["RANK"]), job
    # Lightning and `torch.multiprocessing.spawn` set no such variable.
    distributed = sys.modules.get("torch.distributed")
    if distributed and getattr(distributed, "is_initialized", bool)():
        return distributed.get_rank(), job
    return None, ""


def _worker() -> tuple[str, str, int]:
    """This process's name and role as a worker, if it is one, and the pid of its parent."""
    multiprocessing = sys.modules.get("multiprocessing.process")
    if multiprocessing and (parent := multiprocessing.parent_process()):
        loader = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
        if loader and (info := loader()):
            return f"DataLoader worker {info.id}", "DataLoader worker", parent.pid
        return f"worker {multiprocessing.current_process().name}", "worker", parent.pid
    if _first_home.is_here:
        return "", "", 0
    return f"worker {os.getpid()}", "worker", os.getppid()
