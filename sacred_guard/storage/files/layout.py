"""The guard's own files in a run's `guard` folder, beside the journal."""

from __future__ import annotations

import os
import socket
from typing import Any

import psutil

#: Names the process that writes the run, so that `repair` can tell whether it is alive.
OWNER_FILE = "owner.json"
OWNER_VERSION = 1
#: The stock files that are joined from a log, and the name of each one's log.
LOGS = {"metrics.json": "metrics.log", "info.json": "info.log"}


def this_process() -> dict[str, Any]:
    created = psutil.Process().create_time()
    return {"host": socket.gethostname(), "pid": os.getpid(), "created": created}


def is_alive(owner: dict[str, Any]) -> bool | None:
    """Whether the process still runs, or None if it is on another host."""
    if owner.get("host") != socket.gethostname():
        return None
    try:
        process = psutil.Process(owner["pid"])
        is_the_same = abs(process.create_time() - owner["created"]) < 2
        return bool(is_the_same and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
