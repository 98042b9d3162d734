"""`run`: becomes the program, so that its arguments, signals and exit code are its own."""

from __future__ import annotations

import argparse
import os
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..launching import command
from ..launching.detaching import fork_reporter
from ..runtime import reporter_pipe, settings
from ..runtime.boundary import warn
from ..system import machine

_FLAGS = {f"--{name.replace('_', '-')}": field for name, field in settings.FIELDS.items()}


def declare(commands: Any) -> None:
    parser = commands.add_parser(
        "run",
        help="run a program under the guard, with no edit",
        usage="%(prog)s [OPTION...] [--] (SCRIPT | -m MODULE | COMMAND) [ARG...]",
        allow_abbrev=False,
    )
    for flag, field in _FLAGS.items():
        about = field.metadata["about"]
        if field.default is False:
            parser.add_argument(flag, action="store_true", default=None, help=about)
        else:
            default = f" (default {field.default})" if field.default else ""
            parser.add_argument(flag, metavar="VALUE", help=about + default)
    parser.add_argument("--program", action="append", default=[], help=argparse.SUPPRESS)
    parser.set_defaults(command=_run)


def separate_program(argv: Sequence[str]) -> list[str]:
    """Quote the program's words, so that none of them is taken for an option of the guard."""
    if not argv or argv[0] != "run":
        return list(argv)
    at = 1
    while at < len(argv) and argv[at].startswith("-") and argv[at] not in ("-m", "--"):
        at += 2 if argv[at] in _FLAGS and _FLAGS[argv[at]].default is not False else 1
    program = argv[at + 1 :] if list(argv[at : at + 1]) == ["--"] else argv[at:]
    return [*argv[:at], *(f"--program=:{word}" for word in program)]


def _run(arguments: argparse.Namespace) -> int:
    executable, words = command.resolve([word[1:] for word in arguments.program])
    environment = dict(os.environ)
    for name in settings.FIELDS:
        given = getattr(arguments, name) or environment.get(settings.variable(name))
        if given:
            value = settings.parse(name, given)
            # The closing lines repeat the horizon, so it keeps the user's spelling.
            environment[settings.variable(name)] = str(given if name == "horizon" else value)
    sys.stdout.flush()
    if not machine.can_be_guarded():  # Such a system cannot replace a process either.
        return subprocess.call(words, executable=executable, env=environment)
    if not settings.turned_off():
        _extend_to_guard(environment, words)
    return command.become(executable, words, environment)


def _extend_to_guard(environment: dict[str, str], words: Sequence[str]) -> None:
    startup = str(Path(__file__).parents[1] / "_startup")
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [startup, os.getenv("PYTHONPATH")]))
    environment[settings.LAUNCH_VARIABLE] = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    environment[settings.LAUNCHED_VARIABLE] = str(os.getpid())
    # A `run` that encloses this one has set these for itself.
    for name in (
        settings.PROGRAM_VARIABLE,
        reporter_pipe.OUTERMOST_VARIABLE,
        reporter_pipe.REPORTER_VARIABLE,
    ):
        environment.pop(name, None)
    if program := command.program_in(words):
        environment[settings.PROGRAM_VARIABLE] = program
    out = environment.get(settings.variable("out"))
    journal = _note_launch(Path(out)) if out else ""
    quiet = environment.get(settings.variable("quiet")) == str(True)
    horizon = environment.get(settings.variable("horizon"), "")
    try:
        environment[reporter_pipe.REPORTER_VARIABLE] = fork_reporter(
            quiet=quiet, horizon=horizon, journal=journal
        )
    except OSError as error:
        warn(f"no verdict will be printed at the end ({error}); the program runs all the same")


def _note_launch(out: Path) -> str:
    """Record the launch, so that `check` can say `too_short` of a program with no update."""
    from .. import journal
    from ..model import LAUNCHER, Process

    process = Process("launch", socket.gethostname(), os.getpid(), time.time(), LAUNCHER)
    path = out / journal.PATTERN.replace("*", "launch")
    try:
        out.mkdir(parents=True, exist_ok=True)
        path.write_bytes(journal.encode(process))
    except OSError as error:
        warn(f"cannot write to {out} ({error.strerror}); the program runs all the same")
    return str(path)
