"""Learns how a process ended that is not a child of this one."""

from __future__ import annotations

import contextlib
import fcntl
import os
import struct

from .processes import exit_of

#: `PIDFD_GET_INFO` and `PIDFD_INFO_EXIT` of linux/pidfd.h, and the mask and the exit status in
#: `struct pidfd_info`.
_GET_INFO, _INFO_EXIT = 0xC040FF0B, 1 << 3
_INFO = struct.Struct("=Q52xi")


def open_process(pid: int) -> int | None:
    """A descriptor that becomes readable when the process ends, where the system has those."""
    with contextlib.suppress(AttributeError, OSError):
        return os.pidfd_open(pid)
    return None


def exit_code(pid: int, descriptor: int | None) -> int | None:
    """The code of a process that has ended, or minus the number of its signal.

    Linux shows it until the parent has collected it, and from 6.15 on also afterwards.
    """
    if (code := exit_of(pid)[1]) is not None:
        return code
    if descriptor is not None:
        with contextlib.suppress(OSError):
            mask, status = _INFO.unpack(
                fcntl.ioctl(descriptor, _GET_INFO, _INFO.pack(_INFO_EXIT, 0))
            )
            return os.waitstatus_to_exitcode(status) if mask & _INFO_EXIT else None
    return None
