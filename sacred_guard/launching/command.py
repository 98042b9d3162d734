"""Turns the words after `run` into the command to execute."""

from __future__ import annotations

import errno
import itertools
import os
import shutil
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from ..model.errors import InputError
from ..system.machine import is_interpreter

_PYTHON_SUFFIXES = (".py", ".pyw", ".pyc", ".pyz", ".zip")


def resolve(words: Sequence[str]) -> tuple[str, list[str]]:
    """The executable and its arguments. A script or a module gets the guard's own interpreter."""
    if not words or list(words) == ["-m"]:
        raise InputError("name a script to run, or -m and a module, or a command")
    name = words[0]
    if name == "-m" or _is_python_script(Path(name)):
        return sys.executable, [sys.executable, *words]
    if executable := shutil.which(name) or shutil.which(os.path.join(os.curdir, name)):
        return executable, list(words)
    if os.path.isfile(name):
        raise InputError(f"{name} is not executable: put its interpreter, such as bash, before it")
    raise InputError(f"{name}: no such script or command")


def become(executable: str, words: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    """Replace this process, which keeps its pid, terminal, descriptors and process group."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec keeps that.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execve(executable, list(words), environment)
    except OSError as error:
        if error.errno == errno.ENOENT:
            raise InputError(f"{words[0]}: the interpreter on its #! line is missing") from None
        if error.errno != errno.ENOEXEC:
            raise InputError(f"cannot execute {words[0]}: {error.strerror}") from None
    # A shell takes a file with no `#!` line for a script of its own.
    shell = shutil.which("bash") or "/bin/sh"
    os.execve(shell, [shell, executable, *words[1:]], environment)


def program_in(command: Sequence[str]) -> str:
    """The script or module that a Python command line runs. Empty for any other command."""
    if not is_interpreter(command[0]):
        return ""
    for before, word in zip(command, itertools.takewhile("-c".__ne__, command[1:])):
        if not word.startswith("-") and before not in ("-W", "-X"):
            return word
    return ""


def _is_python_script(path: Path) -> bool:
    if path.is_dir():
        return (path / "__main__.py").exists()
    if not path.is_file() or path.suffix in _PYTHON_SUFFIXES:
        return path.exists()  # It may be a pipe, such as /dev/stdin, which must be left unread.
    with open(path, "rb") as file:
        start = file.readline(256)
    if not start.startswith(b"#!"):
        return b"\0" not in start and path.suffix not in (".sh", ".bash")
    line = os.fsdecode(start[2:]).split()
    # A console script lies beside the interpreter of its environment, and has to keep that one.
    is_installed = bool(line) and Path(line[0]).parent.resolve() == path.resolve().parent
    return any(map(is_interpreter, line)) and not is_installed
