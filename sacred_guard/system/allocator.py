"""Asks glibc's malloc how much freed memory it keeps."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

#: The fields of `struct mallinfo2`, in order. `fordblks` is the total of the free blocks.
_FIELDS = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"


def free_bytes() -> float | None:
    """The freed bytes that malloc keeps, or None without glibc 2.33. Many blocks make it slow."""
    mallinfo = _mallinfo()
    return float(mallinfo().fordblks) if mallinfo else None


@functools.cache
def _mallinfo() -> Callable[[], Any] | None:
    class Statistics(ctypes.Structure):
        _fields_ = tuple((name, ctypes.c_size_t) for name in _FIELDS.split())

    function = getattr(ctypes.CDLL(None), "mallinfo2", None)
    if function:
        function.restype = Statistics
    return function
