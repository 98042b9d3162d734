"""What a training process and its reporter tell each other during a run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from . import Finding

#: What the monitor's cheap signals suggest. It decides only how often the run is judged.
Concern = Literal["none", "steady_loss", "worsening"]

#: The age at which a run is first judged. A reporter is not needed before then.
FIRST_LOOK_SECONDS: dict[Concern, float] = {"none": 60, "steady_loss": 5, "worsening": 5}


class RunStatus(NamedTuple):
    """Asks the reporter to follow a journal, in place of any earlier one from the same sender."""

    sender: str  # It names one recording of one process, and the replies to it.
    job: str
    journal: str  # The path, which is empty once the recording has ended.
    origin: float  # The `perf_counter` of the first update. One machine's processes share it.
    horizon: float
    concern: Concern
    is_quiet: bool  # Nothing is to be printed.
    has_callback: bool  # Findings are wanted all the same.
    still_records: int  # It rises whenever the journal has more on a training thread that is still.
    #: With these the reporter can record a silence itself, while a native call holds the GIL.
    monitor_thread: int
    is_updating: bool
    loop: Sequence[tuple[str, str, int]]  # The `Place` of each of the user's frames at an update.
    copies: Sequence[str]  # The journal's other paths.
    command: str = ""  # The shell command of `on_finding`,
    folder: str = ""  # and the folder in which the program started.


class Reply(NamedTuple):
    """What came of one look at a run."""

    cpu_seconds: float  # What the reporter has spent since its last reply.
    findings: tuple[Finding, ...]  # Those that are new, or much worse than when last told.
    warnings: tuple[str, ...]  # Their words. Only one process of a job is given these to print.
    error: str  # Why the run could not be judged.


def reply_name(sender: str, number: int) -> str:
    """The file in the reporter's folder that holds a sender's next `Reply`."""
    return f"reply-{sender}-{number}"
