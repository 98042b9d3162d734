"""Makes the folders in which the guard keeps files that belong to no run folder."""

from __future__ import annotations

import os
import stat
import tempfile
from pathlib import Path

from .boundary import Ignoring
from .descriptors import Descriptor

#: The folder, in the working folder, for a job that has no other.
FALLBACK_FOLDER = "guard-runs"
_IGNORE_FILE = ".gitignore"


def make_folder(folder: Path) -> Path:
    """Make the folder and its parents. If it is in `guard-runs/`, have git ignore that.

    The guard must not make a project's checkout dirty, nor get its files committed.
    """
    folder.mkdir(parents=True, exist_ok=True)
    if folder.parent.name == FALLBACK_FOLDER:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with Ignoring(OSError), Descriptor(folder.parent / _IGNORE_FILE, flags, brief=True) as file:
            os.write(file.number, b"*\n")
    return folder


def make_private_folder(name: str) -> Path:
    """Make a folder of this name among the temporary files, which only this user can enter.

    Each process of a job gets the same one. But anybody can take a name there, so if what has the
    name is not such a folder, one with a longer name is made.
    """
    folder = Path(tempfile.gettempdir(), name)
    with Ignoring(FileExistsError):
        folder.mkdir(mode=0o700)
    found = folder.lstat()
    if stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid() and not found.st_mode & 0o077:
        return folder
    return Path(tempfile.mkdtemp(prefix=f"{name}-"))


def remove_folder(folder: Path) -> None:
    """Remove the folder if it is empty, and then `guard-runs/` if nothing else is in that."""
    with Ignoring(OSError):
        folder.rmdir()
        parent = folder.parent
        if parent.name == FALLBACK_FOLDER and os.listdir(parent) == [_IGNORE_FILE]:
            (parent / _IGNORE_FILE).unlink()
            parent.rmdir()
