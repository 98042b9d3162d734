"""Runs the `on_finding` command. The reporter does, so the program never meets it as a child."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from .. import journal
from ..model import Finding, Identity
from ..model.live import RunStatus
from ..runtime.settings import OWN_FOLDER
from ..system.tree import is_running
from .speaking import say


class _AlertedRun:
    def __init__(self, status: RunStatus) -> None:
        self.status = status
        self.pids: dict[str, int] = {}  # Of the senders that still record.
        #: Held open, so that they can be read at the end, wherever they are by then.
        self.journals: dict[str, BinaryIO] = {}
        self.told: set[Identity] = set()


class Alerts:
    """The runs that have a command, and the commands that have not ended yet."""

    def __init__(self, *, runs_here: bool = False) -> None:
        """With `runs_here`, commands start in this process's folder, and not in their program's."""
        self._runs_here = runs_here
        self._runs: dict[str, _AlertedRun] = {}
        self._commands: dict[subprocess.Popen[bytes], RunStatus] = {}

    def note(self, status: RunStatus, pid: int) -> None:
        for run in self._runs.values():
            run.pids.pop(status.sender, None)
        if status.command and status.journal:
            run = self._runs.setdefault(status.job, _AlertedRun(status))
            run.pids[status.sender] = pid
            if (name := Path(status.journal).name) not in run.journals:
                with contextlib.suppress(OSError):
                    run.journals[name] = open(status.journal, "rb")  # noqa: SIM115

    def tell(self, job: str, findings: Sequence[Finding]) -> None:
        """Start the job's command once for each finding, and wait for none of them."""
        if run := self._runs.get(job):
            for finding in findings:
                run.told.add(finding.identity)
                self._start(run.status, finding)

    def attend(self) -> None:
        """Take a last look at each run that has ended, and report the commands that failed."""
        for job, run in list(self._runs.items()):
            if not any(map(is_running, run.pids.values())):
                try:
                    self.tell(job, _last_findings(run))
                except Exception as error:  # The other runs still get theirs.
                    _complain(run.status, f"missed the run's end ({type(error).__name__})")
                del self._runs[job]
        for command in [each for each in self._commands if each.poll() is not None]:
            status = self._commands.pop(command)
            if command.returncode:
                _complain(status, f"failed with exit code {command.returncode}")

    def _start(self, status: RunStatus, finding: Finding) -> None:
        from ..report.views.as_json import finding_data

        home = Path(status.journal).parent
        where = {"path": str(home.parent if home.name == OWN_FOLDER else home)}
        data = finding_data(finding) | where | {"host": socket.gethostname()}
        try:
            with tempfile.TemporaryFile() as text:  # A pipe would wait for the command to read it.
                text.write(json.dumps(data).encode() + b"\n")
                text.seek(0)
                command = subprocess.Popen(
                    status.command,
                    shell=True,
                    stdin=text,
                    stdout=sys.stderr,
                    cwd=None if self._runs_here else status.folder or None,
                    start_new_session=True,
                )
            self._commands[command] = status
        except OSError as error:
            _complain(status, f"could not start ({error})")


def _last_findings(run: _AlertedRun) -> Sequence[Finding]:
    """Judge an ended run, and return its main finding if that killed it or none was told yet."""
    from ..api.judging import judge

    with contextlib.ExitStack() as closing:
        timelines = journal.decode_job(map(closing.enter_context, run.journals.values()))
    report = judge("", timelines, run.status.horizon or None)
    has_died = report.ending is not None and report.ending.kind in ("out_of_memory", "killed")
    return [
        finding
        for finding in report.findings[:1]
        if not run.told or (has_died and finding.identity not in run.told)
    ]


def _complain(status: RunStatus, what: str) -> None:
    """Report a command's failure, in the journal too, as only the reporter of `run` can print."""
    text = f"the on_finding command {what}"
    say(text)
    for path in filter(os.path.exists, status.copies):
        with contextlib.suppress(OSError), open(path, "ab") as file:
            file.write(journal.line_of("problem", text=text))
