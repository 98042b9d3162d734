"""The reporter's process: it hears the job's messages, and judges its runs when they are due."""

from __future__ import annotations

import contextlib
import json
import os
import select
import shutil
import signal
import time
from pathlib import Path

from ..model.live import RunStatus
from ..runtime.boundary import Boundary
from ..runtime.reporter_pipe import END_OF_MESSAGE, REPORTER_NAME, Message
from ..system.checkout import Checkout, uncommitted_changes
from .alerts import Alerts
from .deaths import DeathWatch
from .following import FollowedRuns
from .launch import Launch

#: A reporter with no launch ends once it has had no run to follow for this long. Its first run
#: names its journal within one round of the monitor, and a process's next trial may reuse it.
_FIRST_RUN_SECONDS, _NEXT_RUN_SECONDS = 30.0, 2.0


def serve(pipe: str, inbox: int, launch: Launch | None = None) -> None:
    """Be the reporter until the job ends, and then remove the pipe's folder.

    `inbox` is the open pipe. `launch` is given under `sacred-guard run`.
    """
    folder = Path(pipe).parent
    try:
        deaths = launch.deaths if launch else DeathWatch()
        _prepare_process(deaths)
        _listen(inbox, folder, launch, deaths)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    if launch:
        launch.await_end()


def _prepare_process(deaths: DeathWatch) -> None:
    def note_signal(number: int, frame: object) -> None:
        if number == signal.SIGTERM:
            deaths.terminated_at = time.monotonic()

    # A scheduler signals every process of a job, and the verdict is wanted then too. A signal that
    # was only ignored would stay so in the `on_finding` command.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, note_signal)
    # NumPy would start a thread for each core, and those would spin on the job's cores.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")
    with contextlib.suppress(OSError):
        Path("/proc/self/comm").write_text(REPORTER_NAME)


def _tell_uncommitted_changes(folder: Path, name: str, checkout: list[str], at: float) -> None:
    """Run git for a training process, which must have no child, and leave it the answer."""
    with contextlib.suppress(OSError):
        (folder / name).write_text(json.dumps(uncommitted_changes(Checkout(*checkout), at)))


def _listen(inbox: int, folder: Path, launch: Launch | None, deaths: DeathWatch) -> None:
    alerts = Alerts(runs_here=launch is not None)
    runs = FollowedRuns(folder, alerts, shares_stderr=launch is not None)
    began, unread = time.monotonic(), b""
    idle_until = began + _FIRST_RUN_SECONDS

    def is_over() -> bool:
        return launch.is_over if launch else time.monotonic() > idle_until

    def hear(message: Message) -> None:
        if message.kind == "status":
            status = RunStatus(*json.loads(message.text))
            runs.note(status, message.pid, time.perf_counter())
            alerts.note(status, message.pid)
            deaths.watch(message.pid, status.journal, *status.copies)
        elif message.kind == "checkout":
            _tell_uncommitted_changes(folder, *json.loads(message.text))
        elif launch:
            launch.hear(message)

    while not is_over():
        # This is asked before the pipe is read, so that a job's last messages are heard.
        has_vanished = launch is not None and not launch.is_running
        # The death of a young job is noticed quickly, and an old one is watched cheaply.
        patience = 0 if has_vanished else min(1.0, 0.1 + (time.monotonic() - began) / 10)
        ready = select.select([inbox, *deaths.descriptors], [], [], patience)[0]
        if set(ready) - {inbox} or deaths.must_poll:
            with Boundary("recording a death"):
                deaths.record_the_dead()
        if inbox in ready:
            *complete, unread = (unread + os.read(inbox, 1 << 16)).split(END_OF_MESSAGE)
            for data in complete:
                # A long message can be torn, and one process's trouble is not the other runs'.
                with Boundary("reading a message to the reporter"):
                    hear(Message.decode(data))
        elif launch and has_vanished:
            launch.close()
        elif launch:
            with Boundary("looking for unguarded processes"):
                launch.name_unguarded()
        alerts.attend()
        if runs and not (launch and launch.is_over):
            runs.judge_those_due(time.perf_counter())
            idle_until = time.monotonic() + _NEXT_RUN_SECONDS
