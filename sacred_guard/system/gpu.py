"""CUDA memory, and the other users of this process's GPU.

This runs on the guard's thread, so it must neither initialise CUDA nor spoil a graph that another
thread is capturing. It therefore asks only for torch's own counts and a card's fixed properties,
and asks the rest of NVML, which is no part of CUDA.
"""

from __future__ import annotations

import functools
import os
import sys
import time
from collections.abc import Callable, Collection
from typing import Any

from ..monitor.updates.tally import Tally
from ..runtime.boundary import Ignoring
from ..runtime.imports import OwnImports


def _cuda_in_use() -> Any:
    """`torch.cuda`, once the program has initialised it in this very process."""
    cuda = sys.modules.get("torch.cuda")
    is_initialized = getattr(cuda, "is_initialized", None)  # It may be half imported.
    return cuda if is_initialized and is_initialized() else None


@functools.cache
def _nvml() -> Any:
    """None without the `gpu` extra, or without NVIDIA's driver."""
    with Ignoring(ImportError):
        with OwnImports():
            import pynvml
        with Ignoring(pynvml.NVMLError):
            pynvml.nvmlInit()
            return pynvml
    return None


def cuda_memory() -> tuple[float | None, float | None]:
    """Bytes in this process's tensors, and the least room for more on a card that has any."""
    cuda = _cuda_in_use()
    # For its counts, torch's other allocator selects the card and calls into CUDA.
    if cuda is None or getattr(cuda, "get_allocator_backend", lambda: "native")() != "native":
        return None, None
    used, rooms = 0, []
    for device in range(cuda.device_count()):
        stats = cuda.memory_stats_as_nested_dict(device)
        allocated, reserved = (
            stats[name]["all"]["current"] for name in ("allocated_bytes", "reserved_bytes")
        )
        if reserved:
            used += allocated
            unreserved = _unreserved_bytes(cuda.get_device_properties(device), reserved)
            rooms.append(unreserved + reserved - allocated)
    return used, min(rooms, default=None)


def _unreserved_bytes(card: Any, reserved: int) -> int:
    """Only NVML knows what other processes hold. It numbers the cards in its own way."""
    nvml, uuid = _nvml(), getattr(card, "uuid", None)
    if nvml and uuid:
        with Ignoring(nvml.NVMLError):
            handle = nvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}")
            return int(nvml.nvmlDeviceGetMemoryInfo(handle).free)
    return int(card.total_memory - reserved)


class GpuWatch:
    """In a container NVML reports the host's pids, so there this finds nothing."""

    def __init__(self, describe: Callable[[int], str]) -> None:
        """`describe` names a process by its pid."""
        self._describe, self._since = describe, time.time()

    def count(self, tally: Tally, own_pids: Collection[int]) -> None:
        """Add the seconds for which others have computed on this process's card."""
        since, self._since = self._since, time.time()
        if _cuda_in_use() and (nvml := _nvml()):
            with Ignoring(nvml.NVMLError):  # It is also raised when there are no new samples.
                for pid, share in _shares_of_main_card(nvml, since).items():
                    if pid not in own_pids:
                        tally.gpu_rivals[self._describe(pid)] += share * (self._since - since)


def _shares_of_main_card(nvml: Any, since: float) -> dict[int, float]:
    """A process often has an idle context on a second card, whose users are no rivals."""
    cards = []
    for index in range(nvml.nvmlDeviceGetCount()):
        with Ignoring(nvml.NVMLError):  # One card may be lost, or forbidden to this job.
            card = nvml.nvmlDeviceGetHandleByIndex(index)
            users = nvml.nvmlDeviceGetComputeRunningProcesses(card)
            cards += [(user.usedGpuMemory or 0, card) for user in users if user.pid == os.getpid()]
    percents: dict[int, list[int]] = {}
    if cards:
        _, card = max(cards, key=lambda pair: pair[0])
        for sample in nvml.nvmlDeviceGetProcessUtilization(card, int(since * 1e6)):
            if sample.pid and sample.smUtil <= 100:  # Anything else is not a sample.
                percents.setdefault(sample.pid, []).append(sample.smUtil)
    return {pid: sum(each) / len(each) / 100 for pid, each in percents.items()}
