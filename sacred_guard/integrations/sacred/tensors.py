"""Turns a logged tensor into its numbers, without holding up a GPU or disturbing it.

While one thread captures a CUDA graph, almost any CUDA call on another thread spoils the capture.
After a device-side assert every call fails, and on a GPU that hangs a wait never ends. So only the
thread that logs calls into CUDA, and other threads see from memory whether a value has arrived.
"""

from __future__ import annotations

import itertools
import sys
import time
from collections import defaultdict, deque
from typing import Any

from ...runtime import lifetime
from ...runtime.boundary import Ignoring, report_problem

_POLL_SECONDS = 0.001
#: The pinned buffers that no value is using, by their size.
_spare_buffers: lifetime.PerProcess[dict[int, list[Any]]] = lifetime.PerProcess(dict)


def _take_buffer(size: int) -> Any:
    """Return a pinned buffer of at least this size. It is used again and again, and never freed.

    As torch frees such a buffer, it records a CUDA event. After an error on the GPU that throws
    inside a destructor, which aborts the process, and such an error can come at any moment.
    """
    import ctypes  # torch has loaded it.

    size = 1 << (size - 1).bit_length()
    with Ignoring(KeyError, IndexError):
        return _spare_buffers.get()[size].pop()
    torch = sys.modules["torch"]
    with torch.inference_mode(False):  # Otherwise it could not be written outside that mode.
        buffer = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(buffer))  # Even the interpreter's end spares it.
    return buffer


class Arriving:
    """A value on its way from a GPU. It is copied twice, behind the work that computes it.

    The second copy is a receipt. It starts as zeros, so once it changes, the first copy is whole.
    A value of zero leaves the receipt as it was, so the first copy starts with all its bits set.
    """

    def __init__(self, tensor: Any) -> None:
        self.value: Any = None
        self._has_arrived = False
        self._home = lifetime.Home()  # A forked child does not inherit pinned memory.
        # torch would apply a pending change of sign to the copy at once, before it has arrived.
        tensor = tensor.resolve_conj().resolve_neg()
        size = tensor.numel() * tensor.element_size()
        self.buffer = _take_buffer(2 * size)
        both = self.buffer[: 2 * size].view(2, size)
        self._bytes = both.numpy()
        self._bytes[0], self._bytes[1] = 0xFF, 0
        self._copy, receipt = both.view(tensor.dtype).view(2, *tensor.shape).unbind()
        self._copy.copy_(tensor, non_blocking=True)
        receipt.copy_(tensor, non_blocking=True)

    def has_arrived(self) -> bool:
        """Whether `value` holds the numbers. Any thread may ask."""
        both = self._bytes
        if not self._has_arrived and self._home.is_here and (both[1].any() or not both[0].any()):
            value = _numbers_of(self._copy)
            if not self._has_arrived:  # Or else the buffer may hold another value by now.
                self.value, self._has_arrived = value, True
        return self._has_arrived


class TensorReader:
    def __init__(self) -> None:
        #: For each CUDA stream, the values whose buffers it may still write, oldest first.
        self._on_the_way: defaultdict[Any, deque[Arriving]] = defaultdict(deque)

    def read(self, tensor: Any, *, wait: bool = False) -> Any:
        """Return its numbers or, for a tensor on a GPU, an `Arriving` unless told to wait."""
        if not tensor.is_cuda:
            return _numbers_of(tensor.detach())
        torch = sys.modules["torch"]
        with Ignoring(RuntimeError):
            if torch.cuda.is_current_stream_capturing():
                _report_null("is logged during a CUDA graph capture")
                return None
            tensor = tensor.detach()
            # A subclass may have no memory of its own to copy from.
            if wait or type(tensor) is not torch.Tensor or not tensor.numel():
                return _numbers_of(tensor)
            queue = self._on_the_way[torch.cuda.current_stream(tensor.device)]
            _reuse_buffers(queue)
            queue.append(arriving := Arriving(tensor))
            return arriving
        _report_null("cannot be read, as after an error on the GPU,")
        return None

    def wait_for_all(self, patience_seconds: float) -> None:
        """Wait for the values on their way, for as long as one comes now and then."""
        queues = [queue.copy() for queue in list(self._on_the_way.values())]
        for arriving in itertools.chain(*queues):
            deadline = time.monotonic() + patience_seconds
            while not arriving.has_arrived():
                if time.monotonic() > deadline:
                    _report_null("the GPU had not computed when the run ended")
                    return
                time.sleep(_POLL_SECONDS)
        for queue in list(self._on_the_way.values()):
            _reuse_buffers(queue)


def _reuse_buffers(queue: deque[Arriving]) -> None:
    """Make a value's buffer spare once the next has arrived, which proves both its copies done."""
    with Ignoring(IndexError, ValueError):  # Too few are left, or another thread was quicker.
        while (oldest := queue[0]).has_arrived() and queue[1].has_arrived():
            queue.remove(oldest)
            _spare_buffers.get().setdefault(len(oldest.buffer), []).append(oldest.buffer)


def _report_null(reason: str) -> None:
    report_problem(f"a tensor that {reason}", f"a tensor that {reason} is saved as null")


def _numbers_of(tensor: Any) -> Any:
    return tensor.item() if tensor.numel() == 1 else tensor.tolist()
