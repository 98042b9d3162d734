"""Tells whether the training thread can write to a disk without being held up."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable

import psutil

from ...runtime import threads
from ...runtime.boundary import Boundary, Ignoring
from ...runtime.job_queue import JobQueue
from ...runtime.lifetime import PerProcess
from ..files.disk import PATIENCE_SECONDS

#: On these a write only copies to the kernel's memory. On any other it may wait for a server.
LOCAL_FILE_SYSTEMS = {"apfs", "btrfs", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}


class EventDisk:
    """A disk of unknown kind counts as remote, which is slower but never blocks."""

    def __init__(self, folder: str, device: int) -> None:
        self.device, self.is_local = device, False
        #: When the disk last took a write, by `perf_counter`.
        self.answered_at = -math.inf
        self._prober = PerProcess(lambda: JobQueue("probing a disk"))
        with Boundary("finding the kind of a disk"):
            self.is_local = threads.sheltered(lambda: _file_system_of(folder)) in LOCAL_FILE_SYSTEMS

    def is_frozen(self, probe: Callable[[], object]) -> bool:
        """Run the probe on another thread, and tell whether it or an earlier one hangs."""
        with Ignoring(RuntimeError):  # No thread can be started.
            if not sys.is_finalizing():
                prober = self._prober.get()
                if prober.idle:
                    prober.submit(probe)
                return not prober.wait(PATIENCE_SECONDS)
        return False


_by_device: dict[int, EventDisk] = {}


def disk_of(folder: str) -> EventDisk:
    device = os.stat(folder).st_dev
    return _by_device.get(device) or _by_device.setdefault(device, EventDisk(folder, device))


def _file_system_of(folder: str) -> str:
    inside = os.path.join(os.path.realpath(folder), "")
    kinds = {
        mount.mountpoint: mount.fstype  # Of two mounts on one point, the later is in force.
        for mount in psutil.disk_partitions(all=True)
        if inside.startswith(os.path.join(mount.mountpoint, ""))
    }
    return kinds[max(kinds, key=len)] if kinds else ""
