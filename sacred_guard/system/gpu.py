"""Reads this process's CUDA memory, and finds the other users of its GPU.

This runs on the guard's thread, so it must neither initialise CUDA nor spoil a graph that another
thread is capturing. It therefore asks only for torch's own counts and a card's fixed properties,
and asks the rest of NVML, which is no part of CUDA.

An `NVMLError` is the driver's way to say that it has no answer, as for a card that is divided
with MIG. Any other error is reported, and costs only the figure that was being read.
"""

from __future__ import annotations

import functools
import os
import sys
import time
from collections.abc import Callable, Collection
from typing import Any

from ..runtime.boundary import Boundary, Ignoring

#: One of these exists where NVIDIA's driver is loaded: on a host, in a container, or under WSL.
_DRIVER_FILES = ("/proc/driver/nvidia", "/dev/nvidiactl", "/dev/dxg")
#: Some new cards answer only the second, which old drivers and old releases of pynvml lack.
_UTILISATION_CALLS = ("nvmlDeviceGetProcessUtilization", "nvmlDeviceGetProcessesUtilizationInfo")

_pynvml: Any = None
if any(map(os.path.exists, _DRIVER_FILES)):
    with Boundary("importing pynvml"), Ignoring(ImportError):
        import pynvml

        _pynvml = pynvml


def _cuda_in_use() -> Any:
    """Return `torch.cuda` if the program has initialised it in this very process."""
    cuda = sys.modules.get("torch.cuda")
    is_initialized = getattr(cuda, "is_initialized", None)  # It may be half imported.
    return cuda if is_initialized and is_initialized() else None


@functools.cache
def _nvml() -> Any:
    """Start NVML and return its module, or None without the `gpu` extra or a working driver."""
    if _pynvml:
        with Boundary("starting NVML"), Ignoring(_pynvml.NVMLError):
            _pynvml.nvmlInit()
            return _pynvml
    return None


def cuda_memory() -> tuple[float | None, float | None]:
    """Return the bytes in this process's tensors, and the least room on a card that has any."""
    with Boundary("reading torch's CUDA memory"):
        cuda = _cuda_in_use()
        # For its counts, torch's other allocator selects the card and calls into CUDA.
        if cuda and getattr(cuda, "get_allocator_backend", lambda: "native")() == "native":
            return _used_and_room(cuda)
    return None, None


def _used_and_room(cuda: Any) -> tuple[float, float | None]:
    used, rooms = 0, []
    for device in range(cuda.device_count()):
        stats = cuda.memory_stats_as_nested_dict(device)
        allocated = stats["allocated_bytes"]["all"]["current"]
        if reserved := stats["reserved_bytes"]["all"]["current"]:
            used += allocated
            unreserved = _unreserved_bytes(cuda.get_device_properties(device), reserved)
            rooms.append(unreserved + reserved - allocated)
    return used, min(rooms, default=None)


def _unreserved_bytes(card: Any, reserved: int) -> int:
    """Return a card's free bytes. Without NVML, what other processes hold counts as free."""
    nvml, uuid = _nvml(), getattr(card, "uuid", None)
    if nvml and uuid:
        with Boundary("asking NVML for free memory"), Ignoring(nvml.NVMLError):
            # NVML numbers the cards in its own way. Before 11.5, pynvml takes only bytes.
            handle = nvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}".encode())
            return int(nvml.nvmlDeviceGetMemoryInfo(handle).free)
    return int(card.total_memory - reserved)


def card_names() -> tuple[str, ...]:
    """Return the models of the cards that torch can use, if the program has initialised CUDA."""
    with Boundary("reading the names of the GPUs"):
        if cuda := _cuda_in_use():
            return tuple(cuda.get_device_properties(n).name for n in range(cuda.device_count()))
    return ()


class GpuWatch:
    """Measures for how long other processes compute on this process's card."""

    def __init__(self, describe: Callable[[int], str]) -> None:
        """`describe` names a process by its pid."""
        self._describe, self._since = describe, time.time()

    def rival_seconds(self, own_pids: Collection[int]) -> dict[str, float]:
        """Return each other process's seconds on the card since the last call.

        In a container NVML may give the host's pids, among which the job would be its own rival.
        So its pids are believed only if they include this process's, and exist here.
        """
        since, self._since = self._since, time.time()
        rivals = {}
        with Boundary("asking NVML who shares the GPU"):
            nvml = _cuda_in_use() and _nvml()
            shares = _shares_of_main_card(nvml, since) if nvml else {}
            if os.getpid() in shares:
                for pid in filter(_exists, shares.keys() - own_pids):
                    rivals[self._describe(pid)] = shares[pid] * (self._since - since)
        return rivals


def _exists(pid: int) -> bool:
    with Ignoring(ProcessLookupError):
        os.getpgid(pid)  # This needs no permission, even where /proc hides other users.
        return True
    return False


def _shares_of_main_card(nvml: Any, since: float) -> dict[int, float]:
    """Return, by pid, the share of the time that each process has computed on the main card."""
    percents: dict[int, list[int]] = {}
    with Ignoring(nvml.NVMLError):
        card = _main_card(nvml)
        for sample in _utilisation(nvml, card, since) if card else ():
            if sample.pid and sample.smUtil <= 100:  # Anything else is not a sample.
                percents.setdefault(sample.pid, []).append(sample.smUtil)
    return {pid: sum(each) / len(each) / 100 for pid, each in percents.items()}


def _main_card(nvml: Any) -> Any:
    """Return the handle of the card on which this process holds most memory, or None.

    A process often has an idle context on a second card, whose users are no rivals.
    """
    cards = []
    for index in range(nvml.nvmlDeviceGetCount()):
        with Ignoring(nvml.NVMLError):  # One card may be lost, or forbidden to this job.
            card = nvml.nvmlDeviceGetHandleByIndex(index)
            users = nvml.nvmlDeviceGetComputeRunningProcesses(card)
            cards += [(user.usedGpuMemory or 0, card) for user in users if user.pid == os.getpid()]
    return max(cards, key=lambda pair: pair[0])[1] if cards else None


def _utilisation(nvml: Any, card: Any, since: float) -> Any:
    for name in _UTILISATION_CALLS:
        if hasattr(nvml, name):
            with Ignoring(nvml.NVMLError):  # It is also raised when there are no new samples.
                return getattr(nvml, name)(card, int(since * 1e6))
    return ()
