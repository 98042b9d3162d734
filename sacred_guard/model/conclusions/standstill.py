"""What the diagnosis concludes about a job whose updates have stopped."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..findings import Cause, Identity
from ..recorded.silence import HelperDeath, Silence, ThreadState
from ..recorded.timeline import Timeline


class Wait(NamedTuple):
    """One process's chain of waits, from its training thread to the one that does not return."""

    timeline: Timeline
    silence: Silence
    chain: Sequence[ThreadState]
    death: HelperDeath | None = None  # Of the thread or worker that the last one waits for.

    @property
    def end(self) -> ThreadState:
        return self.chain[-1]


@dataclass(frozen=True)
class Standstill:
    """Updates have stopped, and the job is getting nowhere."""

    cause: Cause
    stuck: Sequence[Wait] = field(repr=False)  # The process at fault, and any that stand with it.
    waiting: Sequence[Wait] = field(default=(), repr=False)  # The ranks that wait for those.
    #: The ranks that record nothing any more. If there are any, `stuck` only waits for them.
    absent: Sequence[Timeline] = field(default=(), repr=False)

    @property
    def identity(self) -> Identity:
        site = self.stuck[0].end.site
        return Identity("time", "standstill", f"{site.file}:{site.function}" if site else "")
