"""Writes that a kill or a retry cannot corrupt."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

BLOCK_BYTES = 1 << 20


def replace_file(
    path: Path, blocks: Iterable[bytes], scratch: Path, *, durable: bool = False
) -> os.stat_result:
    """Readers see the old file or the new one, whole. `scratch` is a folder on the same disk."""
    temporary = scratch / f"{path.name}.{os.getpid()}.tmp"
    try:
        with open(temporary, "wb", buffering=BLOCK_BYTES) as file:
            file.writelines(blocks)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        written = temporary.stat()
        os.replace(temporary, path)
        return written
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise


def is_at(file: BinaryIO, path: Path) -> bool:
    """Whether the path still leads to this open file."""
    return path.exists() and os.path.samestat(os.fstat(file.fileno()), path.stat())
