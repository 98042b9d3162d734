"""Places in the user's code."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

#: What a part of a step is for. Reports call it a phase, which in the code is a change of pace.
Activity = Literal[
    "data",
    "environment",
    "forward",
    "backward",
    "optimizer",
    "evaluation",
    "checkpoint",
    "logging",
    "communication",
    "other",
]
#: A way of doing the work that a setting could change.
Mechanism = Literal[
    "",
    "compiling",
    "anomaly_trace",
    "loading_here",
    "starting_workers",
    "awaiting_batch",
    "dummy_vec_env",
    "sync_vector_env",
    "progress_bar",
]
#: The library that runs the training loop, unless the user's own code does.
Framework = Literal["", "lightning", "transformers", "sb3", "keras"]


class Frame(NamedTuple):
    """A line of the user's code. `file` is short, and unique within one process."""

    function: str
    file: str
    line: int


@dataclass(frozen=True)
class Location:
    """The line to change, with its text as it was when the run was recorded."""

    file: str
    line: int
    function: str
    source: str


class Purpose(NamedTuple):
    """What the work on a stack is for, and where the user's code asks for it."""

    activity: Activity = "other"
    mechanism: Mechanism = ""
    framework: Framework = ""
    entry: Frame | None = None  # The user's line that starts the work.
    routine: str = ""  # The user's function that this line calls, if any.
    condition: Frame | None = None  # A test such as `if step % 100 == 0` around that line.
    no_grad: bool = False  # The user's code has turned gradients off.

    @property
    def interlude(self) -> str:
        """The work that this may be among those that come only now and then, if any."""
        if self.mechanism in ("compiling", "starting_workers"):
            return self.mechanism
        if self.activity in ("checkpoint", "evaluation"):
            return self.activity
        return "evaluation" if self.no_grad else ""


class Site(NamedTuple):
    """The user's innermost line on a sampled stack, and the library function that it was in."""

    #: Known from the library's frames alone: logging, subprocess, communication, environment,
    #: data, waiting, io, learner, or code for everything else. A log call that only waits for an
    #: accelerator has the kind device.
    kind: str
    function: str
    file: str
    line: int
    callee: str
    callers: tuple[Frame, ...] = ()  # The user's frames around it, outermost first.
    #: What the names of functions suggest: evaluation, environment or saving. It is only a guess,
    #: so it may choose a label or a note, and never a verdict.
    hint: str = ""
    waits: bool = False  # For another process or thread, whatever the kind.
    for_log: bool = False  # It works out an argument of a log call, on this line or a caller's.
    #: The time went to Python code that ran just before this line, too briefly to be seen itself.
    approximate: bool = False
    purpose: Purpose = Purpose()

    @property
    def frame(self) -> Frame:
        return Frame(self.function, self.file, self.line)

    def __str__(self) -> str:
        place = f"{self.function} ({self.file}:{self.line})"
        return f"{place} -> {self.callee}" if self.callee else place
