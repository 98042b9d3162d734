"""Writes that a kill or a retry cannot corrupt."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ...runtime.boundary import Ignoring

BLOCK_BYTES = 1 << 20


def replace_file(
    path: Path, blocks: Iterable[bytes], scratch: Path, *, durable: bool = False
) -> os.stat_result:
    """Readers see the old file or the new one, whole. `scratch` is a folder on the same disk."""
    with _replacing(path, scratch) as temporary:
        with open(temporary, "wb", buffering=BLOCK_BYTES) as file:
            file.writelines(blocks)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        return os.stat(temporary)


def replace_small_file(path: Path, content: bytes, scratch: Path) -> None:
    """The same in four system calls, since each of them takes the GIL from training and back."""
    with _replacing(path, scratch) as temporary:
        descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
        try:
            while content:
                content = content[os.write(descriptor, content) :]
        finally:
            os.close(descriptor)


def overwrite_alike(path: Path, content: bytes) -> bool:
    """Write over a file of the same size, or return False.

    A kill may leave a mix of the old bytes and the new, so every such mix has to be valid. In
    return this needs no new file, which ext4 would send to the disk as soon as it is renamed.
    """
    with Ignoring(OSError):
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        try:
            is_alike = os.fstat(descriptor).st_size == len(content)
            return is_alike and os.write(descriptor, content) == len(content)
        finally:
            os.close(descriptor)
    return False


@contextmanager
def _replacing(path: Path, scratch: Path) -> Iterator[str]:
    temporary = os.path.join(scratch, f"{path.name}.{os.getpid()}.tmp")
    try:
        yield temporary
        os.replace(temporary, path)
    except BaseException:
        Path(temporary).unlink(missing_ok=True)
        raise


def is_at(file: BinaryIO, path: Path) -> bool:
    """Whether the path still leads to this open file."""
    try:
        return os.path.samestat(os.fstat(file.fileno()), os.stat(path))
    except (FileNotFoundError, NotADirectoryError):
        return False
