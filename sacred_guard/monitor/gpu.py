"""CUDA memory and the GPU's other users. Nothing here initialises CUDA."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
import time
from typing import Any

from .rivals import describe_process
from .tally import Tally


def _cuda_in_use() -> Any:
    cuda = sys.modules.get("torch.cuda")
    return cuda if hasattr(cuda, "memory_allocated") and cuda and cuda.is_initialized() else None


def cuda_memory() -> tuple[float | None, float | None]:
    """Bytes in this process's tensors, and the room that they leave on its fullest device."""
    cuda = _cuda_in_use()
    if cuda is None:
        return None, None
    used = {device: cuda.memory_allocated(device) for device in range(cuda.device_count())}
    fullest = max(used, key=used.__getitem__)
    return sum(used.values()), cuda.get_device_properties(fullest).total_memory - used[fullest]


class GpuWatch:
    """Needs the `gpu` extra. In a container NVML reports the host's pids, so it finds nothing."""

    def __init__(self) -> None:
        self._nvml: Any = None
        self._available = True
        self._since = time.time()

    def count(self, tally: Tally, own_pids: set[int]) -> None:
        if not self._available or _cuda_in_use() is None:
            return
        if self._nvml is None:
            self._available = importlib.util.find_spec("pynvml") is not None
            if not self._available:
                return
            self._nvml = importlib.import_module("pynvml")
            try:
                self._nvml.nvmlInit()
            except self._nvml.NVMLError:
                self._available = False
                return
        since, self._since = self._since, time.time()
        for index in range(self._nvml.nvmlDeviceGetCount()):
            with contextlib.suppress(self._nvml.NVMLError):  # Also raised for no samples.
                for pid, share in self._shares(index, since).items():
                    if pid not in own_pids:
                        tally.gpu_rivals[describe_process(pid)] += share * (self._since - since)

    def _shares(self, index: int, since: float) -> dict[int, float]:
        device = self._nvml.nvmlDeviceGetHandleByIndex(index)
        users = {user.pid for user in self._nvml.nvmlDeviceGetComputeRunningProcesses(device)}
        if os.getpid() not in users:
            return {}
        percents: dict[int, list[int]] = {}
        for sample in self._nvml.nvmlDeviceGetProcessUtilization(device, int(since * 1e6)):
            percents.setdefault(sample.pid, []).append(sample.smUtil)
        return {pid: sum(each) / len(each) / 100 for pid, each in percents.items() if pid in users}
