"""Follows the journals of the runs in progress, judges them, and replies to their processes."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, get_args

import msgspec

from .. import journal
from ..model import Finding, Timeline
from ..model.live import Concern, Reply, RunStatus, reply_name
from ..system.tree import is_running
from .alerts import Alerts
from .held_gil import HeldGilWatch
from .speaking import say
from .verdict import LiveVerdict


class _FollowedJournal:
    """One process's journal. It is held open, so it is still read after its folder is renamed."""

    def __init__(self, status: RunStatus, pid: int, now: float) -> None:
        self.status, self.pid = status, pid
        self.gil = HeldGilWatch(pid, now)
        self._still_records = 0
        self._file = open(status.journal, "rb")  # noqa: SIM115

    @property
    def has_grown(self) -> bool:
        """Whether it has lines that were not there when it was last read."""
        return os.fstat(self._file.fileno()).st_size > self._file.tell()

    def has_new_silence(self, now: float) -> bool:
        """Whether more is on record of a still training thread than when this was last asked."""
        before, self._still_records = self._still_records, self.status.still_records
        if self.gil.is_worth_recording(self.status, now):
            self.gil.record(self.status, journal.decode(self.rewound()), now)
            return True
        return self._still_records != before

    def rewound(self) -> BinaryIO:
        self._file.seek(0)
        return self._file

    def close(self) -> None:
        self._file.close()


class FollowedRuns:
    """The runs in progress on this machine. The journals that name one job are judged together."""

    def __init__(
        self, folder: Path, alerts: Alerts | None = None, *, shares_stderr: bool = False
    ) -> None:
        """`folder` is the reporter's own, in which the processes look for its replies."""
        self._folder, self._shares_stderr = folder, shares_stderr
        self._alerts = alerts or Alerts()
        self._journals: dict[str, _FollowedJournal] = {}  # By sender.
        self._replies: dict[str, int] = {}  # How many each sender has been given.
        self._verdicts: dict[str, LiveVerdict] = {}  # By job.
        self._cpu_reported = 0.0

    def __len__(self) -> int:
        return len(self._journals)

    def note(self, status: RunStatus, pid: int, now: float) -> None:
        followed = self._journals.get(status.sender)
        if followed and followed.status.journal == status.journal:
            followed.status = status
            followed.gil.hear(now)
            return
        verdict = self._verdicts.get(status.job)
        if followed:
            self._forget(followed)
        with contextlib.suppress(OSError):  # The run has ended, or its folder has been removed.
            self._journals[status.sender] = _FollowedJournal(status, pid, now)
            self._verdicts[status.job] = verdict or LiveVerdict()

    def judge_those_due(self, now: float) -> None:
        """Judge each run whose next look has come. `now` is on the clock of `RunStatus.origin`."""
        jobs: dict[str, list[_FollowedJournal]] = {}
        for followed in list(self._journals.values()):
            if is_running(followed.pid):
                jobs.setdefault(followed.status.job, []).append(followed)
            else:
                self._forget(followed)
        for job, journals in jobs.items():
            try:
                self._attend_to(job, journals, now)
            except Exception as error:  # The other runs are still followed.
                self._reply(journals, [], f"{type(error).__name__}: {error}")

    def _attend_to(self, job: str, journals: list[_FollowedJournal], now: float) -> None:
        status, verdict = journals[0].status, self._verdicts[job]
        silent = [each for each in journals if each.has_new_silence(now)]
        if status.is_quiet and not status.has_callback:
            return
        elapsed = now - min(each.status.origin for each in journals)
        concern = max((each.status.concern for each in journals), key=get_args(Concern).index)
        if silent:
            self._tell_of_standstill(verdict, journals)
        elif verdict.is_due(elapsed, concern) and any(each.has_grown for each in journals):
            from ..api.judging import judge  # Many jobs end before they are worth NumPy's import.

            report = judge("", _timelines(journals), status.horizon or None)
            self._reply(journals, verdict.note_look(elapsed, report.verdict, report.findings))

    def _tell_of_standstill(self, verdict: LiveVerdict, journals: list[_FollowedJournal]) -> None:
        """Print the warning from here, since the job's own logger may be what is stuck."""
        from ..diagnosis.standstill import find_standstill
        from ..report.wording.standstill import finding

        standstill = find_standstill(_timelines(journals))
        found = standstill and finding(standstill)
        if found and verdict.is_new_standstill(found):
            self._reply(journals, [found], is_spoken=True)
            if not journals[0].status.is_quiet:
                pid = None if self._shares_stderr else journals[0].pid
                say(_warning_of(found), pid, interrupts=True)

    def _reply(
        self,
        journals: Sequence[_FollowedJournal],
        findings: Sequence[Finding],
        error: str = "",
        *,
        is_spoken: bool = False,
    ) -> None:
        """Give every process the findings, and only the first one the warnings to print."""
        cpu_before, self._cpu_reported = self._cpu_reported, time.process_time()
        cpu_seconds = (self._cpu_reported - cpu_before) / len(journals)
        warnings = () if is_spoken else tuple(map(_warning_of, findings))
        self._alerts.tell(journals[0].status.job, findings)
        for sender in [each.status.sender for each in journals]:
            number = self._replies.get(sender, 0)
            reply = Reply(cpu_seconds, tuple(findings), warnings, error)
            with contextlib.suppress(OSError):  # The folder's disk is full, or was cleaned.
                draft = self._folder / "draft"
                draft.write_bytes(msgspec.msgpack.encode(reply))
                draft.replace(self._folder / reply_name(sender, number))
                self._replies[sender], warnings = number + 1, ()

    def _forget(self, followed: _FollowedJournal) -> None:
        followed.close()
        del self._journals[followed.status.sender]
        if Path(followed.status.journal).parent == self._folder:  # A copy, made only for this.
            Path(followed.status.journal).unlink(missing_ok=True)
        if all(each.status.job != followed.status.job for each in self._journals.values()):
            del self._verdicts[followed.status.job]


def _timelines(journals: Sequence[_FollowedJournal]) -> list[Timeline]:
    return journal.decode_job(each.rewound() for each in journals)


def _warning_of(finding: Finding) -> str:
    return f"{finding.symptom}: {finding.culprit}. {finding.summary} {finding.advice}"
