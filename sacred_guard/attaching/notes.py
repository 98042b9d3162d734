"""Words the notes of `attach`: whom it watched, what it read, and what it could not see."""

from __future__ import annotations

import contextlib
import os
import shlex
from collections import defaultdict

import psutil

from ..launching import command
from ..model import Note, Window
from ..model.units import duration
from ..system import machine

_MAX_NAMED = 3
_WORTH_NAMING = 0.02


def watched(name: str, pid: int, window: Window, has_ended: bool) -> Note:
    summary = f"{name} (pid {pid}) was watched from outside for {duration(window.seconds)}"
    summary += ", until it ended." if has_ended else "."
    by_line: dict[str, float] = defaultdict(float)  # Several callers can reach one line.
    for site, seconds in window.sites.items():
        by_line[str(site)] += seconds / window.seconds
    busiest = sorted(by_line.items(), key=lambda entry: -entry[1])[:_MAX_NAMED]
    shares = [f"{share:.0%} in {line}" for line, share in busiest if share >= _WORTH_NAMING]
    return Note("attached", summary + (f" It spent {', '.join(shares)}." if shares else ""))


def history(path: str, source: str) -> Note:
    return Note("history", f"Its history was read from {path} ({source}).")


NO_HISTORY = Note(
    "no_history",
    "No log of this job's updates was found, so its speed cannot be compared with what it was. "
    "If it has one, name it with --log PATH.",
)


def unseen(process: psutil.Process) -> Note:
    return Note(
        "unseen",
        "From outside, the name of a growing container, garbage collection and GPU memory cannot "
        f"be seen. `sacred-guard run --watch-only {_command_of(process)}` would show them.",
    )


def no_stacks(process: psutil.Process, reason: str) -> Note:
    """Say why the stacks could not be read, and which rights would help."""
    if not any(word in reason.lower() for word in ("permission", "permitted", "root")):
        return Note("no_stacks", f"The stacks could not be read: {reason}")
    again = f"`sacred-guard attach {process.pid}`"
    scope = machine.ptrace_scope() or 0
    if _belongs_to_another_user(process):
        cause = f"the job belongs to another user, whose open files are hidden too. Run {again} "
        cause += "as that user or as root"
    elif scope == 3:
        cause = "kernel.yama.ptrace_scope is 3, which forbids it to everyone until a restart"
    elif scope and os.geteuid():
        cause = f"kernel.yama.ptrace_scope is {scope}. Run {again} with sudo, or have it set to 0"
    else:
        cause = f"this process lacks the right to trace it. Run {again} as root; a container "
        cause += "has to be started with --cap-add SYS_PTRACE"
    return Note("access_refused", f"The system refused access to the stacks: {cause}.")


def _belongs_to_another_user(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error, AttributeError):  # Windows has no user ids.
        return os.geteuid() not in (0, process.uids().real)
    return False


def _command_of(process: psutil.Process) -> str:
    """Quote the command without the program's arguments, which can hold a password."""
    with contextlib.suppress(psutil.Error):
        words = process.cmdline()
        if words and (program := command.program_in(words)):
            return f"{shlex.join(words[: words.index(program) + 1])} ..."
    return "COMMAND"
