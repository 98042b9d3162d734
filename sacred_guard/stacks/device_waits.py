"""Tells a wait for an accelerator from the logging in which it happens.

`wandb.log({"loss": loss})` and `float(loss)` return only when the device has done all that was
queued before them. That can be most of a step, and logging less would not shorten it.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable

from ..model import Site
from ..runtime.libraries import is_logger
from ..system import machine, processes
from .frames import Call
from .sites import kind_of_module

#: A process opens one of these when it begins to use CUDA or ROCm, through whichever library.
_DRIVERS = ("/dev/nvidia-uvm", "/dev/kfd")


def uses_gpu(pid: int) -> bool:
    return any(
        machine.descriptor_target(pid, number) in _DRIVERS for number in processes.descriptors(pid)
    )


class GpuUse:
    """Answers `uses_gpu` for this process, and goes through its descriptors only now and then."""

    def __init__(self) -> None:
        self._is_in_use, self._began = False, time.monotonic()
        self._next_search = self._began

    def __call__(self) -> bool:
        now = time.monotonic()
        if not self._is_in_use and now >= self._next_search:
            self._next_search = now + 1 + (now - self._began) / 10
            self._is_in_use = any(map(os.path.exists, _DRIVERS)) and uses_gpu(os.getpid())
        return self._is_in_use


def is_in_logging(site: Site) -> bool:
    return site.kind == "logging" or site.for_log


def can_be_a_wait(
    site: Site, innermost: Call, uses_gpu: Callable[[], bool], is_running: Callable[[], bool]
) -> bool:
    """Whether a long native call that has let go of the GIL here is reading a device's value."""
    if not is_in_logging(site):
        return False
    if not innermost.is_users and kind_of_module(innermost.module) == "learner":
        # JAX computes in the background even on the CPU.
        return innermost.module.partition(".")[0] == "jax" or uses_gpu()
    # A method such as `item` has no frame. CUDA spins while it waits, where I/O would sleep.
    return (innermost.is_users or is_logger(innermost.module)) and uses_gpu() and is_running()
