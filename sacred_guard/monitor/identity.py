"""Works out which run a process belongs to."""

from __future__ import annotations

import dataclasses
import itertools
import os
import re
import socket
import sys
import time
from typing import Any

import psutil

from ..model import Process
from ..runtime import lifetime
from ..runtime.boundary import Ignoring
from ..runtime.folders import FALLBACK_FOLDER
from ..runtime.settings import LAUNCH_VARIABLE, Settings
from ..system import liveness, machine
from .workers import mailbox, messages

_MAX_PLACE_CHARS = 100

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
        parent=None if rank is None else os.getppid(),
        pid_space=liveness.pid_space(),
        birth=machine.process_start(os.getpid()),
    )


def with_present_rank(process: Process, settings: Settings) -> Process:
    """The process with the rank that it has now, which `init_process_group` may have given it."""
    rank, job = _rank()
    if rank is None or process.worker or (rank, job) == (process.rank, process.job):
        return process
    folder = settings.out or _fallback_folder(job)
    return dataclasses.replace(process, job=job, rank=rank, job_folder=folder, parent=os.getppid())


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
    """This process's rank, and the name that all the ranks of its launch work out alike.

    The name is that of the place where the ranks meet. Launches that follow each other may share
    it, and are told apart by whoever reads their journals.
    """
    variable, distributed = os.environ.get, sys.modules.get("torch.distributed")
    group: Any = distributed if getattr(distributed, "is_initialized", bool)() else None
    rank, task = _number_in("RANK"), _slurm_task()
    if "MASTER_PORT" in os.environ:
        place = _address(variable("MASTER_ADDR", ""), variable("MASTER_PORT", ""))
        # A launcher's number comes first, since it is there before the group and after it.
        rank = rank if rank is not None else group.get_rank() if group else task
    elif task is not None:
        rank, place = group.get_rank() if group else task, variable("SLURM_STEP_ID", "")
    elif group and group.get_world_size() > 1:
        rank, place = group.get_rank(), _place_of_store(group)
    else:
        return None, ""
    launch = variable("TORCHELASTIC_RUN_ID", ""), variable("SLURM_JOB_ID", "")
    return rank, re.sub(r"[^\w.-]", "_", "-".join(filter(None, ["ranks", *launch, place])))


def _number_in(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None


def _slurm_task() -> int | None:
    """The number of this task, if `srun` started several. A batch script is always task 0."""
    is_script = os.environ.get("ENVIRONMENT") == "BATCH" and "SLURM_STEP_ID" not in os.environ
    tasks = _number_in("SLURM_STEP_NUM_TASKS") or _number_in("SLURM_NTASKS") or 1
    return _number_in("SLURM_PROCID") if tasks > 1 and not is_script else None


def _address(host: str, port: object) -> str:
    """Name a port. A loopback address is another place on each machine."""
    is_local = host in ("localhost", "::1", "") or host.startswith("127.")
    return f"{socket.gethostname() if is_local else host}-{port}"


def _place_of_store(distributed: Any) -> str:
    """The address or the file that `init_process_group` was given. Neither is touched."""
    store = distributed.distributed_c10d._get_default_store()
    while (inner := getattr(store, "underlying_store", None)) is not None:
        store = inner
    if hasattr(store, "port"):
        return _address(store.host, store.port)
    return str(getattr(store, "path", None) or os.getppid())[-_MAX_PLACE_CHARS:]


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
