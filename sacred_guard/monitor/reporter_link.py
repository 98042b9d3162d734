"""The training process's side of live warnings: it names its journal, and passes findings on.

Nothing is judged here. The reporter, in `live/`, reads the journal in a process of its own.
"""

from __future__ import annotations

import functools
import json
import math
import os
import threading
from pathlib import Path

import msgspec

from ..model import MemorySnapshot
from ..model.live import FIRST_LOOK_SECONDS, Concern, Reply, RunStatus, reply_name
from ..runtime import reporter_pipe, threads
from ..runtime.boundary import Ignoring, is_guards_own, warn
from ..runtime.budget import CpuBudget
from ..runtime.descriptors import reading
from .recording import Recording
from .reporter_start import start_reporter
from .sampling.rate import SamplingRate
from .silence.watch import SilenceWatch

#: A job that has grown by this much since it was last judged is worth judging again soon.
_NOTABLE_BYTES = 20e6
#: An unchanged status is sent again after this long, which shows whether the reporter lives.
_RESEND_SECONDS = 10.0
#: A message must fit the pipe in one piece, and the outer frames are enough to know a loop by.
_MAX_LOOP_FRAMES = 8
#: A warning is waited for this long. The logger that takes it may be the one that is stuck.
_WARNING_SECONDS = 1.0

#: Where the `on_finding` command starts. The program may change its own folder later.
_first_folder = ""
with Ignoring(OSError):
    _first_folder = os.getcwd()


class ConcernMeter:
    """Works out the `Concern` from the sampling rate's signals and the job's memory."""

    def __init__(self) -> None:
        self._least_bytes = math.inf

    def read(self, rate: SamplingRate, snapshot: MemorySnapshot | None) -> Concern:
        if snapshot:
            self._least_bytes = min(self._least_bytes, snapshot.job_bytes)
            if snapshot.job_bytes > self._least_bytes + _NOTABLE_BYTES:
                return "worsening"
        if rate.is_worsening:
            return "worsening"
        return "steady_loss" if rate.has_loss else "none"

    def note_judged(self) -> None:
        self._least_bytes = math.inf


class ReporterLink:
    """Joins one recording to a reporter: that of `sacred-guard run`, or one started when needed."""

    def __init__(self, recording: Recording, budget: CpuBudget, silence: SilenceWatch) -> None:
        self._recording, self._budget, self._silence = recording, budget, silence
        self._sender = f"{os.getpid()}-{os.urandom(3).hex()}"
        self._concern = ConcernMeter()
        self._pipe = reporter_pipe.pipe_of_launch()
        self._has_failed = self._was_reached = False
        self._needs_reporter = bool(self._command) and not self._pipe  # Even a short run may die.
        self._sent: RunStatus | None = None
        self._sent_at = -math.inf
        self._replies = 0

    @property
    def pipe(self) -> str:
        """The reporter's pipe, which is empty until there is one."""
        return self._pipe

    def exchange(self, now: float, rate: SamplingRate, snapshot: MemorySnapshot | None) -> None:
        """Take the reporter's replies, and tell it how the run stands. Call it at each round."""
        settings = self._recording.settings
        if self._has_failed or (settings.quiet and not (settings.on_finding or self._pipe)):
            return
        while self._sent and (reply := self._take_reply()):
            self._act_on(reply)
        concern = self._concern.read(rate, snapshot) if self._budget.allows() else "none"
        origin = self._recording.cutter.origin
        if self._pipe:
            self._send_status(now, concern)
        elif (
            now - origin >= FIRST_LOOK_SECONDS[concern]
            or self._silence.needs_reporter
            or self._command
        ):
            self._needs_reporter = True

    def start_reporter_if_needed(self) -> None:
        """Start a reporter if a look is due and there is none.

        Call it between two updates. The start takes a child process for a few milliseconds, and
        at that moment the training thread cannot be in `os.wait`, where it would be handed it.
        """
        if self._needs_reporter:
            self._needs_reporter = False
            try:
                process = self._recording.journal.process
                self._pipe = threads.sheltered(lambda: start_reporter(process))
                self._was_reached = True
            except OSError as error:
                if not is_guards_own(error):
                    raise
                self._fail(f"the reporter cannot start ({error})")

    def close(self) -> None:
        if self._sent:
            self._send(self._sent._replace(journal=""))

    @property
    def _command(self) -> str:
        on_finding = self._recording.settings.on_finding
        return "" if callable(on_finding) else on_finding

    def _send_status(self, now: float, concern: Concern) -> None:
        recording, journal = self._recording, ""
        with Ignoring(OSError):
            journal = str(recording.journal.readable_path(Path(self._pipe).parent))
        status = RunStatus(
            sender=self._sender,
            job=recording.journal.process.job,
            journal=journal,
            origin=recording.cutter.origin,
            horizon=recording.settings.horizon,
            concern=concern,
            is_quiet=recording.settings.quiet,
            has_callback=bool(recording.settings.on_finding),
            still_records=self._silence.still_records,
            monitor_thread=threading.get_native_id(),
            is_updating=not self._silence.is_silent,
            loop=self._silence.loop[:_MAX_LOOP_FRAMES],
            copies=[os.path.abspath(path) for path in recording.journal.paths],
            command=self._command,
            folder=_first_folder if self._command else "",
        )
        if status == self._sent and now < self._sent_at + _RESEND_SECONDS:
            return
        if self._send(status):
            self._sent, self._sent_at, self._was_reached = status, now, True
        elif self._was_reached:
            self._fail("the reporter has ended")
        else:  # The launch ended before this run began, so the run needs a reporter of its own.
            self._pipe = ""

    def _send(self, status: RunStatus) -> bool:
        return reporter_pipe.send(self._pipe, "status", json.dumps(status))

    def _take_reply(self) -> Reply | None:
        path = Path(self._pipe).with_name(reply_name(self._sender, self._replies))
        if not os.access(path, os.F_OK):
            return None
        with Ignoring(OSError), reading(path) as file:
            content = file.read()
            self._replies += 1
            path.unlink()
            return msgspec.msgpack.decode(content, type=Reply)
        return None

    def _act_on(self, reply: Reply) -> None:
        settings = self._recording.settings
        self._budget.charge("reporter", reply.cpu_seconds)
        self._concern.note_judged()
        for warning in () if settings.quiet else reply.warnings:
            _warn_without_hanging(warning)
        if callable(settings.on_finding):
            for finding in reply.findings:
                call = functools.partial(settings.on_finding, finding)
                threads.start("on_finding", call, runs_programs_code=True)
        if reply.error:
            self._fail(f"the reporter cannot judge this run ({reply.error})")
            self.close()

    def _fail(self, reason: str) -> None:
        self._has_failed = True
        warn(f"{reason}, so there are no live warnings; training and its journal go on")


def _warn_without_hanging(warning: str) -> None:
    is_written = threading.Event()

    def write() -> None:
        warn(warning)
        is_written.set()

    threads.start("warning", write)
    is_written.wait(_WARNING_SECONDS)
