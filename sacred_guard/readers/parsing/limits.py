"""The sizes beyond which input is refused unread, so that a wrong path costs no time."""

from __future__ import annotations

from pathlib import Path

from ...model.errors import InputError

#: For text and JSON. Event files and the stores of wandb and MLflow have no limit.
MAX_FILE_BYTES = 2_000_000_000
MAX_EVENT_BYTES = 1 << 30
MAX_FOLDER_DEPTH = 12
MAX_NESTING = 200


def require_readable(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path.name} is not a regular file")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise InputError(f"{path.name} has {round(size / 1e9, 2):g} GB, past the limit of 2 GB")
