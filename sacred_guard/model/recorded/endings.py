"""What was recorded about the end of a run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from .memory import MemorySnapshot, Pool
from .places import Frame

EndingKind = Literal["running", "finished", "failed", "out_of_memory", "interrupted", "killed"]

#: Names that an exception has, or words in its message, when an allocation is refused.
_REFUSALS = (
    "memoryerror",
    "out of memory",
    "cannot allocate memory",
    "can't allocate memory",
    "bad_alloc",
    "resourceexhaustederror: ",
    "_status_alloc_failed",
)
_DEVICES = ("cuda", "cublas", "cudnn", "hip out", "gpu", "resource_exhausted")
_SIGINT, _SIGTERM = 2, 15
#: A shell reports a death by a signal as this number plus the signal's.
_SHELL_SIGNALS = 128


@dataclass(frozen=True)
class RunState:
    """How a run ended, in its own words or its tracker's, or that it still goes on."""

    kind: EndingKind
    error: str = ""  # The exception, as the last line of a traceback gives it.
    code: int | None = None  # The exit code.
    #: The process raised `SystemExit` with a code that can only be seen from outside.
    awaits_code: bool = False
    place: Frame | None = None  # The user's innermost line.
    ended: float | None = None  # The wall clock, by which the first rank to fail is known.
    step: float | None = None  # The last one, as the user counts them.
    peak_bytes: float | None = None  # Of this process alone, counted as `rss_bytes` is.

    @property
    def pool(self) -> Pool:
        """The memory that ran out, if any did."""
        return "cuda" if any(name in self.error.lower() for name in _DEVICES) else "memory"


@dataclass(frozen=True)
class Death:
    """What was seen from outside of a process that is gone."""

    code: int | None = None  # Its exit code, or minus the number of the signal that ended it.
    for_memory: bool = False  # The kernel counted a kill for memory at that time.
    is_presumed: bool = False  # It ran on another machine, and has long been silent.


@dataclass(frozen=True)
class PeakSnapshot(MemorySnapshot):
    """A snapshot taken because memory had reached a new high, or soon after one that was."""

    place: Frame | None = None  # The user's line that the training thread was in.
    peak_bytes: float | None = None  # As in `RunState`. The high may have passed already.


def kind_of_error(error: str) -> EndingKind:
    """Classify an exception by the last line of its traceback, which is all that trackers keep."""
    if error.partition(":")[0].endswith(("KeyboardInterrupt", "SacredInterrupt")):
        return "interrupted"
    return "out_of_memory" if any(each in error.lower() for each in _REFUSALS) else "failed"


def kind_of_code(code: int) -> EndingKind:
    """Classify an exit code, which is negative for a signal."""
    if code in (-_SIGINT, -_SIGTERM, _SHELL_SIGNALS + _SIGINT, _SHELL_SIGNALS + _SIGTERM):
        return "interrupted"
    return "failed" if code else "finished"
