"""Waits for a log call's arguments before the call is timed.

torch on a GPU, and JAX anywhere, return a value before they have computed it. A logger that reads
the value waits for all the work that was queued before it, which is training and not logging.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from ..runtime.boundary import Boundary, Ignoring

#: Dicts are searched no deeper than this, since one may hold itself.
_MAX_DEPTH = 8
_searching = Boundary("looking for a log call's tensors")
#: If the device has failed, the logger is about to meet the same error, and raises it as usual.
_unless_the_device_fails = Ignoring(Exception)


def await_values(args: Iterable[object], kwargs: dict[str, object]) -> None:
    # Asking torch anything else about CUDA would initialise it.
    has_cuda = getattr(sys.modules.get("torch.cuda"), "_initialized", False)
    jax_array = getattr(sys.modules.get("jax._src.array"), "ArrayImpl", None)
    if not (has_cuda or jax_array):
        return
    with _searching:
        values = list(_leaves((*args, kwargs), _MAX_DEPTH))
        with _unless_the_device_fails:
            for value in values:
                if type(value) is jax_array:
                    value.block_until_ready()
            if has_cuda:
                _await_tensors(sys.modules["torch"], values)


def _leaves(values: Iterable[Any], depth: int) -> Iterator[Any]:
    for value in values:
        if type(value) is not dict:
            yield value
        elif depth:
            yield from _leaves(list(value.values()), depth - 1)


def _await_tensors(torch: Any, values: list[Any]) -> None:
    """Wait once for each GPU that holds one of the values."""
    tensors = [value for value in values if issubclass(type(value), torch.Tensor)]
    with torch._C.DisableTorchFunction():  # A subclass would run its own code for each attribute.
        devices = {tensor.device for tensor in tensors if tensor.is_cuda}
    if devices and not torch.cuda.is_current_stream_capturing():  # A wait would end the capture.
        for device in devices:
            torch.cuda.current_stream(device).synchronize()
