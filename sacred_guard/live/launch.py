"""What the reporter does for `sacred-guard run`: it names unguarded processes, and gives the
verdict at the end.
"""

from __future__ import annotations

import contextlib
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..runtime.reporter_pipe import Message
from ..runtime.settings import OWN_FOLDER
from ..system import machine
from ..system.tree import is_running
from .deaths import DeathWatch
from .speaking import say
from .unguarded import UnguardedFinder

if TYPE_CHECKING:
    from ..api.reports import RunReport

_MAX_FOLDERS_NAMED = 3
_WHY_UNHEARD = "Python ignores the guard under -I, -E or -S, and when PYTHONPATH is replaced"


class Launch:
    def __init__(self, root: int, launched: float, quiet: bool, journal: str, horizon: str) -> None:
        """`root` is the pid that `run` became, and `launched` the wall clock at that moment.

        `journal` is the one that stands for the launch, in case no process records anything.
        `horizon` is the setting as it was given, if it was.
        """
        self.is_over = False
        self.deaths = DeathWatch()
        self.deaths.watch(root, journal)
        self._recorders: set[int] = set()  # Each process that has had a journal.
        self._own_journal = journal
        self._has_outlived_root = self._lacked_memory = False
        self._root, self._quiet, self._launched, self._horizon = root, quiet, launched, horizon
        self._finder = UnguardedFinder(root)
        self._journals: dict[Path, int] = {}  # Not reported yet, each with its writer's pid.
        self._said: set[str] = set()
        self._has_spoken_of_runs = False

    @property
    def is_running(self) -> bool:
        """Whether the command runs, or a trainer that it has left behind."""
        if not self._has_outlived_root and is_running(self._root):
            return True
        if self._root in self._recorders:  # What outlives a trainer is only its workers.
            return False
        is_starting = not self._recorders and self._root not in self._finder.announced
        survivors = list(
            filter(is_running, self._finder.announced if is_starting else self._recorders)
        )
        if survivors and not self._has_outlived_root:
            self._has_outlived_root = True
            self._let_go_of_errors_unless_needed(survivors)
        return bool(survivors)

    def await_end(self) -> None:
        self.deaths.await_end(self._root)

    def name_unguarded(self) -> None:
        for name in self._finder.find():
            self._say_unguarded(f"{name} runs unguarded: {_WHY_UNHEARD}")

    def hear(self, message: Message) -> None:
        if message.kind == "started":
            self._finder.announce(message.pid)
        elif message.kind == "unguarded":
            self._say_unguarded(message.text)
        elif message.kind == "journal":
            self._journals[Path(message.text)] = message.pid
            self._recorders.add(message.pid)
            self.deaths.watch(message.pid, message.text)
        elif message.kind == "state" and not self._recorders:
            self._lacked_memory = True
            if os.path.exists(self._own_journal):
                with contextlib.suppress(OSError), open(self._own_journal, "ab") as file:
                    file.write(os.fsencode(message.text))
        elif message.kind == "ended":
            try:
                if message.pid == self._root:
                    self.close()
                elif not any(map(is_running, set(self._journals.values()) - {message.pid})):
                    self._report()
            finally:
                os.rmdir(message.text)  # The ticket, for which the process is waiting.

    def close(self) -> None:
        """Give the last verdict, or say why there is none."""
        self.is_over = True
        self._report()
        if self._has_spoken_of_runs:
            return
        if not self._finder.announced:
            say(f"no Python process was guarded: {_WHY_UNHEARD}")
        elif self._quiet:
            return
        elif self._lacked_memory or self.deaths.death_of(self._root).for_memory:
            say("the program ran out of memory before its first update")
        else:
            say(
                "no verdict: the run was too short, or showed no update. "
                "`--update MODULE:FUNCTION` can name one"
            )

    def _let_go_of_errors_unless_needed(self, survivors: Sequence[int]) -> None:
        """Close a pipe whose reader, such as ssh, would wait for a job sent off with `&`."""
        self.deaths.record_the_dead()
        errors = machine.descriptor_target("self", 2)
        is_shared = any(machine.descriptor_target(pid, 2) == errors for pid in survivors)
        was_killed = bool(self.deaths.death_of(self._root).code)
        if errors.startswith(("pipe:", "socket:")) and not (is_shared or was_killed):
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)

    def _report(self) -> None:
        self.deaths.record_the_dead()
        journals, self._journals = list(self._journals), {}
        if journals and not self._quiet:
            self._has_spoken_of_runs = True
            try:
                say(_closing_words(journals, self._launched, self._horizon))
            except Exception as error:
                say(f"no verdict: {error}")

    def _say_unguarded(self, text: str) -> None:
        self._has_spoken_of_runs = True
        if text not in self._said:
            self._said.add(text)
            say(text)


def _closing_words(journals: Sequence[Path], launched: float, horizon: str) -> str:
    """The verdict on the runs that these journals belong to, as `check` gives it."""
    from ..api.checking import check
    from ..api.reports import Report
    from ..readers.journals import group
    from ..report import views
    from ..report.views import brief

    homes = (run[0].parent for run in group(journals))
    folders = sorted({str(home.parent if home.name == OWN_FOLDER else home) for home in homes})
    # A folder may hold the runs of earlier launches too.
    found = check(*folders, horizon=horizon or None).runs
    runs = tuple(run for run in found if _began_since(run, launched))
    named = folders if len(folders) <= _MAX_FOLDERS_NAMED else [os.path.commonpath(folders)]
    where = views.printable(shlex.join([*named, "--horizon", horizon] if horizon else named))
    return f"{brief.brief(Report(runs)).strip()}\nFull report: sacred-guard check {where}"


def _began_since(run: RunReport, moment: float) -> bool:
    process = run.timeline and run.timeline.process
    return not process or process.started >= moment
