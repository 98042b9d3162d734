"""Finds the process that trains, below whatever launched it, and one of its workers."""

from __future__ import annotations

import contextlib
import os
import re
import time

import psutil

from ..spying import spy
from ..spying.calls import is_calling
from ..system.machine import is_interpreter
from ..system.tree import ProcessTree
from . import threads

#: Where a Python launcher waits for the processes that it has started.
_LAUNCHING = (
    "subprocess",
    "multiprocessing.pool",
    "multiprocessing.popen_fork",
    "torch.distributed.elastic",
    "torch.multiprocessing.spawn",
)
#: A younger child may be an errand of the process that trains, such as an upload.
_LASTING_SECONDS = 10


def find_trainer(tree: ProcessTree) -> psutil.Process:
    """Find the first Python process that does more than wait for others, such as rank 0."""
    processes = tree.processes()
    pythons = list(filter(runs_python, processes))
    for position, process in enumerate(pythons[:-1]):
        with contextlib.suppress(psutil.Error):
            if not _is_launcher(process, pythons[position + 1 :]):
                return process
    return pythons[-1] if pythons else processes[0]  # Python may be embedded in another program.


def find_worker(trainer: psutil.Process) -> psutil.Process | None:
    """Find a typical worker: one of the commonest command, with the median CPU time."""
    alike: dict[str, list[tuple[float, psutil.Process]]] = {}
    for child in filter(runs_python, trainer.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            command = re.sub(r"\d+", "", " ".join(child.cmdline()))
            alike.setdefault(command, []).append((child.cpu_times().user, child))
    if not alike:
        return None
    commonest = max(alike.values(), key=len)
    return sorted(commonest, key=lambda entry: entry[0])[len(commonest) // 2][1]


def runs_python(process: psutil.Process) -> bool:
    """Say whether it runs Python, and is neither this process nor a `multiprocessing` helper."""
    facts = {}
    with contextlib.suppress(psutil.Error):
        facts = process.as_dict(["exe", "name", "cmdline"])
    command = " ".join(facts.get("cmdline") or ())
    return (
        is_interpreter(facts.get("exe") or facts.get("name") or "")
        and process.pid != os.getpid()
        and "multiprocessing.resource_tracker" not in command
    )


def _is_launcher(process: psutil.Process, later: list[psutil.Process]) -> bool:
    now = time.time()
    lasting = min(_LASTING_SECONDS, (now - process.create_time()) / 10)
    if not any(now - p.create_time() > lasting and process in p.parents() for p in later):
        return False
    try:
        stack = threads.main_thread(spy.snapshot(process.pid), process.pid).stacks[0]
    except spy.SpyError:
        return False
    return is_calling(stack, *_LAUNCHING)
