"""Finds out which commit a program runs from, and whether its files differ from that commit."""

from __future__ import annotations

import os
import re
import subprocess
import zlib
from pathlib import Path
from typing import NamedTuple

from ..runtime.boundary import Ignoring
from .files import read_text

_COMMIT = re.compile(r"[0-9a-f]{40,64}")
_GIT_SECONDS = 4


class Checkout(NamedTuple):
    root: str
    commit: str


def checkout_around(folder: str) -> Checkout | None:
    """Read the commit of the repository that holds a folder. This starts no process."""
    for root in (Path(folder), *Path(folder).parents):
        if os.path.exists(root / ".git"):
            commit = _head(root / ".git")
            return Checkout(str(root), commit) if _COMMIT.fullmatch(commit) else None
    return None


def _head(git: Path) -> str:
    # In a worktree or a submodule, `.git` is a file that names the folder.
    if pointer := read_text(git).removeprefix("gitdir:").strip():
        git = git.parent / pointer
    head = read_text(git / "HEAD").strip()
    if not head.startswith("ref: "):
        return head
    branch, shared = head.removeprefix("ref: "), git / read_text(git / "commondir").strip()
    if commit := read_text(shared / branch).strip():
        return commit
    with Ignoring(OSError), open(shared / "packed-refs", "rb") as packed:
        ending = os.fsencode(f" {branch}\n")
        return next((os.fsdecode(line.split()[0]) for line in packed if line.endswith(ending)), "")
    return ""


def uncommitted_changes(checkout: Checkout, at: float) -> str | None:
    """Give a digest of how the tracked files differed from the commit at a past moment.

    It is empty if they did not differ. It is None if git gives no answer, or if the checkout has
    changed since that moment. This runs git, so it is not for the training process.
    """
    with Ignoring(OSError, subprocess.SubprocessError):
        # Unlike `git status` and `git diff`, these two commands never write the index.
        patch = _git(checkout, "diff-index", "--patch", checkout.commit, "--")
        names = os.fsdecode(_git(checkout, "ls-files", "-z")).split("\0")[:-1]
        paths = filter(os.path.isfile, (os.path.join(checkout.root, name) for name in names))
        is_as_it_was = all(os.lstat(path).st_mtime <= at for path in paths)
        if is_as_it_was and checkout_around(checkout.root) == checkout:
            return f"{zlib.crc32(patch):08x}" if patch else ""
    return None


def _git(checkout: Checkout, *words: str) -> bytes:
    return subprocess.run(
        ["git", "--no-optional-locks", "-c", "core.fsmonitor=", *words],
        cwd=checkout.root,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_GIT_SECONDS,
        check=True,
    ).stdout
