"""Turns a logged tensor into its numbers, without holding up a GPU or disturbing it.

While one thread captures a CUDA graph, almost any CUDA call on another thread spoils the capture.
So a tensor is only ever touched by a thread that logs, until the run has ended.
"""

from __future__ import annotations

import sys
from collections import deque
from typing import Any

from ...runtime.boundary import report_problem


class Arriving:
    """A value on its way from a GPU. The copy is queued behind the work that computes it."""

    def __init__(self, tensor: Any) -> None:
        self.value: Any = None
        self.has_arrived = False
        self._device = tensor.device
        self._copy = tensor.to("cpu", non_blocking=True)
        self._copied = sys.modules["torch"].cuda.current_stream(tensor.device).record_event()

    def collect(self, *, wait: bool) -> bool:
        copy, copied = self._copy, self._copied
        # On another thread the current device is the first, where a call would create a context.
        with sys.modules["torch"].cuda.device(self._device):
            if not self.has_arrived and (wait or copied.query()):
                copied.synchronize()
                self.value, self.has_arrived = _numbers_of(copy), True
                self._copy = self._copied = None
        return self.has_arrived


class TensorReader:
    def __init__(self) -> None:
        self.on_the_way: deque[Arriving] = deque()

    def read(self, tensor: Any, *, wait: bool = False) -> Any:
        """Its numbers or, for a tensor on a GPU, an `Arriving` unless the caller will wait."""
        if not tensor.is_cuda:
            return _numbers_of(tensor.detach())
        if _is_capturing():
            report_problem(
                "a captured tensor",
                "a tensor that is logged during a CUDA graph capture has no value yet, so it is "
                "saved as null",
            )
            return None
        if wait:
            return _numbers_of(tensor.detach())
        self.collect()
        arriving = Arriving(tensor.detach())
        self.on_the_way.append(arriving)
        return arriving

    def collect(self, *, wait: bool = False) -> None:
        """Take the values that have arrived. Only a thread that logs may call this in mid-run."""
        if self.on_the_way and (wait or not _is_capturing()):
            for arriving in self.on_the_way.copy():
                if not arriving.collect(wait=wait):
                    return
                if self.on_the_way and self.on_the_way[0] is arriving:
                    self.on_the_way.popleft()


def _is_capturing() -> bool:
    return bool(sys.modules["torch"].cuda.is_current_stream_capturing())


def _numbers_of(tensor: Any) -> Any:
    return tensor.item() if tensor.numel() == 1 else tensor.tolist()
