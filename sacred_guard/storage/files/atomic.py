"""Writes that a kill or a retry cannot corrupt."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from ...runtime.boundary import Ignoring
from ...runtime.descriptors import Descriptor

BLOCK_BYTES = 1 << 20


def replace_file(
    path: Path, blocks: Iterable[bytes], scratch: Path, *, durable: bool = False
) -> os.stat_result:
    """Replace a file in one step, by way of `scratch`, which is a folder on the same disk."""
    temporary = scratch / f"{path.name}.{os.getpid()}.tmp"
    try:
        with Descriptor(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, brief=True) as new:
            with new.stream("wb", BLOCK_BYTES) as file:
                file.writelines(blocks)
            if durable:
                os.fsync(new.number)
        status = os.stat(temporary)
        os.replace(temporary, path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
    return status


def overwrite_alike(path: Path, content: bytes) -> bool:
    """Write over a file of the same size, or return False.

    A kill may leave a mix of the old bytes and the new, so every such mix has to be valid. In
    return this needs no new file, which ext4 would send to the disk as soon as it is renamed.
    """
    with Ignoring(OSError), Descriptor(path, os.O_WRONLY | os.O_NONBLOCK, brief=True) as file:
        is_alike = file.status.st_size == len(content)
        return is_alike and os.write(file.number, content) == len(content)
    return False
