"""Puts the set-up into each journal, once its first updates have shown what the program uses."""

from __future__ import annotations

import dataclasses
import json
import os
import sys
import time
from pathlib import Path

from ...model.recorded.setup import Setup
from ...runtime import reporter_pipe
from ...runtime.boundary import Boundary, Ignoring
from ...system import gpu, machine
from ...system.checkout import Checkout, checkout_around
from ...system.files import read_text
from ..trial_journal import TrialJournal
from . import process

#: The reporter's answer is looked for in this many rounds, which outlast its wait for git.
_MAX_LOOKS = 40


def _programs_checkout() -> Checkout | None:
    """The script's checkout or, for a module or an installed command, the working folder's."""
    script = next(iter(getattr(sys, "argv", ())), "")
    installed = tuple(os.path.join(sys.prefix, folder, "") for folder in ("bin", "lib"))
    with Ignoring(OSError):  # The working folder may have been removed.
        is_users = os.path.isfile(script) and not script.startswith(installed)
        return checkout_around(
            os.path.dirname(os.path.realpath(script)) if is_users else os.getcwd()
        )
    return None


# The commit is read as the guard loads, since another may be checked out before training begins.
_loaded_at, _checkout = time.time(), None
with Boundary("reading the git commit"):
    _checkout = _programs_checkout()


class SetupRecorder:
    """Records the set-up, and asks the reporter to find out from git whether files were edited."""

    def __init__(self) -> None:
        self._threads: dict[str, int] | None = None
        self._trial: TrialJournal | None = None
        self._setup = Setup()
        self._uncommitted: str | None = None
        self._answer: Path | None = None
        self._looks_left = _MAX_LOOKS if _checkout else 0

    def count_threads(self) -> None:
        """Note how many threads torch uses. Call it on the training thread, between updates."""
        if self._threads is None:
            self._threads = process.thread_counts()

    def record(self, trial: TrialJournal, pipe: str) -> None:
        """Add what the journal lacks. `pipe` is that of the reporter, once there is one."""
        if trial is not self._trial:
            self._trial = trial
            self._setup = _read_setup()
        if pipe and self._looks_left and not trial.writer.process.rank:
            self._ask_reporter(pipe)
        threads, uncommitted = self._threads or {}, self._uncommitted
        if (threads, uncommitted) != (self._setup.threads, self._setup.uncommitted):
            self._setup = dataclasses.replace(self._setup, threads=threads, uncommitted=uncommitted)
        trial.state(setup=self._setup)

    def _ask_reporter(self, pipe: str) -> None:
        self._looks_left -= 1
        if self._answer is None:
            self._answer = Path(pipe).with_name(f"checkout-{os.urandom(6).hex()}")
            reporter_pipe.send(
                pipe, "checkout", json.dumps([self._answer.name, _checkout, _loaded_at])
            )
            return
        with Ignoring(OSError, ValueError):  # It may be missing, or half written.
            self._uncommitted, self._looks_left = json.loads(read_text(self._answer)), 0
            self._answer.unlink()


def _read_setup() -> Setup:
    words = [word for word in getattr(sys, "argv", [])[1:] if type(word) is str]
    return Setup(
        arguments=process.named_arguments(words),
        variables=process.speed_variables(),
        packages=tuple(sorted(process.imported_packages())),
        python=sys.version.split()[0],
        cpu=machine.cpu_name(),
        gpus=gpu.card_names(),
        commit=_checkout.commit if _checkout else "",
    )
